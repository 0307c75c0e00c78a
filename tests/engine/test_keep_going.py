"""A loop that keeps going ends, after its failed items have been repaired, as one in which nothing had failed."""

from dataclasses import replace
from itertools import count, pairwise
from random import Random

import pytest

from airflow_ssis_provider.engine import keep_going
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.outcome import BreakLoop
from airflow_ssis_provider.exceptions import DefinitionError, StepError
from airflow_ssis_provider.model.nodes import Constraint, Loop, SequenceNode, Status, Transaction
from airflow_ssis_provider.model.settings import Template
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.steps.enumerators.ado import ADOEnumerator
from airflow_ssis_provider.steps.expression import Assign
from airflow_ssis_provider.steps.file_system import FileSystem
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.engine.marked import insert, on, stored
from tests.engine.resuming import Tries
from tests.engine.test_kills import SEEDS, Killer
from tests.support import counting, package, step, variables


def chain(first, *rest):
    return first, *(replace(each, constraints=(Constraint(before.name),)) for before, each in pairwise((first, *rest)))


def going(size, *steps, **settings):
    return counting(size, *chain(*steps), keep_going=True, keeps_output=True, **settings)


def make(database, script):
    for statement in script.split(";"):
        database.query(statement)


def failing(bad, name="check", error=ValueError):
    def check(ssis):
        if ssis.i in bad:
            raise error(f"bad {ssis.i}")

    return step(name, check)


def assign(expression, name="assign"):
    return step(name, Assign(expression=expression))


def repaired(model, bad):
    """Fail, mend every item, and resume."""
    tries = Tries(model)
    assert tries.next().status is Status.FAILURE
    bad.clear()
    assert tries.next().status is Status.SUCCESS
    return tries.run


@on("sqlite", "postgres")
def test_every_item_runs_and_only_the_failed_steps_run_again(database):
    database.query("create table t (i int)")
    bad, late = {1, 3}, insert("late", sql="insert into t values (? + 10)")
    tries = Tries(package(going(5, insert(), failing(bad), late, collect="i")))
    assert str(tries.next().cause).splitlines() == [
        "loop 'loop', iteration 2 (i=1), step 'loop.check': ValueError: bad 1",
        "loop 'loop', iteration 4 (i=3), step 'loop.check': ValueError: bad 3",
    ]
    assert stored(database) == [0, 1, 2, 3, 4, 10, 12, 14]
    bad.remove(3)
    assert [failure.item for failure in tries.next().failures] == [1]
    bad.clear()
    assert tries.next().status is Status.SUCCESS
    assert stored(database) == [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]
    output = tries.run.outputs["loop"]
    assert (output["iterations"], output["collected"], output["failures"]) == (5, [0, 1, 2, 3, 4], [])
    assert (output["variables"]["i"], output["stopped"]) == (5, "@i < 5 is false (i=5)")


@on("postgres")
def test_sql_that_is_sent_ahead_is_neither_lost_nor_repeated(database):
    make(database, "create table t (i int); create table u (i int primary key); insert into u values (40), (41), (250)")
    tries = Tries(package(going(300, insert(), insert("u", sql="insert into u values (?)"))))
    assert [failure.item for failure in tries.next().failures] == [40, 41, 250]
    database.query("delete from u where i in (40, 41, 250)")
    assert tries.next().status is Status.SUCCESS
    assert stored(database) == [i for (i,) in database.query("select i from u order by i")] == list(range(300))


def test_a_script_goes_on_after_its_last_committed_statement(database):
    make(database, "create table t (i int); create table u (i int primary key); insert into u values (1), (2)")
    script = insert(sql="begin; insert into t values (?); commit; insert into u values (?)")
    tries = Tries(package(going(4, script)))
    assert len(tries.next().failures) == 2
    database.query("delete from u")
    assert tries.next().status is Status.SUCCESS
    assert stored(database) == [0, 1, 2, 3]


