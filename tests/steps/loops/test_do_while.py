import pytest

from airflow_ssis_provider import DefinitionError
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.expressions.javascript import script
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from tests.support import package, run_package, step


def number(ssis):
    return ssis["System::Iteration"]


def output_of(work, **control):
    model = package(
        Loop(name="loop", control=DoWhileControl(**control), children=(step("work", work),)), variables={"seen": []}
    )
    loop = compile_node(model).children[0]
    run = Run(loop, AirflowHost())
    assert run.execute().status == "success", run.outcome.cause
    return loop.outputs(run, run.frames["loop"])[1]


def test_a_script_sees_inputs_the_counter_and_outputs():
    condition = "$.iteration == $.loop.iteration && $.work < $.limit"
    output = output_of(number, condition=condition, language="javascript", inputs={"limit": 3}, keep_last=2)
    assert output == {"2": {"work": 2}, "3": {"work": 3}, "iteration": 3}


def test_an_ssis_condition_keeps_outputs_only_on_request():
    assert "1" not in output_of(number, condition="FALSE")
    assert output_of(number, condition="FALSE", keep_last=1)["1"] == {"work": 1}


def test_a_kept_output_does_not_change_with_the_variable_that_it_was():
    def note(ssis):
        ssis["seen"].append(number(ssis))
        return ssis["seen"]

    output = output_of(note, condition="$.seen.length < 2", language="javascript")
    assert (output["1"], output["2"]) == ({"work": [1]}, {"work": [1, 2]})


def test_what_a_test_sends_to_the_engine_does_not_grow(monkeypatch):
    sizes, attempt = [], script.Script._attempt
    monkeypatch.setattr(
        script.Script, "_attempt", lambda s, root, *a: sizes.append(len(str(root))) or attempt(s, root, *a)
    )
    condition = "$.all[$.loop[$.loop.iteration].work] < 300"
    output = output_of(number, condition=condition, language="javascript", inputs={"all": list(range(10_000))})
    assert (output["iteration"], len(output)) == (300, 301)
    assert max(sizes) < 1_000


@pytest.mark.parametrize(("name", "condition"), [("work", "$.work > 0"), ("loop", "$.loop['iteration'] < 2")])
def test_a_name_that_could_mean_two_things_is_refused(name, condition):
    control = DoWhileControl(condition=condition, language="javascript", inputs={name: 1})
    with pytest.raises(DefinitionError, match="rename one"):
        run_package(package(Loop(name="loop", control=control, children=(step("work", lambda: 0),))))
