"""``testing.run``: what it offers, and that it agrees with ``dag.test()``."""

import datetime as dt
import os
import signal
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.sdk import DAG, Param, Variable, get_current_context, task, task_group
from airflow.sdk.exceptions import ParamValidationError

from airflow_ssis_provider import (
    DefinitionError,
    DoWhile,
    DoWhileOperator,
    ExecuteSQLOperator,
    ExpressionOperator,
    ForeachADO,
    ForLoop,
    ForLoopOperator,
    OnError,
    OnFailure,
    PackageVariable,
    Sequence,
    UnsupportedError,
    WaitOperator,
    When,
    declare_variables,
    load_package,
)
from airflow_ssis_provider.testing import run
from tests.fronts.test_like_airflow import generated, is_a_race, operators
from tests.readers import packages as p

HOUR = dt.timedelta(hours=1)
DAY = dt.datetime(2025, 3, 4, tzinfo=dt.UTC)


@pytest.fixture
def dag():
    with DAG("tested") as dag:
        declare_variables({"total": 0})
        yield dag


def upto(count, counter="i"):
    return {"variables": {counter: 0}, "condition": f"@{counter} < {count}", "assign": f"@{counter} = @{counter} + 1"}


def step(name, function=lambda ssis: None, **keywords):
    return task(task_id=name, **keywords)(lambda ssis=None: function(ssis))()


def echo(name, value, **keywords):
    return task(task_id=name, **keywords)(lambda value: value)(value)


def add(name="add", amount="@i"):
    return ExpressionOperator(task_id=name, expression=f"@total = @total + {amount}")


def boom(ssis=None):
    raise ValueError("boom")


def paths(result):
    return [each.path for each in result.steps]


def outputs(result, path):
    return [each.output for each in result.steps if each.path == path]


def passing_values(seen):
    declare_variables({"total": 0})
    rows = step("rows", lambda ssis: [{"id": 1}, {"id": 2}])
    with ForeachADO("loop", source=rows, variables={"id": 0}, collect="say", batch_size=2) as loop:
        add(amount="@id") >> BashOperator(task_id="say", bash_command="echo {{ ssis.total }} {{ ds }} {{ params.n }}")
    mapped = task(task_id="each")(lambda line, ssis=None: (line, ssis.total)).expand(
        line=echo("lines", loop.output["collected"])
    )
    task(task_id="last")(lambda pairs: seen.append(list(pairs)))(mapped)


def unordered_writers(seen):
    declare_variables({"total": 0})
    one, two = add("one", 1), add("two", 2)
    step("beside", lambda ssis: seen.append(ssis.total))
    [one, two] >> step("both", lambda ssis: seen.append(ssis.total))


def failure_path(seen):
    declare_variables({"total": 0})
    with Sequence("work") as work:
        body = [add(), step("check", lambda ssis: seen.append(ssis.i) or (ssis.i and boom()))]
        ForLoopOperator(task_id="loop", body=body, retries=1, retry_delay=dt.timedelta(0), **upto(3))
    work >> OnFailure() >> step("mend", lambda ssis: seen.append(("mend", ssis.total)))
    work >> step("next", lambda ssis: seen.append("next"))


def parallel_writer(seen):
    declare_variables({"total": 0})
    with ForLoop("loop", parallel=2, **upto(1)):
        step("write", lambda ssis: setattr(ssis, "total", 1))


def unstorable(seen):
    declare_variables({"thing": object})
    step("keep", lambda ssis: setattr(ssis, "thing", sys.stdout)) >> step("use", lambda ssis: seen.append("used"))


def mapped_group(seen):
    @task_group
    def group(n):
        choice = task.branch(task_id="pick")(lambda n: f"group.{'odd' if n % 2 else 'even'}")(n)
        choice >> [task(task_id=name)(lambda n, name: seen.append((name, n)))(n, name) for name in ("odd", "even")]

    group.expand(n=step("numbers", lambda ssis: [1, 2]))
    task(task_id="none")(lambda n: seen.append("never")).expand(n=step("nothing", lambda ssis: []))
    failed = step("fails", boom)
    task(task_id="after", trigger_rule="all_done")(lambda n: seen.append("never")).expand(n=failed)