def test_a_rolled_back_item_runs_whole_and_counts_once(database):
    database.query("create table t (i int)")
    body = (insert(), assign("@total = @total + 1"), failing(bad := {1}))
    run = repaired(package(going(3, *body, transaction=Transaction.ITERATION), variables={"total": 0}), bad)
    assert (stored(database), variables(run)) == ([0, 1, 2], {"total": 3})


@pytest.mark.parametrize("failed", [{0}, {1, 2}, {3, 4}, {0, 1, 2, 3, 4}])
def test_a_repair_sees_its_own_values_and_adds_to_the_latest_totals(failed):
    seen, bad = [], set(failed)

    def before(ssis):
        ssis.rows, ssis.name = [ssis.i] * 200, f"n{ssis.i}"
        ssis.job = {"id": ssis.i}
        ssis.number += 1
        ssis.trail.append(ssis.i)
        ssis.twice += 1

    def after(ssis):
        seen.append((ssis.i, ssis.rows[0], ssis.name, ssis.job["id"], ssis.number))
        ssis.name += "!"
        ssis.total += ssis.i
        ssis.twice += 1
        ssis.trail.append(ssis.i)
        ssis.since = ssis.i

    declared = {"rows": [], "name": "", "job": {}, "number": 0, "twice": 0, "total": 0, "trail": [], "since": -1}
    loop = going(5, step("before", before), failing(bad), step("after", after))
    ended = variables(repaired(package(loop, variables=declared), bad))
    assert sorted(seen) == [(i, i, f"n{i}", i, i + 1) for i in range(5)]
    assert sorted(ended.pop("trail")) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert ended == {
        "rows": [4] * 200,
        "name": "n4!",
        "job": {"id": 4},
        "number": 5,
        "twice": 10,
        "total": 10,
        "since": 4,
    }


def hand_over(ssis):
    ssis.job["id"] = ssis.i


def finish_job(ssis):
    ssis.job["done"] = True
    ssis.stored.append(ssis.job["id"])


def store_and_reset(ssis):
    ssis.stored.append(ssis.sum)
    ssis.sum = 0


@pytest.mark.parametrize("failed", [0, 1])
@pytest.mark.parametrize(
    ("before", "after", "name", "expected"),
    [
        (step("a", hand_over), step("b", finish_job), "stored", [0, 1, 2, 3]),
        (assign("@sum = @sum + @i", "a"), step("b", store_and_reset), "stored", [0, 1, 2, 3]),
        (assign("@new = @sum + @i", "a"), assign("@sum = @new", "b"), "sum", 6),
    ],
)
def test_no_item_comes_between_two_steps_that_change_one_variable(before, after, name, expected, failed):
    declared = {"job": {}, "stored": [], "sum": 0, "new": 0}
    tries = Tries(package(going(4, before, failing(bad := {failed}), after), variables=declared))
    assert "keep_going stops here, as" in tries.next().cause.message
    bad.clear()
    assert (tries.next().status, variables(tries.run)[name]) == (Status.SUCCESS, expected)


def latest(ssis):
    ssis.since = max(ssis.since, ssis.i)


@pytest.mark.parametrize(
    "mark",
    [
        [assign("@since = REPLACENULL(@i, @since)")],
        [step("latest", latest)],
        [step("log", lambda ssis: print(ssis.since)), assign("@since = @i")],
    ],
)
def test_a_watermark_does_not_move_back(mark):
    model = package(going(4, failing(bad := {1, 2}), *mark), variables={"since": PackageVariable(0, persist=True)})
    assert variables(repaired(model, bad)) == {"since": 3}


def test_what_only_a_repaired_item_sets_stands():
    mark = assign('@flag = @i == 1 ? "seen" : @flag', "mark")
    assert (
        variables(repaired(package(going(3, failing(bad := {1}), mark), variables={"flag": ""}), bad))["flag"] == "seen"
    )


def test_an_outage_stops_the_loop_and_one_resume_does_the_rest():
    seen, bad, down = [], {0}, {2}
    body = (failing(bad), failing(down, "reach", ConnectionError), step("see", lambda ssis: seen.append(ssis.i)))
    tries = Tries(package(going(4, *body)))
    assert (tries.next().cause.item, seen) == (2, [1])
    bad.clear(), down.clear()
    assert (tries.next().status, seen) == (Status.SUCCESS, [1, 2, 3, 0])


