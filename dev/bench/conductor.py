"""Times DO_WHILE loops at two lengths, to show that the cost of an iteration does not grow with the loop."""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path
from typing import Any

from airflow_ssis_provider import readers
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Loop, Node, SequenceNode, Step
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.steps.function import Function
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl

_MORE = "$.loop.iteration < $.elements.length"
_INPUTS = {"elements": "${loop.input.elements}", "n": "${loop.output.iteration}"}
_BODIES: dict[str, dict[str, Any]] = {
    "jq picks an element": {"type": "JSON_JQ_TRANSFORM", "inputParameters": {"queryExpression": ".elements[.n - 1]"}},
    "INLINE picks an element": {"type": "INLINE", "inputParameters": {"expression": "$.elements[$.n - 1]"}},
}


def _imported(body: dict[str, Any], count: int) -> Node:
    task = body | {"taskReferenceName": "pick", "inputParameters": body["inputParameters"] | _INPUTS}
    loop = {"taskReferenceName": "loop", "type": "DO_WHILE", "loopCondition": _MORE, "loopOver": [task]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "loop.json")
        path.write_text(json.dumps(loop | {"inputParameters": {"elements": list(range(count))}}))
        return readers.read(path).root


def _python(count: int) -> Node:
    control = DoWhileControl(condition=_MORE, language="javascript", inputs={"elements": list(range(count))})
    pick = Step(name="pick", action=Function(lambda ssis: {"result": ssis["System::Iteration"] - 1}))
    return SequenceNode(name="package", children=(Loop(name="loop", control=control, children=(pick,)),))


def _microseconds(model: Node, count: int) -> float:
    loop = compile_node(model).children[0]
    run = Run(loop, AirflowHost())
    began = time.perf_counter()
    run.execute()
    seconds = time.perf_counter() - began
    output = loop.outputs(run, run.frames["loop"])[1]
    assert output["iteration"] == count and output[str(count)]["pick"]["result"] == count - 1
    return seconds / count * 1e6


def main(counts: tuple[int, ...] = (1_000, 10_000)) -> None:
    """Each loop has as many elements in its input as it has iterations, and keeps every output."""
    print(f"| µs per iteration | {' | '.join(f'{count:,}' for count in counts)} |\n| --- |{' ---: |' * len(counts)}")
    models = {name: [_imported(body, count) for count in counts] for name, body in _BODIES.items()}
    models["Python DoWhile, JavaScript condition"] = [_python(count) for count in counts]
    for name, built in models.items():
        print(f"| {name} | {' | '.join(f'{_microseconds(*pair):.0f}' for pair in zip(built, counts, strict=True))} |")


if __name__ == "__main__":
    main()
