"""
DoWhile loops that an earlier release left failed in their third iteration.

Never regenerate ``stored_do_while.json``: a run that is under way during an upgrade needs those positions to open.
"""

import json
from pathlib import Path

import pytest

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Loop, Status
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.runtime.progress import fingerprint
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from tests.readers.conductor.workflows import loop, read, restored, task
from tests.support import package, step

COUNTING = "$.loop.seen = ($.loop.seen || 0) + 1; $.work.n < $.limit"


def in_python(work, **control):
    body = step("work", lambda ssis: work(ssis["System::Iteration"]))
    return package(Loop(name="loop", control=DoWhileControl(inputs={"limit": 4}, **control), children=(body,)))


def in_conductor(work):
    body = task("work", inputs={"n": "${loop.output.loopItem}"})
    definition = loop(COUNTING, body, inputs={"limit": 4, "_items": [1, 2, 3, 4, 5]})
    return read(definition, overrides={"work": lambda ssis: work(ssis["n"])}).root


MODELS = {
    "ssis": lambda work: in_python(work, condition="@[System::Iteration] < @[Input::limit]", keep_last=4),
    "javascript": lambda work: in_python(work, condition=COUNTING, language="javascript"),
    "conductor": in_conductor,
}


@pytest.mark.parametrize(
    ("kind", "extra"),
    [("ssis", {"iterations": 4}), ("javascript", {"seen": 4}), ("conductor", {"seen": 4, "loopItem": 4})],
)
def test_a_stored_position_resumes(kind, extra):
    stored, ran = json.loads(Path(__file__).with_name("stored_do_while.json").read_text())[kind], []
    executable = compile_node(MODELS[kind](lambda n: ran.append(n) or {"n": n})).children[0]
    assert fingerprint(executable) == stored["fingerprint"]
    run = Run(executable, AirflowHost(), restored(json.dumps(stored["position"])))
    assert run.execute().status is Status.SUCCESS
    assert ran == [3, 4]
    expected = {str(n): {"work": {"n": n}} for n in (1, 2, 3, 4)} | {"iteration": 4} | extra
    assert executable.outputs(run, run.frames["loop"])[1].items() >= expected.items()
