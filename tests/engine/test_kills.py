"""A random model of SQL that is not safe to repeat, killed at any point, leaves what one clean run leaves."""

import os
from dataclasses import replace
from itertools import count, pairwise
from random import Random

import pytest

from airflow_ssis_provider.engine import run as engine
from airflow_ssis_provider.model.nodes import Constraint, Event, Loop, SequenceNode, Status, Transaction
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.steps.enumerators.ado import ADOEnumerator
from airflow_ssis_provider.steps.expression import Assign
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.engine.resuming import Killed, Tries
from tests.support import package, step, variables

SEEDS = int(os.environ.get("SEEDS", "6"))
INSERT = "insert into effect (mix) values (?)"


def edit(ssis):
    """Changes large variables in each way that a marker tells apart."""
    ssis.trail.append(ssis.mix)
    ssis.known[str(ssis.mix % 300)] = [ssis.mix]
    ssis.seen.add(ssis.mix)
    if ssis.mix % 7 == 0:
        ssis.trail.pop(0)
    if ssis.mix % 5 == 0:
        ssis.known["0"].append(1)
    ssis.mix = (ssis.mix + len(ssis.trail) + len(ssis.known["0"]) + len(ssis.seen)) % 9973


def action(random, counter, plain):
    def sql(text, **settings):
        return ExecuteSQL(conn_id="target", sql=text, parameters=["mix"] * text.count("?"), **settings)

    simple = [sql(INSERT), sql(INSERT), Assign(expression=f"@mix = (@mix * 31 + @{counter} + 1) % 9973")]
    others = [
        sql("update effect set mix = mix + 1 where mix % 3 = ? % 3 and mix % 23 <> 21", row_count="mix"),
        sql("select count(*) + ? from effect", result_set="single_row", results={0: "mix"}),
        sql(f"{INSERT}; {INSERT}"),
        edit,
    ]
    return random.choice(simple if plain else simple + others)


def container(random, names, depth, limit, plain):
    name, size = f"n{next(names)}", random.randint(1, 30 if plain and depth else 4)
    children = [step("mix", Assign(expression=f"@mix = (@mix + @{name} + 1) % 9973"))]
    for _ in range(random.randint(1, 3)):
        if depth < (1 if plain else 2) and random.random() < 0.4:
            children.append(container(random, names, depth + 1, limit, plain))
        else:
            children.append(step(f"n{next(names)}", action(random, name, plain)))
    settings = {"name": name, "variables": {name: 0}, "max_error_count": limit}
    if not plain:
        settings |= random.choice([{}, {}, {}, {"transaction": Transaction.WHOLE}])
    controls = [
        ForLoopControl(init=f"@{name} = 0", condition=f"@{name} < {size}", assign=f"@{name} = @{name} + 1"),
        ForeachControl(enumerator=ADOEnumerator(rows=[(n * 7,) for n in range(size)]), mappings={0: name}),
        DoWhileControl(condition=f"@[System::Iteration] < {size}", keep_last=random.choice([None, 2])),
        None,
    ]
    control = random.choice(controls[:2] if plain else controls)
    after = (replace(each, constraints=(Constraint(before.name),)) for before, each in pairwise(children))
    settings["children"] = (children[0], *after)
    if control is None:
        return SequenceNode(**settings)
    settings |= {} if plain else random.choice([{}, {"collect": "mix"}, {"transaction": Transaction.ITERATION}])
    return Loop(control=control, keeps_output=True, **settings)


def with_handlers(random, node):
    """Give some of the nodes handlers of several steps."""
    body = [
        step("a", action(random, "mix", True)),
        step("b", ExecuteSQL(conn_id="target", sql=INSERT, parameters=["mix"]), ["a"]),
    ]
    events = [Event.PRE_EXECUTE, Event.POST_EXECUTE, Event.ERROR, Event.TASK_FAILED]
    handlers = {each: SequenceNode(name=each.value, children=tuple(body)) for each in events if random.random() < 0.15}
    if isinstance(node, SequenceNode):
        node = replace(node, children=tuple(with_handlers(random, child) for child in node.children))
    # The events of a transaction that is rolled back happen again, and a handler around it has no part in it.
    around = any(each.transaction is not Transaction.JOIN for each in node.walk() if each is not node)
    return node if around else replace(node, handlers=handlers)


def lasting(output):
    """Leave out messages, which may quote an id that a rollback has used up, and variables, which go on changing."""
    if not isinstance(output, dict):
        return output
    return {key: lasting(each) for key, each in output.items() if key not in ("failures", "variables")}


class Killer:
    """Counts the moments before and after each thing that is sent, and kills at those that are ``due``."""

    def __init__(self, monkeypatch):
        self.moments, self.due = count(1), ()
        for owner, name in [(Session, "commit"), (Session, "send_all"), (Session, "write"), (Tries, "_save")]:
            monkeypatch.setattr(owner, name, self._striking(getattr(owner, name)))

    def _striking(self, method):
        def call(*args, **options):
            self._pass()
            result = method(*args, **options)
            self._pass()
            return result

        return call

    def _pass(self):
        if next(self.moments) in self.due:
            raise Killed


@pytest.mark.parametrize("kind", ["mixed", "plain", "handlers"])
def test_no_kill_repeats_or_loses_anything(each_database, monkeypatch, kind):
    database, killer, plain = each_database, Killer(monkeypatch), kind == "plain"

    def play(model, kills=()):
        database.query("drop table if exists effect")
        serial = {"sqlite": "integer primary key", "mssql": "int identity"}.get(database.kind, "serial")
        if database.kind == "duckdb":
            database.query("create or replace sequence ids")
            serial = "integer default nextval('ids')"
        database.query(f"create table effect (id {serial}, mix int check (mix % 23 <> 22))")
        killer.moments, killer.due, tries = count(1), kills, Tries(model)
        while (outcome := tries.next()) is None:
            assert tries.number <= len(kills)
        assert outcome.status is Status.SUCCESS
        outputs = {path: lasting(each) for path, each in tries.run.outputs.items() if isinstance(each, dict)}
        failures = [(each.step, each.iterations) for each in outcome.failures]
        return database.query("select mix from effect order by id"), variables(tries.run), outputs, failures

    if database.kind == "sqlite":
        database.query("pragma journal_mode = wal")
    for seed in range(SEEDS // 3 if kind == "handlers" else SEEDS):
        random, names = Random(seed), count()
        monkeypatch.setattr(engine, "_SAVE_INTERVAL", random.choice([0.002, 10]))
        monkeypatch.setattr(engine, "_SAVE_SHARE", 1)
        large = {"trail": list(range(200)), "known": {str(n): [] for n in range(200)}, "seen": set(range(200))}
        loops = [container(random, names, 0, 0, plain) for _ in range(2)]
        loops = [with_handlers(random, each) for each in loops] if kind == "handlers" else loops
        model = package(*loops, variables={"mix": 1, **large}, max_error_count=0)
        clean = play(model)
        last = next(killer.moments)
        for _ in range(3):
            kills = random.sample(range(1, last), min(last - 1, 4))
            assert play(model, kills) == clean, f"seed {seed}, killed at {kills}"
