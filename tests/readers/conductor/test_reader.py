import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_ssis_provider import readers
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.readers.package import UnreadableError
from tests.readers.conductor.workflows import call, echo, inline, jq, loop, read, run, switch, task, terminate, workflow
from tests.support import run_package

BODY = echo("e", 1)


def calling(name, ref="sub", **more):
    return task(ref, "SUB_WORKFLOW", subWorkflowParam={"name": name, **more})


def output_of(path):
    package = readers.read(path)
    assert not package.problems
    return package.output(run_package(package.root))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_and_names(tmp_path, encoding):
    definition = loop("false", echo("größe 1", "日本"), echo("größe.1", "${['größe 1'].output.result}"), ref="für")
    path = tmp_path / "Schleife.JSON"
    path.write_bytes(json.dumps(definition, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode(encoding))
    assert output_of(path)["1"] == {"größe 1": {"result": "日本"}, "größe.1": {"result": "日本"}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b'{"tasks": [{"name": "a', "cut short"),
        (b"<xml/>", "not JSON"),
        (b'{"name": "caf\xe9"}', "save it as UTF-8"),
        (b'{"tasks": NaN}', "NaN"),
        (b"[" * 150 + b"]" * 150, "nests deeper"),
        (b"[" * 100_000, "nests deeper"),
        (b'{"name": "a-node-package"}', "neither"),
        (b"[]", "neither"),
        (b"7", "neither"),
        (b'{"tasks": []}', "no tasks"),
        (b'{"tasks": [{"label": "build"}]}', "task 1: expected a Conductor task"),
        (b'{"taskReferenceName": "a", "loopOver": {}}', "task 'a': loopOver must be a list"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_files(tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UnreadableError, match=cause) as raised:
        readers.read(tmp_path / "bad.json")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (task("x"), "Worker task"),
        (task("x", "KAFKA_PUBLISH"), "KAFKA_PUBLISH task"),
        (task("x", "WAIT"), "WAIT for a signal"),
        (task("x", "HTTP", asyncComplete=True), "asyncComplete"),
        (task("x", "INLINE", {"evaluatorType": "python", "expression": "1"}), "evaluatorType"),
        (task("x", "SUB_WORKFLOW"), "Catalogue task"),
        (calling("elsewhere", "x"), "Missing sub-workflow"),
        (calling("${workflow.input.name}", "x"), "Dynamic sub-workflow"),
        (calling("flow", "x"), "Recursive sub-workflow"),
        (task("x", "FORK_JOIN_DYNAMIC", dynamicForkTasksParam="tasks"), "Dynamic tasks"),
        (inline("x", "1 +"), "Invalid task"),
        (jq("x", ".["), "Invalid task"),
        (task("x", "WAIT", {"duration": "soon"}), "Invalid task"),
        (terminate("DONE", ref="x"), "Invalid task"),
        (loop("${a} < 2", BODY, ref="x"), "Invalid task"),
        (loop("true", BODY, ref="x", inputs={"keepLastN": "${workflow.input.n}"}), "Invalid task"),
        (task("x", "DO_WHILE", loopOver=[BODY]), "Invalid task"),
    ],
)
def test_what_cannot_run_is_reported_until_it_has_an_override(bad, kind):
    definition = workflow(loop("false", bad))
    (problem,) = read(definition).problems
    assert (problem.place, problem.kind) == ("loop/x", kind)
    assert run(definition, {problem.override: lambda: {"done": 1}}).output["1"] == {"x": {"done": 1}}


@pytest.mark.parametrize(
    ("definition", "said"),
    [
        (workflow(BODY, BODY), "two tasks"),
        (workflow(BODY, schemaVersion=1), "version 2"),
        (workflow(BODY, inputSchema={"name": "s"}), "inputSchema"),
        (workflow(BODY, failureWorkflow="undo"), "after a failure"),
        (BODY | {"cacheConfig": {"ttlInSecond": 5}}, "cacheConfig"),
        (call("sub", workflow(BODY), retryCount=2), "retries"),
        (echo("e", "${workflow.input.all[?(@.a subsetof [1])]}"), "path cannot be read"),
    ],
)
def test_settings_are_never_ignored(definition, said):
    (problem,) = read(definition).problems
    assert said in problem.message


def test_a_misspelt_override_is_a_problem_and_a_misspelt_reference_a_warning():
    package = read(echo("e", "${ee.output}"), overrides={"f": print})
    assert [problem.kind for problem in package.problems] == ["Unknown override"]
    assert "always null" in package.warnings[0]