@pytest.mark.parametrize(
    "build", [passing_values, unordered_writers, failure_path, parallel_writer, unstorable, mapped_group]
)
def test_it_agrees_with_dag_test(build, run_dag):
    seen, alerts = [], []
    default_args = {"on_failure_callback": lambda context: alerts.append(str(context["exception"]))}
    with DAG(f"agrees_{build.__name__}", params={"n": 1}, default_args=default_args) as dag:
        build(seen)
    result = run(dag, params={"n": 2}, logical_date=DAY)
    ours = (result.ok, Counter(map(repr, seen)), result.error)
    seen.clear()
    alerts.clear()
    real = run_dag(dag, None, run_conf={"n": 2}, logical_date=DAY)
    alert = alerts[0].replace(real.run_id, "manual__test") if alerts else None
    assert ours == (real.state == "success", Counter(map(repr, seen)), alert)
    assert seen or alerts


def test_generated_graphs_of_plain_tasks_agree_with_dag_test(run_dag):
    graphs = [generated(seed) for seed in range(int(os.environ.get("BODIES", "4")))]
    calls = Counter()
    with DAG("agrees_generated") as dag:
        for nodes in graphs:
            operators(nodes, calls)
    result, ours = run(dag), calls.copy()
    calls.clear()
    real = run_dag(dag, None)
    states = {ti.task_id: ti.state for ti in real.get_task_instances()}
    settled = [node.name for nodes in graphs if not is_a_race(nodes, states) for node in nodes]
    assert settled
    assert {name: ours[name] for name in settled} == {name: calls[name] for name in settled}
    assert (result.ok, Counter(paths(result))) == (real.state == "success", ours)


MODES = [{}, {"batch_size": 2}, {"parallel": 2}, {"parallel": 2, "mode": "tasks"}]


@pytest.mark.parametrize("options", [*MODES, pytest.param({"mode": "tasks"}, marks=pytest.mark.airflow_3_4)], ids=str)
def test_each_mode_whole_alone_and_replaced(dag, options):
    with ForLoop("loop", collect="double", **upto(3), **options) as loop:
        task(task_id="double")(lambda n: n * 2)(step("next", lambda ssis: ssis.i + 1))
    echo("after", loop.output["collected"])
    result = run(dag)
    assert result.steps == [
        *(
            (f"loop.{name}", n, "success", n * factor)
            for n in (1, 2, 3)
            for name, factor in [("next", 1), ("double", 2)]
        ),
        ("after", None, "success", [2, 4, 6]),
    ]
    assert (result.ok, result.error, result.outputs["loop"]["iterations"]) == (True, None, 3)
    alone = run(loop, variables={"i": 1}, replace={"next": lambda ssis: -ssis.i})
    assert (alone.outputs["loop"]["collected"], "after" in paths(alone)) == ([-2, -4], False)
    failed = run(dag, replace={"loop.next": lambda ssis: 1 / (ssis.i - 1)})
    assert not failed.ok
    assert failed.error.startswith("loop 'loop', iteration 2 (i=1), step 'loop.next': ZeroDivisionError")
    assert run(dag, replace={"loop": lambda: {"collected": [9]}}).steps == [
        ("loop", None, "success", {"collected": [9]}),
        ("after", None, "success", [9]),
    ]
    assert run(dag) == result


def test_a_run_leaves_the_dag_and_the_process_as_they_were(dag):
    from airflow.serialization.serialized_objects import DagSerialization

    BashOperator(task_id="say", bash_command="echo $A", env={"A": "{{ ssis.total }}"})
    ForLoopOperator(task_id="loop", body=[add()], **upto(3))
    dag.validate()

    def state():
        return DagSerialization.to_dict(dag), dict(os.environ), signal.getsignal(signal.SIGTERM)

    before = state()
    assert run(dag, variables={"total": 4}, replace={"add": boom}).outputs["say"] == "4"
    assert state() == before
    assert run(dag).variables == {"total": 3}


def test_a_loop_alone_needs_the_outputs_that_it_reads(dag):
    rows = step("rows", boom)
    with ForeachADO("loop", source=rows, variables={"id": 0}, max_error_count=0) as loop:
        add(amount="@id")
    step("gate") >> When("@total > 100") >> loop >> step("later")
    with pytest.raises(UnsupportedError, match=r"'loop' reads the output of 'rows'.*give 'rows' in replace="):
        run(loop)
    result = run(loop, variables={"total": 1}, replace={"rows": lambda: [{"id": 5}]})
    assert (paths(result), result.variables) == (["rows", "loop.add"], {"total": 6, "id": 5})
    assert not run(loop, replace={"rows": boom}).ok
    with pytest.raises(DefinitionError, match="'later' is neither in 'loop' nor a task before it"):
        run(loop, replace={"later": boom})