def test_an_item_that_must_not_be_retried_waits_for_a_clear():
    tried = []

    def work(ssis):
        tried.append(ssis.i)
        raise StepError("no", permanent=ssis.i == 0)

    tries = Tries(package(going(2, step("work", work))))
    assert not tries.next().cause.permanent
    tries.next()
    assert tried == [0, 1, 1]
    run = tries.begin()
    run.clears = "again"
    run.execute()
    assert tried[3:] == [0, 1]


def test_a_loop_that_a_step_has_ended_does_not_go_on_after_its_repairs():
    seen = []

    def see(ssis):
        seen.append(ssis.i)
        if ssis.i == 2:
            raise BreakLoop

    repaired(package(going(9, failing(bad := {0}), step("see", see))), bad)
    assert seen == [1, 2, 0]


def test_fail_parent_and_too_many_failures_stop_it(monkeypatch):
    monkeypatch.setattr(keep_going, "MOST_FAILED", 30)
    assert Tries(package(going(9, replace(failing({3, 4}), fail_parent=True)))).next().cause.others == ()
    assert Tries(package(going(99, failing(range(99))))).next().cause.item == 30
    assert str(Tries(package(going(25, failing(range(99))))).next().cause).endswith("bad 19\nand 5 more")


def test_many_failures_with_large_inner_loops_are_stored_whole():
    seen, bad = [], set(range(1_100))

    def see(ssis):
        if ssis.i in bad and ssis.j == 1:
            raise ValueError("bad")
        seen.append((ssis.i, ssis.j))

    rows = ADOEnumerator(source="rows")
    inner = Loop(name="inner", control=ForeachControl(enumerator=rows, mappings={0: "j"}), children=(step("see", see),))
    fill = step("fill", lambda ssis: setattr(ssis, "rows", [(j,) for j in range(2 if ssis.i else 1_500)]))
    repaired(package(going(1_100, fill, inner), variables={"rows": [], "j": 0}), bad)
    assert sorted(seen) == [(i, j) for i in range(1_100) for j in range(2 if i else 1_500)]


def sql(name, text):
    return step(name, ExecuteSQL(conn_id="target", sql=text))


COPY = {"operation": "copy_file", "source": "/in/a.csv", "destination": "/work/now.csv", "overwrite": True}
STAGED = (
    sql("empty", "truncate table stage"),
    insert("fill", sql="insert into stage values (?)"),
    sql("merge", "call merge_all()"),
)


@pytest.mark.parametrize(
    ("loop", "problem"),
    [
        (going(2, failing(()), max_error_count=0), "max_error_count and optional end green"),
        (going(2, insert(), transaction=Transaction.WHOLE), 'use transaction="iteration"'),
        (replace(going(2, failing(())), control=DoWhileControl(condition="@i < 0")), "keep_going needs items"),
        (going(2, *STAGED), "'loop.empty' empties stage for each. Put 'loop.empty', 'loop.fill', 'loop.merge' in one"),
        (going(2, SequenceNode(name="s", children=STAGED[:2], retry_from_start=True), STAGED[2]), "empties stage"),
        (going(2, sql("empty", "delete from dbo.[Stage] where 1 = 1;"), STAGED[1]), "empties Stage"),
        (going(2, sql("empty", "delete from stage where source = 'shop'"), STAGED[1]), "empties stage"),
        (going(2, sql("empty", Template("truncate s_{{ ds }}")), sql("use", Template("table s_{{ds}}"))), "empties s_"),
        (going(2, step("fetch", FileSystem(**COPY)), failing(())), "empties /work/now.csv"),
        (counting(2, failing(()), keep_going="no"), "keep_going must be True or False"),
        (
            going(2, assign("@i = @since", "read"), assign("@since = 3")),
            "reads the 'since' that the one before has set",
        ),
    ],
)
def test_what_it_cannot_keep_right_is_refused(loop, problem):
    with pytest.raises(DefinitionError, match=problem):
        compile_node(package(loop, variables={"since": PackageVariable(0, persist=True)}))


