import json

import pytest

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.outcome import BreakLoop
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.runtime.host import AirflowHost
from tests.readers.conductor.workflows import (
    call,
    echo,
    inline,
    jq,
    loop,
    read,
    restored,
    run,
    stored,
    switch,
    task,
    terminate,
    workflow,
)
from tests.support import run_package

NUMBER = "${loop.output.iteration}"
TICK = echo("tick", NUMBER)


def results(output, ref):
    return [outputs[ref]["result"] for key, outputs in output.items() if key.isdigit()]


def test_a_data_factory_loop_has_its_documented_output():
    inputs = {"data": {"all": "${loop.input.colours}", "n": NUMBER}, "queryExpression": ".data.all[.data.n - 1]"}
    pick = task("pick", "SUB_WORKFLOW", inputs, name="json-transform-jq")
    definition = loop("$.loop.iteration < $.colours.length", pick, inputs={"colours": ["red", "blue"]})
    assert json.dumps(run(definition).output) == json.dumps(
        {
            "1": {"pick": {"result": "red", "error": None, "resultList": ["red"]}},
            "2": {"pick": {"result": "blue", "error": None, "resultList": ["blue"]}},
            "iteration": 2,
        }
    )


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("false", 1),
        ("", 1),
        ("if ($.loop['iteration'] < $.limit) { true; } else { false; }", 3),
        ("3 - $.tick.result", 3),
        ("'true'", 1),
        ("({})", 1),
        ("$.workflow !== undefined || $.before !== undefined", 1),
        ("$.latest < 4", 4),
        ("$.loop[$.loop.iteration].tick.result + $.loop['1'].tick.result < 60", 59),
        ("Object.keys($.loop).length < 60", 59),
        ("$.loop.sum = {n: ($.loop.sum ? $.loop.sum.n : 0) + $.tick.result}; $.loop.sum.n < 10", 4),
    ],
)
def test_conditions(condition, count):
    inputs = {"limit": "3", "latest": "${tick.output.result}"}
    assert run(workflow(echo("before", 1), loop(condition, TICK, inputs=inputs))).output["iteration"] == count


def test_an_error_in_the_condition_fails_the_loop_unless_it_is_optional():
    assert "loopCondition: TypeError" in run(loop("$.no.such", TICK)).error
    after = echo("after", "${loop.status} ${loop.output.1.tick.result}")
    assert run(workflow(loop("$.no.such", TICK, optional=True), after)).output == {"result": "COMPLETED_WITH_ERRORS 1"}


def test_the_input_is_frozen_for_tasks_and_fresh_for_the_condition():
    body = [inline("next", "$.n + 1", n="${workflow.variables.n}"), echo("frozen", "${loop.input.n}")]
    body.append(task("keep", "SET_VARIABLE", {"n": "${next.output.result}"}))
    output = run(workflow(loop("$.n < 3", *body, inputs={"n": "${workflow.variables.n}"}), variables={"n": 0})).output
    assert (results(output, "next"), results(output, "frozen")) == ([1, 2, 3], [0, 0, 0])


def test_a_task_reads_earlier_iterations():
    body = [echo("previous", "${tick.output.result}"), echo("first", "${loop.output.1.tick.result}")]
    output = run(loop("$.loop.iteration < 3", *body, echo("all", "${loop.output}"), TICK)).output
    assert (results(output, "previous"), results(output, "first")) == ([None, 1, 2], [None, 1, 1])
    assert [sorted(seen) for seen in results(output, "all")] == [
        ["iteration"],
        ["1", "iteration"],
        ["1", "2", "iteration"],
    ]


def test_each_instance_has_its_own_id():
    output = run(loop("$.loop.iteration < 2", echo("own", "${CPEWF_TASK_ID}"), echo("seen", "${own.taskId}"))).output
    assert results(output, "own") == results(output, "seen")
    assert len(set(results(output, "own"))) == 2