def test_a_nested_loop_runs_alone_or_is_replaced(dag):
    with ForLoop("outer", **upto(2)):
        first = step("first", lambda ssis: 1)
        with ForLoop("inner", **upto(2, "j")) as inner:
            add(amount="@i * 10 + @j")
        with ForLoop("reader", **upto(1, "j")) as reader:
            echo("read", first)
    whole = run(dag)
    assert (whole.variables, whole.outputs["outer.inner"]["iterations"]) == ({"total": 22}, 2)
    alone = run(inner, variables={"i": 5})
    assert (paths(alone), alone.variables) == (["outer.inner.add"] * 2, {"total": 101, "i": 5, "j": 2})
    assert alone.outputs["outer.inner"]["iterations"] == 2
    assert outputs(run(dag, replace={"inner": lambda ssis: ssis.i}), "outer.inner") == [0, 1]
    with pytest.raises(UnsupportedError, match=r"reads the output of 'outer.first'"):
        run(reader)


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_replaced_branch_branches_and_can_skip_a_replaced_container(dag, in_loop):
    def body():
        with Sequence("left") as left:
            step("inside")
        task.branch(task_id="pick")(boom)() >> left
        task.short_circuit(task_id="go")(boom)() >> step("then")

    if in_loop:
        with ForLoop("loop", **upto(1)):
            body()
    else:
        body()
    prefix = "loop." * in_loop

    def ran(choice):
        result = run(dag, replace={"pick": lambda: choice, "go": lambda: choice, "left": lambda: "replaced"})
        assert result.ok, result.error
        return {path.removeprefix(prefix) for path in paths(result)} & {"left", "then"}

    assert (ran(f"{prefix}left"), ran(None)) == ({"left", "then"}, set())


def test_a_replaced_step_keeps_its_retries_and_handlers_but_not_its_templates(dag):
    with ForLoop("loop", **upto(1)):
        BashOperator(task_id="send", bash_command="{{ conn.production.host }}", retries=2, retry_delay=HOUR)
        with OnError():
            step("tell", boom)
    calls = []
    result = run(dag, replace={"send": lambda: calls.append(1) or boom(), "tell": lambda ssis: ssis.ErrorDescription})
    assert (result.ok, len(calls)) == (False, 3)
    assert [(each.status, each.output) for each in result.steps] == [("success", "ValueError: boom"), ("failure", None)]


def test_a_dag_with_none_of_ours():
    with DAG("plain") as dag:
        pair = step("pair", boom, multiple_outputs=True)
        mapped = task(task_id="each")(lambda n: boom()).expand(n=[1, 2])
        task(task_id="sum")(lambda a, ns, ti=None: a + sum(ns) + ti.xcom_pull("pair")["b"])(pair["a"], mapped)
    tenfold = lambda: get_current_context()["task"].op_kwargs["n"] * 10  # noqa: E731
    result = run(dag, replace={"pair": lambda: {"a": 1, "b": 2}, "each": tenfold})
    assert result.steps[1:] == [("each", 1, "success", 10), ("each", 2, "success", 20), ("sum", None, "success", 33)]
    assert (run(dag).ok, run(dag).error, result.variables) == (False, "boom", {})


def test_only_what_has_run_is_recorded_and_a_refused_output_is_a_failure(dag):
    first = step("first")
    first >> When("@total > 0") >> [step("gated"), add("gated_too", 1)]
    ExpressionOperator(task_id="off", expression="@total = 5", disabled=True)
    first >> When("@total == 0") >> step("odd", lambda ssis: float("nan"))
    ForLoopOperator.partial(task_id="many", body=lambda: 1, assign="@i = @i + 1", variables={"i": 0}).expand(
        condition=["@i < 1"]
    )
    result = run(dag)
    assert [(each.path.rpartition(".")[2], each.status) for each in result.steps] == [
        ("first", "success"),
        ("odd", "failure"),
        ("lambda", "success"),
    ]
    assert (result.ok, result.outputs["many"]["iterations"]) == (False, 1)
    assert outputs(run(dag, replace={"many": lambda ssis: ssis.total}), "many") == [0]