def test_a_staging_table_is_seen_in_a_file_of_sql(tmp_path):
    (tmp_path / "empty.sql").write_text("truncate table stage")
    empty = step("empty", ExecuteSQL(conn_id="target", sql_file=str(tmp_path / "empty.sql")))
    with pytest.raises(DefinitionError, match="empties stage"):
        compile_node(package(going(2, empty, STAGED[1])))


def test_a_counter_that_is_used_as_a_key_stops_the_loop_at_its_item(database):
    def keyed(name):
        return step(name, ExecuteSQL(conn_id="target", sql="insert into t values (?)", parameters=["key"]))

    make(database, "create table t (i int)")
    loop = going(3, assign("@key = @key + 1"), keyed("head"), failing(bad := {1}), keyed("line"))
    repaired(package(loop, variables={"key": 0}), bad)
    assert sorted(stored(database)) == [1, 1, 2, 2, 3, 3]


def test_a_shared_staging_table_is_filled_again_in_a_unit(database):
    make(database, "create table stage (i int); create table t (i int)")
    staged = (
        sql("empty", "delete from stage"),
        STAGED[1],
        failing(bad := {1}),
        sql("merge", "insert into t select * from stage"),
    )
    repaired(package(going(3, SequenceNode(name="unit", children=chain(*staged), retry_from_start=True))), bad)
    assert stored(database) == [0, 1, 2]


def random_loop(random, names, depth, path=""):
    """Each insert stores what an earlier step has made of the counters, and is refused while that is in ``bad``."""
    name = f"n{next(names)}"
    key = f"({path or 0}) * 10 + @{name}"
    steps = [assign(f"@key = {key}", "key")]
    for number in range(random.randint(1, 3)):
        if depth < 2 and random.random() < 0.4:
            steps += [random_loop(random, names, depth + 1, key), assign(f"@key = {key}", f"key{number}")]
        elif random.random() < 0.3:
            steps.append(assign("@total = @total + @key + 1", f"add{number}"))
        else:
            text = f"insert into t values (?, {next(names)}, (select 1 where ? not in (select i from bad)))"
            steps.append(step(f"s{number}", ExecuteSQL(conn_id="target", sql=text, parameters=["key", "key"])))
    settings = random.choice([{}, {"collect": "key"}, {"transaction": Transaction.ITERATION} if not depth else {}])
    settings |= {"keep_going": not depth or random.random() < 0.6, "keeps_output": True}
    return counting(random.randint(1, 4), *chain(*steps), name=name, counter=name, **settings)


@on("sqlite", "postgres")
def test_random_failures_and_kills_leave_what_a_clean_run_leaves(database, monkeypatch):
    killer = Killer(monkeypatch)
    make(database, "create table t (i int, step int, ok int not null); create table bad (i int)")

    def play(model, bad=(), kills=()):
        make(database, "delete from t; delete from bad; insert into bad values (-1)" + "".join(f", ({i})" for i in bad))
        killer.moments, killer.due, tries, bad = count(1), kills, Tries(model), list(bad)
        while (outcome := tries.next()) is None or outcome.status is Status.FAILURE:
            assert tries.number < 30
            if outcome:
                database.query(f"delete from bad where i % 3 = {tries.number % 3}")
        return (
            database.query("select i, step from t order by 1, 2"),
            variables(tries.run),
            tries.run.outputs["n0"]["collected"],
        )

    for seed in range(SEEDS):
        random = Random(seed)
        model = package(random_loop(random, count(), 0), variables={"key": 0, "total": 0})
        clean = play(model)
        keys, last = sorted({i for i, _ in clean[0]}), next(killer.moments)
        for kills in (0, 3):
            bad = random.sample(keys, min(len(keys), 4))
            assert play(model, bad, random.sample(range(1, last + 9), kills)) == clean, f"seed {seed}, {bad}"
