import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run, Suspended
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.readers.conductor.steps.wait import seconds_to_wait
from airflow_ssis_provider.runtime.host import AirflowHost
from tests.readers.conductor.workflows import call, echo, inline, read, run, switch, task, terminate, workflow
from tests.support import variables


def fail():
    raise OSError("broken")


def test_scripts():
    assert run(inline("i", "({half: $.n / 2, last: $.all.get(1)})", n="8", all=[1, 2])).output == {
        "result": {"half": 4, "last": 2}
    }
    assert run(task("l", "LAMBDA", {"scriptExpression": "return $.n + ${workflow.input.n}", "n": 1}), n=2).output == {
        "result": 3
    }
    assert run(inline("i", "$.absent * 2")).output == {"result": "NaN"}
    assert "TypeError" in run(workflow(echo("a", 1), inline("i", "$.a.result"))).error


def test_workflow_variables_are_the_runs_variables():
    ended = run(workflow(task("s", "SET_VARIABLE", {"a": "text", "b[0]": [1]}), variables={"a": 0, "c": None}))
    assert variables(ended.run) == {"a": "text", "b[0]": [1], "c": None}


@pytest.mark.parametrize(
    ("value", "branch"), [(True, "true"), (None, "null"), (2, "2"), ("x", "default"), ("idle", None)]
)
def test_switch(value, branch):
    cases = {case: [echo(f"e_{case}", case)] for case in ("true", "null", "2")} | {"idle": []}
    output = run(switch("s", "${workflow.input.v}", cases, [echo("other", "default")]), v=value).output
    assert output == ({"result": branch} if branch else {"evaluationResult": ["idle"], "selectedCase": "idle"})


def test_other_ways_to_select():
    cases = {"decisionCases": {"2": [echo("e", "${s.output}")]}}
    selected = {"result": {"evaluationResult": ["2"], "selectedCase": "2"}}
    assert run(task("s", "SWITCH", {"n": 4}, expression="$.n / 2", **cases)).output == selected
    assert run(task("s", "SWITCH", evaluatorType="python", **cases), {"s": lambda: 2}).output == selected
    assert run(task("s", "DECISION", {"n": 2}, caseValueParam="n", **cases)).output == {"result": {"caseOutput": ["2"]}}


def test_a_join_leaves_out_empty_outputs():
    fork = task(
        "fork", "FORK_JOIN", forkTasks=[[echo("a", 1), echo("b", "${a.output.result}")], [task("c", "NOOP")], []]
    )
    assert run(workflow(fork, task("join", "JOIN", joinOn=["b", "c"]))).output == {"b": {"result": 1}}


@pytest.mark.parametrize("permissive", [False, True])
def test_a_failed_branch_fails_the_workflow(permissive):
    calls = []
    fork = task("fork", "FORK_JOIN", forkTasks=[[task("bad", permissive=permissive), task("next")]])
    ended = run(workflow(fork, task("join", "JOIN"), task("after")), {"bad": fail, "SIMPLE": lambda: calls.append(1)})
    assert "broken" in ended.error
    assert len(calls) == permissive


@pytest.mark.parametrize("status", ["FAILED", "TERMINATED"])
def test_terminate_with_a_failure_keeps_its_output_and_stops_other_branches(status):
    fork = task("fork", "FORK_JOIN", forkTasks=[[terminate(status, {"why": 1}) | {"optional": True}], [task("other")]])
    ended = run(fork, {"other": fail})
    assert f"ends as {status}: enough" in ended.error
    assert (ended.package.output(ended.run), len(ended.run.outcome.failures)) == ({"why": 1}, 1)


def test_a_sub_workflow_has_its_own_references_variables_and_end():
    output = ["${workflow.input}", "${workflow.variables.v}", "${a.output.result}", "${outer.status}"]
    child = workflow(echo("a", "inner"), terminate("COMPLETED", output), task("never"), inputTemplate={"usual": 0})
    definition = workflow(
        echo("outer", 0),
        call("a", child, {"n": "${workflow.variables.v}"}),
        echo("after", "${a.output.output}"),
        variables={"v": 9},
    )
    assert run(definition, {"never": fail}).output == {"result": [{"usual": 0, "n": 9}, None, "inner", None]}


def test_an_optional_sub_workflow_may_fail():
    child, after = workflow(terminate("FAILED")), echo("after", "${sub.status}")
    assert run(workflow(call("sub", child, optional=True), after)).output == {"result": "COMPLETED_WITH_ERRORS"}
    assert "enough" in run(workflow(call("sub", child), after)).error