def test_a_task_that_is_added_after_a_run(dag):
    first = add("first", 1)
    assert run(dag).variables == {"total": 1}
    first >> add("late", 2)
    assert run(dag, variables={"total": 4}).variables == {"total": 7}
    assert run(dag, replace={"late": lambda: None}).variables == {"total": 1}


def test_sql_runs_on_a_connection_from_the_environment_or_is_replaced(dag, database, monkeypatch):
    database.query("create table seen (id int)")
    query = {"conn_id": "target", "sql": "select 1 id union select 2", "variables": {"id": 0}}
    with ForeachADO("loop", exactly_once=True, **query):
        ExecuteSQLOperator(task_id="save", conn_id="target", sql="insert into seen values (?)", parameters=["id"])
    assert run(dag).ok
    assert run(dag, replace={"loop.enumerator": lambda ssis: [{"id": ssis.total}]}, variables={"total": 7}).ok
    assert database.query("select * from seen") == [(1,), (2,), (7,)]
    monkeypatch.delenv("AIRFLOW_CONN_TARGET")
    assert run(dag).error.endswith("the environment variable AIRFLOW_CONN_TARGET.")
    result = run(dag, replace={"enumerator": [{"id": 3}], "save": lambda ssis: ssis.id})
    assert (result.ok, result.steps) == (True, [("loop.save", 1, "success", 3)])


def test_rows_in_a_variable_outlast_the_run(database):
    with DAG("rows") as dag:
        declare_variables({"rows": object})
        sql = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000) select i from n"
        ExecuteSQLOperator(task_id="read", conn_id="target", sql=sql, result_set="full", results={0: "rows"})
    assert sum(row[0] for row in run(dag).variables["rows"]) == 3000 * 3001 // 2


def test_persisted_sensitive_and_typed_variables(monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "north")
    with DAG("kinds") as dag:
        mark, key = PackageVariable(1, persist=True), PackageVariable("api_key", sensitive=True)
        declare_variables({"mark": mark, "key": key, "price": Decimal(0)})
        step("move", lambda ssis: setattr(ssis, "mark", ssis.mark + len(ssis.key)))
        echo("region", "{{ var.value.region }} {{ macros.ds_add(ds, 1) }}")
        step("count", lambda ssis: Variable.set("n", Variable.get("n", "") + "x") or Variable.get("n"))
    for _ in range(2):
        result = run(dag, variables={"key": "hunter-two", "price": 2}, logical_date=DAY)
        assert repr(result.variables) == "{'mark': 11, 'price': Decimal('2')}"
        assert (result.outputs["region"], result.outputs["count"]) == ("north 2025-03-05", "x")
    assert run(dag, variables={"key": "hunter-two", "mark": 5}).variables["mark"] == 15
    assert "'key' refers to nothing" in run(dag).error
    leak = run(dag, variables={"key": "hunter-two"}, replace={"move": lambda ssis: ssis.key})
    assert "would put into XCom a sensitive value" in leak.error


def test_an_imported_package(tmp_path):
    loop = p.for_loop("Loop", "@[$Package::N]", p.assign("Add", "@total = @total + @i"), p.broken("Send"))
    dag = load_package(p.write(tmp_path, p.parameter("N", 2), p.variable("total", 0), loop))
    assert not run(dag).ok
    given = {"variables": {"total": 10}, "params": {"N": 4}, "replace": {"Loop.Send": lambda: None}}
    for subject in (dag, dag.task_group_dict["Loop"]):
        result = run(subject, **given)
        assert (result.ok, result.variables["total"]) == (True, 16)


@pytest.mark.parametrize("delay", [20, 600])
def test_waits_take_no_time_but_count_toward_a_loops_timeout(dag, delay):
    with DoWhile("poll", condition="TRUE", delay=delay, timeout=delay * 4.5):
        step("ask")
    WaitOperator(task_id="pause", duration=HOUR, execution_timeout=HOUR / 2)
    result = run(dag)
    assert paths(result) == ["poll.ask"] * 5 + ["pause"]
    assert ("has not ended within timeout" in result.error, result.steps[-1].status) == (True, "success")


@pytest.mark.parametrize("mode", ["poke", "reschedule"])
@pytest.mark.parametrize("in_loop", [False, True])
def test_a_sensor_pokes_until_its_timeout(dag, mode, in_loop):
    pokes = []
    times = {"poke_interval": 600, "timeout": 1500, "mode": mode}
    sensor = PythonSensor(task_id="sense", python_callable=lambda: pokes.append(1), **times)
    if in_loop:
        DoWhileOperator(task_id="loop", condition="FALSE", body=[sensor])
    assert "Sensor has timed out" in run(dag).error
    assert len(pokes) == 4


