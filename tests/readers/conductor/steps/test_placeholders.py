import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.readers.conductor.steps.paths import walk
from airflow_ssis_provider.readers.conductor.steps.placeholders import compile_template, paths_in
from tests.readers.conductor.workflows import echo, read, run, stored, task, workflow

DATA = {
    "n": 2,
    "yes": True,
    "which": "rows",
    "rows": [{"id": 1, "tag": "a"}, {"id": 5, "tag": None}],
    "by": {"2": "two", "a.b": 3, "x-y": 4},
    "sizes": [1e7, 0.00025, 2.0],
    "trap": "${in.n} $${ {{ 7 * 7 }}",
}


def fill(value):
    return compile_template(value, lambda path: lambda data: path.finisher()(walk(data, path.keys)))({"in": DATA})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${in.n}", 2),
        ("${ in.rows[0] }", {"id": 1, "tag": "a"}),
        ("${$.in.rows.[-1].id}", 5),
        ("${in['by']['a.b']}", 3),
        ("${in.by.2}", "two"),
        ("${in.by.x-y}", 4),
        ("${in.nothing.deeper}", None),
        ("${in.rows[9]}", None),
        ("${in.n.__class__}", None),
        ("${}", ""),
        (" ${in.n}", " 2"),
        ("${in.n}${in.yes}${in.nothing}", "2truenull"),
        ("=${in.rows}", "=[{id=1, tag=a}, {id=5, tag=null}]"),
        ("=${in.sizes}", "=[1.0E7, 2.5E-4, 2.0]"),
        ("$${in.n} is ${in.n}", "${in.n} is 2"),
        ("${in.${in.which}[1].id}", 5),
        ("${in.by.${in.n}}", "two"),
        ("{ a: ${in.n} } ${", "{ a: 2 } ${"),
        ("${in.rows.length()}", 2),
        ("${in.rows[*].id}", [1, 5]),
        ("${in.rows[?(@.id > 2)].id}", [5]),
        ("${in..id}", [1, 5]),
        ("${in.rows[1:]}", [{"id": 5, "tag": None}]),
        ("${in.which[*]}", []),
        ("<${in.trap}>", "<${in.n} $${ {{ 7 * 7 }}>"),
    ],
)
def test_text(text, expected):
    assert fill(text) == expected


def test_values_are_filled_and_keys_are_not():
    constant = list(range(5))
    filled = fill({"${in.n}": ["${in.n}", {"deep": "${in.yes}"}], "same": constant})
    assert filled == {"${in.n}": [2, {"deep": True}], "same": constant}
    assert filled["same"] is constant


def test_only_the_start_of_a_computed_path_is_known():
    assert [path.keys for path in paths_in("${a.input.x${b.n}}")] == [("a", "input"), ("b", "n")]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(["${", "$", "{", "}", "in", ".", "rows", "[", "]", "0", "*", "'", "(", ")", "?"])))
def test_any_text_gives_a_value_or_an_expression_error(pieces):
    text = "".join(pieces)
    try:
        filled = fill(text)
    except ExpressionError:
        return
    assert "${" in text or filled == text


def test_deep_nesting_is_refused():
    (problem,) = read(echo("e", "${" * 5000 + "}" * 5000)).problems
    assert "nest more than" in problem.message


def test_the_workflow_and_its_tasks_are_the_roots():
    outputs = {
        "input": "${workflow.input}",
        "variables": "${workflow.variables}",
        "name": "${workflow.workflowType} ${workflow.version}",
        "task": "${first.input.value} ${first.status} ${first.iteration} ${first.taskType}",
        "early": "${first.output.result}",
        "stranger": "${nobody.output}",
    }
    never = task("pick", "SWITCH", expression="1", decisionCases={"2": [task("no", "SET_VARIABLE", {"unset": 1})]})
    definition = workflow(
        echo("first", "${set.status}"),
        task("set", "SET_VARIABLE", {"empty": None}),
        never,
        inputParameters=["given", "absent"],
        inputTemplate={"usual": 1},
        variables={"total": 0},
        outputParameters=outputs,
    )
    assert run(definition, given=[7]).output == {
        "input": {"given": [7], "usual": 1},
        "variables": {"total": 0, "empty": None},
        "name": "flow 1",
        "task": "null COMPLETED 0 INLINE",
        "early": None,
        "stranger": None,
    }


def test_the_environment_is_not_read(monkeypatch, airflow_db):
    monkeypatch.setenv("REGION", "from the environment")
    monkeypatch.setenv("AIRFLOW_VAR_STAGE", "test")
    assert run(echo("e", ["${REGION}", "${STAGE}", "${workflow.env.STAGE}"])).output["result"] == [None, "test", "test"]
    assert "add an Airflow Variable" in run(echo("e", "${workflow.env.REGION}")).error


@pytest.mark.parametrize("path", ["workflow.secrets.vault.word", "workflow.env.API_TOKEN"])
def test_a_secret_reaches_its_task_and_is_never_stored(monkeypatch, path):
    monkeypatch.setenv("AIRFLOW_VAR_VAULT", '{"word": "open-sesame"}')
    monkeypatch.setenv("AIRFLOW_VAR_API_TOKEN", "open-sesame")
    definition = task("use", inputs={"header": {"value": f"Bearer ${{{path}}}"}})

    def complain(ssis):
        raise ValueError(ssis["header"])

    used = run(definition, {"use": lambda ssis: ssis["header"] == {"value": "Bearer open-sesame"}})
    leaked = run(definition, {"use": lambda ssis: ssis["header"]})
    failed = run(definition, {"use": complain})
    assert used.output == {"result": True}
    assert "a secret would be stored" in leaked.error
    assert "Bearer ***" in failed.error
    assert not any("open-sesame" in stored(ended.run) for ended in (used, leaked, failed))