def test_an_override_gets_its_own_copy_of_the_inputs_and_gives_json():
    def work(ssis):
        ssis["rows"].append(2)
        return {"rows": tuple(ssis["inputs"]["rows"]), "day": date(2030, 1, 2), "n": ssis.n}

    worker = task("w", inputs={"rows": "${a.output.result}", "n": None}, taskDefinition={"inputTemplate": {"n": 5}})
    definition = workflow(echo("a", [1]), worker, echo("z", ["${a.output.result}", "${w.output}"]))
    assert run(definition, {"w_name": work}).output["result"] == [[1], {"rows": [1, 2], "day": "2030-01-02", "n": 5}]
    assert "must be JSON" in run(task("w"), {"w": lambda: object()}).error


def test_a_decimal_from_an_override_is_a_number():
    definition = workflow(task("w"), inline("i", "$.rows[0] + $.rows[1]", rows="${w.output.result}"))
    assert run(definition, {"w": lambda: [Decimal("1.50"), Decimal(2)]}).output == {"result": 3.5}
    assert "too many digits" in run(definition, {"w": lambda: [Decimal(1) / 3]}).error


def test_retries():
    tries = []

    def flaky():
        tries.append(1)
        return 1 / (len(tries) > 2)

    worker = task("w", taskDefinition={"retryCount": 2, "retryDelaySeconds": 0})
    assert run(workflow(worker, echo("e", "${w.retryCount}")), {"w": flaky}).output == {"result": 2}


@pytest.mark.parametrize(
    ("logic", "delays"), [("FIXED", (2, 2, 2)), ("LINEAR_BACKOFF", (6, 12, 15)), ("EXPONENTIAL_BACKOFF", (2, 4, 8))]
)
def test_retry_delays_and_timeouts(logic, delays):
    given = {"retryLogic": logic, "retryDelaySeconds": 2, "backoffScaleFactor": 3, "maxRetryDelaySeconds": 15}
    (step,) = read(task("n", "NOOP", taskDefinition=given | {"timeoutSeconds": 9})).root.children
    assert (step.retry_delays, step.timeout) == (delays, 9)


@pytest.mark.parametrize(("policy", "status"), [("TIME_OUT_WF", "failure"), ("ALERT_ONLY", "success")])
def test_the_workflows_timeout(policy, status):
    package, host = read(workflow(task("n", "NOOP"), timeoutSeconds=60, timeoutPolicy=policy)), AirflowHost()
    host.started -= timedelta(minutes=2)
    assert Run(compile_node(package.root), host).execute().status == status


def test_the_failure_workflow_runs_only_after_a_failure():
    calls = []
    definition, notify = workflow(task("w"), echo("e", 1), failureWorkflow="notify"), lambda: calls.append(1)
    assert run(definition, {"w": lambda: None, "notify": notify}).output and not calls
    assert run(definition, {"w": fail, "notify": notify}).error and calls


@pytest.mark.parametrize(("text", "seconds"), [("1 day 2 hours 3 mins 4 seconds", 93784), ("2M5s", 125), ("0 s", 0)])
def test_durations(text, seconds):
    assert seconds_to_wait(text, None) == seconds


@pytest.mark.parametrize(
    "text",
    [
        "2099-01-02",
        "2099-01-02 00:00 UTC",
        "2099-01-02 04:00 GMT+04:00",
        "2099-01-01 16:00 PST",
        "2099-01-02 09:00 Asia/Tokyo",
    ],
)
def test_until(text):
    assert time.time() + seconds_to_wait(None, text) == pytest.approx(
        datetime(2099, 1, 2, tzinfo=UTC).timestamp(), abs=60
    )


@pytest.mark.parametrize(
    ("duration", "until"),
    [("5", None), ("1s 1m", None), ("1s", "2099-01-01"), (None, "2099-13-01"), (None, "2099-01-01 00:00 Mars")],
)
def test_bad_waits(duration, until):
    with pytest.raises(StepError):
        seconds_to_wait(duration, until)


def test_a_long_wait_leaves_the_worker_and_a_past_one_ends():
    executable = compile_node(read(task("w", "WAIT", {"duration": "2 hours"})).root)
    with pytest.raises(Suspended):
        Run(executable, AirflowHost(), save=lambda position: None).execute()
    assert run(task("w", "WAIT", {"until": "2001-01-01"})).output == {}