def test_a_deferred_task_resumes(dag):
    TimeDeltaSensor(task_id="sense", delta=dt.timedelta(0), deferrable=True) >> add(amount=1)
    assert paths(result := run(dag)) == ["sense", "add"], result.error


@pytest.mark.airflow_3_4
def test_airflows_own_loop(dag):
    @task_group
    def again():
        task(task_id="double")(lambda *, loop: (loop.previous or 1) * 2)()

    again.loop(max_iterations=5, until=lambda loop: loop.result > 5)
    assert outputs(run(dag), "again.double") == [2, 4, 8]


def test_what_needs_airflow_is_refused_even_where_errors_are_tolerated(dag):
    with ForLoop("loop", max_error_count=0, **upto(1)):
        TriggerDagRunOperator(task_id="start", trigger_dag_id="other")
    with pytest.raises(UnsupportedError, match=r"'loop' needs the DAG 'other'.*replace"):
        run(dag)
    assert run(dag, replace={"start": lambda: None}).ok
    with pytest.raises(pytest.fail.Exception, match="on purpose"):
        run(dag, replace={"start": lambda: pytest.fail("on purpose")})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": {"totl": 1}}, "there is no variable 'totl'; did you mean 'total'"),
        ({"variables": {"i": 1}}, "'i' could be 'a.i' or 'b.i'"),
        ({"variables": {"n": 1}}, "'n' is a param"),
        ({"variables": {"total": "many"}}, "variables: 'total': .*many"),
        ({"params": {"size": 1}}, "there is no param 'size'; there are n"),
        ({"params": {"n": DAY}}, "a run's params are JSON"),
        ({"replace": {"a.ad": boom}}, "did you mean 'a.add'"),
        ({"replace": {"a.enumerator": []}}, "there is no step"),
        ({"replace": {"a.add": 5}}, "needs a function, not 5"),
        ({"replace": {"a.add": lambda a, b: 5}}, "must take ssis or nothing"),
        ({"replace": {"a": boom, "a.add": boom}}, "'a' is replaced whole"),
    ],
)
def test_a_mistaken_argument(arguments, message):
    with DAG("mistakes", params={"n": Param(1, type="integer", minimum=1)}) as dag:
        declare_variables({"total": 0})
        for name in "ab":
            with ForLoop(name, **upto(1)):
                add()
    with pytest.raises(DefinitionError, match=message):
        run(dag, **arguments)
    with pytest.raises(ParamValidationError, match="minimum"):
        run(dag, params={"n": 0})


ISOLATED = """
from airflow.sdk import DAG, BaseHook, task
from airflow.secrets import BaseSecretsBackend

class Production(BaseSecretsBackend):
    def get_conn_value(self, conn_id, team_name=None):
        return "sqlite:///production.db"

    def get_variable(self, key, team_name=None):
        return "production"

if __name__ == "__main__":
    from airflow.models import Variable
    from airflow.utils.session import create_session
    from airflow_ssis_provider import ForLoopOperator, PackageVariable, declare_variables
    from airflow_ssis_provider.testing import run

    with DAG("isolated") as dag:
        declare_variables({"i": PackageVariable(0, persist=True)})
        ForLoopOperator(task_id="loop", condition="@i < 3", assign="@i = @i + 1", body=lambda: Variable.get("v", "no"))
    assert BaseHook.get_connection("shop").conn_type == "sqlite"
    assert run(dag).steps[-1].output == "no"
    assert "`shop` isn't defined" in run(dag, replace={"loop": lambda: BaseHook.get_connection("shop")}).error
    assert "metadata database" in run(dag, replace={"loop": lambda: create_session().__enter__()}).error
"""


def test_neither_a_metadata_database_nor_a_secrets_backend_is_reached(tmp_path):
    (tmp_path / "isolated.py").write_text(ISOLATED)
    settings = {"AIRFLOW_HOME": str(tmp_path / "home"), "AIRFLOW__SECRETS__BACKEND": "isolated.Production"}
    done = subprocess.run(
        [sys.executable, tmp_path / "isolated.py"], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.rglob("*.db*")) == []