def test_sub_workflows_come_from_the_file_or_its_folder(tmp_path):
    files = {
        "main": [
            workflow(echo("e", "own"), name="own"),
            workflow(
                calling("own", "a"),
                calling("near", "b"),
                calling("near", "c", version=1),
                echo("e", "${a.output.result} ${b.output.result} ${c.output.result}"),
            ),
        ],
        "old": workflow(echo("e", "old"), name="near", version=1),
        "new": workflow(echo("e", "new"), name="near", version=2),
        "unrelated": 5,
    }
    for name, definition in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(definition))
    assert output_of(tmp_path / "main.json") == {"result": "own new old"}
    (tmp_path / "rival.json").write_text(json.dumps(workflow(BODY, name="near", version=2)))
    assert [problem.kind for problem in readers.read(tmp_path / "main.json").problems] == ["Ambiguous sub-workflow"]


def test_one_of_several_workflows_is_chosen_by_name():
    several = [workflow(BODY, name="a"), workflow(BODY, name="b")]
    assert read(several, package="b").root.label == "b"
    with pytest.raises(UnreadableError, match="choose one of a, b"):
        read(several)


def test_sub_workflows_cannot_multiply_without_bound():
    levels = [workflow(calling(f"w{n + 1}", "a"), calling(f"w{n + 1}", "b"), name=f"w{n}") for n in range(25)]
    with pytest.raises(UnreadableError, match="limit of 5,000 tasks"):
        read([*levels, workflow(BODY, name="w25")])


def test_numbers_and_flags_may_be_loosely_written():
    (step,) = read(task("n", "NOOP", optional="true", retryCount=2.0, startDelay="5", loopOver=None)).root.children
    assert (step.force_result, len(step.retry_delays), step.action.start_delay) == ("success", 2, 5)


def test_inputs_become_parameters():
    definition = workflow(echo("e", "${workflow.input.c.d}"), inputParameters=["a"], inputTemplate={"b": [1]})
    assert {name: found.default for name, found in read(definition).parameters.items()} == {
        "a": None,
        "b": [1],
        "c": None,
    }


def test_secrets_stay_out_of_the_source_the_params_and_the_notes(monkeypatch):
    inputs = {
        "uri": "https://me:hush1@host.invalid/path?page=1&api_key=hush2&sig=hush3",
        "headers": {"Authorization": "Basic hush4", "X-Api-Key": "hush5", "Token": "${workflow.secrets.token}"},
        "pairs": [{"name": "client_secret", "value": "hush6"}],
        "script": 'const password = \'hush7 too\'; send({"token": "hush8"})',
        "connection": "Server=db;Pwd=hush9;",
        "maxTokens": 512,
    }
    definition = workflow(
        task("w", inputs=inputs), echo("e", "${workflow.input.password}"), inputTemplate={"password": "hush0"}
    )
    package = read(definition)
    assert "hush" not in package.source() + repr(package.parameters) + repr(package.problems) + repr(package.root)
    assert all(kept in package.source() for kept in ("page=1", "${workflow.secrets.token}", "Server=db", "512"))
    monkeypatch.setenv("AIRFLOW_VAR_TOKEN", "from-airflow")
    assert run(definition, {"w": lambda: None}).output == {"result": "hush0"}


RICH = workflow(
    loop("false", switch("s", 1, {"1": [BODY]}), call("c", workflow(terminate("COMPLETED"))), items=[1]),
    task("f", "FORK_JOIN", forkTasks=[[task("w", "WAIT", {"duration": "1s"}, taskDefinition={"retryCount": 1})]]),
    task("d", "FORK_JOIN_DYNAMIC", {"forkTaskWorkflow": "x", "forkTaskType": "NOOP", "forkTaskInputs": []}),
    task("j", "JOIN", joinOn=["w"]),
    task("v", "SET_VARIABLE", {"a": "${workflow.input.a}"}),
    task("i", "INLINE", {"evaluatorType": "graaljs", "expression": "1"}),
    inputParameters=["a"],
    variables={"b": 1},
    outputParameters={"a": "${j.output}"},
)


def slots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from slots(item)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.data(),
    st.sampled_from([None, True, -1, 1.5, "", "${", "${a..[}", "SWITCH", "DO_WHILE", [], [[]], {}, {"a": {}}]),
)
def test_any_damage_gives_a_package_or_a_cause(data, junk):
    definition = json.loads(json.dumps(RICH))
    places = list(slots(definition))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = junk
    try:
        package = read(definition)
    except UnreadableError:
        return
    compile_node(package.root)
    assert json.loads(package.source())
