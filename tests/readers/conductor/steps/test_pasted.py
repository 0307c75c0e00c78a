import pytest

from tests.readers.conductor.workflows import echo, inline, jq, run, task, workflow

V = "${workflow.input.v}"


@pytest.mark.parametrize(
    ("definition", "value", "result"),
    [
        (inline("t", f"{V} + 1"), 2, 3),
        (inline("t", f"{V} + 1"), "2", 3),
        (inline("t", f"{V}.length"), [1.5, 1e7, None], 3),
        (inline("t", f"({V}).a"), '{"a": "b"}', "b"),
        (inline("t", f"$.{V}", n=4), "n", 4),
        (inline("t", f"'{V}'"), 'a "b" $5 /c/ + 1', 'a "b" $5 /c/ + 1'),
        (inline("t", f'/\'/.test("{V}") && "{V}"'), "O'Brien", "O'Brien"),
        (inline("t", V), "1 + 1", 2),
        (jq("t", f'"<{V}>"'), "it's\nhere", "<it's\nhere>"),
        (jq("t", f".{V}", n=4), "n", 4),
    ],
)
def test_data_is_pasted_as_in_conductor(definition, value, result):
    assert run(definition, v=value).output["result"] == result


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        (inline("t", f"({V})"), "2024-01-05"),
        (inline("t", f"({V})"), "010"),
        (inline("t", f"{V}.length"), ["1, 2"]),
        (inline("t", f"$.{V}", n=4), "n-1"),
        (inline("t", f"'{V}'"), "a' + 'b"),
        (inline("t", f"'{V}'"), r"C:\new"),
        (inline("t", f"`{V}`"), "${1}"),
        (inline("t", f"/{V}/.test('abc')"), "a.c"),
        (inline("t", f"1 // {V}"), "\n2"),
        (task("t", "LAMBDA", {"scriptExpression": f"return '{V}'"}), "a' + 'b"),
        (jq("t", f'"{V}"'), 'a", "b'),
        (jq("t", f'"\\({V})"'), "1 + 1"),
        (task("t", "SUB_WORKFLOW", {"queryExpression": f"({V})"}, name="json-transform-jq"), "1 + 1"),
        (
            task("t", "FORK_JOIN_DYNAMIC", {"forkTaskType": "INLINE", "forkTaskInputs": [{"expression": f"({V})"}]}),
            "1 + 1",
        ),
    ],
)
def test_a_value_that_would_be_read_as_code_fails_the_task(definition, value):
    assert "would be read as code" in run(definition, v=value).error


def test_an_optional_task_fails_so_and_the_workflow_goes_on():
    definition = workflow(inline("t", f"({V})", optional=True), echo("after", "${t.status}"))
    assert run(definition, v="1 + 1").output == {"result": "COMPLETED_WITH_ERRORS"}