def test_an_override_may_end_the_loop():
    def leave():
        raise BreakLoop

    definition = workflow(loop("true", TICK, task("w")), echo("after", "${loop.output}"))
    assert run(definition, {"w": leave}).output["result"] == {"1": {"tick": {"result": 1}, "w": {}}, "iteration": 1}


def test_keep_last_n():
    output = run(loop("$.loop.iteration < 5", TICK, inputs={"keepLastN": 2})).output
    assert output == {"4": {"tick": {"result": 4}}, "5": {"tick": {"result": 5}}, "iteration": 5}


@pytest.mark.parametrize(
    ("items", "condition", "seen"),
    [
        (["a", "b"], "", ["0a", "1b"]),
        ([], "true", []),
        (None, "", []),
        ("one", "", ["0one"]),
        ([5, 15, 7], "$.loopItem < 10", ["05", "115"]),
        ([5, 6], "$.loopIndex < 9", ["05", "16"]),
    ],
)
@pytest.mark.parametrize(
    "fields", [{"items": "${workflow.input.all}"}, {"inputs": {"_items": "${workflow.input.all}"}}]
)
def test_list_mode(items, condition, seen, fields):
    body = echo("e", "${loop.output.loopIndex}${loop.output.loopItem}")
    output = run(loop(condition, body, **fields), all=items).output
    assert (results(output, "e"), output["iteration"]) == (seen, len(seen))


def test_the_list_is_read_again_for_each_iteration():
    grow = jq("grow", "if .n < 3 then .all + [.n] else .all end", all="${workflow.variables.all}", n=NUMBER)
    body = [echo("e", "${loop.output.loopItem}"), grow, task("s", "SET_VARIABLE", {"all": "${grow.output.result}"})]
    output = run(workflow(loop("", *body, items="${workflow.variables.all}"), variables={"all": [0]})).output
    assert results(output, "e") == [0, 1, 2]


def test_the_orkes_dialect():
    listed = task("loop", "DO_WHILE", {"items": [4, 5]}, loopOver=[echo("e", "${loop.output.item}")])
    assert results(run(listed).output, "e") == [4, 5]
    inputs = {"more": "${e.output.result}"}
    named = loop("more", inline("e", "$.n < 3", n=NUMBER), inputs=inputs, evaluatorType="value-param")
    assert run(named).output["iteration"] == 3


def test_an_input_called_items_is_only_an_input_beside_a_condition():
    assert run(loop("$.loop.iteration <= $.items.length", TICK, inputs={"items": [1]})).output["iteration"] == 2


def test_branches_appear_flat_and_a_skipped_task_keeps_its_output_for_the_condition():
    branch = switch("pick", NUMBER, {"1": [echo("once", 3)], "2": []}, [echo("other", 0)])
    output = run(loop("$.loop.iteration < $.once.result", branch)).output
    assert [list(output[key]) for key in "123"] == [["pick", "once"], ["pick"], ["pick", "other"]]


def test_an_optional_task_fails_and_the_loop_goes_on():
    risky = inline("risky", "if ($.n == 1) throw new Error('no'); $.n", optional=True, n=NUMBER)
    output = run(loop("$.loop.iteration < 2", risky, echo("status", "${risky.status}"))).output
    assert results(output, "status") == ["COMPLETED_WITH_ERRORS", "COMPLETED"]
    assert output["1"]["risky"] == {"error": "Error: no"}


def test_terminate_ends_the_workflow_from_inside_loops():
    inner = loop("true", switch("at", "${in.output.iteration}", {"2": [terminate("COMPLETED", [1])]}), ref="in")
    calls = []
    definition = workflow(loop("true", inner, task("late")), task("later"), outputParameters={"unused": 1})
    assert run(definition, {"SIMPLE": lambda: calls.append(1)}).output == {"output": [1]}
    assert not calls


def test_nested_loops_and_sub_workflows_start_afresh():
    inner = loop("$.in.iteration < $.n", echo("e", "${in.output.iteration}"), ref="in", inputs={"n": NUMBER})
    child = workflow(echo("seen", "${workflow.variables.mark}"), task("s", "SET_VARIABLE", {"mark": 1}))
    child["outputParameters"] = {"result": "${seen.output.result}"}
    output = run(loop("$.loop.iteration < 2", inner, call("sub", child))).output
    assert [results(output[key]["in"], "e") for key in "12"] == [[1], [1, 2]]
    assert results(output, "sub") == [None, None]


def test_a_dynamic_fork_runs_one_task_for_each_input():
    fork = task("fork", "FORK_JOIN_DYNAMIC", {"forkTaskName": "double", "forkTaskInputs": [{"n": 4}, 5]})
    output = run(workflow(fork, task("join", "JOIN")), {"double": lambda ssis: ssis["inputs"]}).output
    assert output == {"_double_0": {"n": 4, "__index": 0}, "_double_1": {"input": 5, "__index": 1}}
    fork["inputParameters"] = {"forkTaskType": "INLINE", "forkTaskInputs": [{"expression": "$.__index + 7"}]}
    assert run(workflow(fork, task("join", "JOIN"))).output == {"_INLINE_0": {"result": 7}}


def test_a_forked_script_has_its_own_evaluator():
    def fork(**inputs):
        return run(task("fork", "FORK_JOIN_DYNAMIC", {"forkTaskType": "INLINE", "forkTaskInputs": [inputs]}))

    assert fork(evaluatorType="value-param", expression="1", **{"1": "one"}).output == {"_INLINE_0": {"result": "one"}}
    assert "not 'python'" in fork(evaluatorType="python", expression="7 // 2").error


def test_a_sub_workflow_may_have_a_loop_with_the_same_reference():
    inner = loop("$.loop.iteration < 3", TICK)
    output = run(loop("$.loop.iteration < 2", call("sub", workflow(inner, outputParameters={"all": "${loop.output}"}))))
    assert results(output.output["2"]["sub"]["all"], "tick") == [1, 2, 3]


BUSY = loop(
    "$.loop.seen = ($.loop.seen || 0) + 1; $.total < 99",
    echo("previous", ["${add.output.result}", "${loop.input.total}", "${loop.output.1.add.result}"]),
    task("work", inputs={"item": "${loop.output.loopItem}"}),
    inline("add", "$.total + $.item.$", total="${workflow.variables.total}", item="${work.output}"),
    switch("odd", NUMBER, {"1": [echo("branch", 1)]}),
    task("keep", "SET_VARIABLE", {"total": "${add.output.result}"}),
    inputs={"total": "${workflow.variables.total}", "_items": [{"$": n} for n in (3, 4, 5, 6)]},
)


def test_a_loop_gives_the_same_output_when_each_iteration_has_its_own_process():
    definition, overrides = workflow(BUSY, variables={"total": 0}), {"work": lambda ssis: ssis["item"]}
    position, outcome, pause_at = None, None, 0
    while outcome is None:
        executable = compile_node(read(definition, overrides=overrides).root).children[0]
        batch, pause_at = Run(executable, AirflowHost(), position), pause_at + 1
        outcome = batch.execute(pause_at=pause_at)
        position = restored(stored(batch))
    output = executable.outputs(batch, position.frames["loop"])[1]
    assert output == run(definition, overrides).output
    assert (pause_at, results(output, "add"), output["seen"]) == (4, [3, 7, 12, 18], 4)


def test_a_failed_loop_goes_on_at_the_task_that_failed():
    calls = []

    def work(ssis):
        calls.append(ssis["item"]["$"])
        if calls == [3, 4, 5]:
            raise OSError("not now")
        return ssis["item"]

    failed = run(workflow(BUSY, variables={"total": 0}), {"work": work})
    assert "iteration 3" in failed.error
    again = run_package(failed.package.root, restored(stored(failed.run)))
    assert (calls, results(failed.package.output(again), "add")) == ([3, 4, 5, 5, 6], [3, 7, 12, 18])
