"""What a Script Task costs to start and to repeat, and a Script Component beside pandas' ``apply``."""

from __future__ import annotations

import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow_ssis_provider.dataflow import Aggregate, Column, DataFlow, FlatFileSource, RecordsetDestination
from airflow_ssis_provider.dataflow.components.script_component import ScriptComponent, ScriptOutput
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.expressions.types import I4, I8
from airflow_ssis_provider.model.nodes import Loop, Node, SequenceNode, Status, Step
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.scripts import sdk
from airflow_ssis_provider.steps.scripts.script import Script
from airflow_ssis_provider.steps.scripts.source import Source
from airflow_ssis_provider.steps.scripts.task import ScriptTask
from dev.bench import report

_TASK = """public class ScriptMain : Microsoft.SqlServer.Dts.Tasks.ScriptTask.VSTARTScriptObjectModelBase {
    public void Main() {
        Dts.Variables["total"].Value = (int)Dts.Variables["total"].Value + (int)Dts.Variables["i"].Value;
    }
}"""
# The buffer's class and the loop are as the designer writes them.
_COMPONENT = """using Microsoft.SqlServer.Dts.Pipeline;
public class Input0Buffer : ScriptBuffer {
    public Input0Buffer(PipelineBuffer rows, int[] columns, OutputNameMap map) : base(rows, columns, map) { }
    public int qty { get { return Buffer.GetInt32(BufferColumnIndexes[0]); } }
    public int price { get { return Buffer.GetInt32(BufferColumnIndexes[1]); } }
    public long total { set { this[2] = value; } }
    new public bool NextRow() { return base.NextRow(); }
}
public class ScriptMain : ScriptComponent {
    public override void ProcessInput(int id, string name, PipelineBuffer rows, OutputNameMap map) {
        var Row = new Input0Buffer(rows, GetColumnIndexes(id), map);
        while (Row.NextRow()) Row.total = Row.qty * Row.price;
    }
}"""


def _total(node: Node, initial: object = 0) -> Any:
    run = Run(compile_node(SequenceNode(name="package", children=(node,), variables={"total": initial})), AirflowHost())
    outcome = run.execute()
    assert outcome and outcome.status is Status.SUCCESS, outcome
    return run.values["User::total"]


def _seconds(work: Callable[[], object], expected: object, rounds: int = 3) -> float:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        assert work() == expected
        times.append(time.perf_counter() - began)
    return min(times)


def _looped(count: int, rounds: int = 3) -> float:
    script = Script(source=Source((("ScriptMain.cs", _TASK),)), read_only=["i"], read_write=["total"])
    control = ForLoopControl(condition=f"@i < {count}", assign="@i = @i + 1")
    loop = Loop(
        name="loop", control=control, variables={"i": 0}, children=(Step(name="add", action=ScriptTask(script)),)
    )
    return _seconds(lambda: _total(loop), sum(range(count)), rounds)


def _flow(path: Path) -> Step:
    script = ScriptComponent(
        script=Script(source=Source((("main.cs", _COMPONENT),), entry="")),
        input="FlatFileSource",
        input_name="Input 0",
        reads={"qty": I4, "price": I4},
        outputs=[ScriptOutput("output", "Output 0", 1, {"total": I8}, synchronous=True)],
    )
    source = FlatFileSource(path=str(path), columns={"qty": "DT_I4", "price": "DT_I4"})
    summed = Aggregate(columns={"sum": Column(function="sum", source="total")})
    return Step(
        name="flow", action=DataFlow(components=[source, script, summed, RecordsetDestination(variable="total")])
    )


def _component(folder: Path, rows: int) -> None:
    import pandas as pd

    pairs = [(n % 9 + 1, n % 997) for n in range(rows)]
    (path := folder / "sales.csv").write_text("qty,price\n" + "".join(f"{qty},{price}\n" for qty, price in pairs))
    expected = sum(qty * price for qty, price in pairs)
    ours = _seconds(lambda: _total(_flow(path), None)[0][0], expected)
    theirs = _seconds(lambda: pd.read_csv(path).apply(lambda row: row["qty"] * row["price"], axis=1).sum(), expected)
    rate, ratio = rows / ours, theirs / ours
    title = f"A one-line Script Component, {rows:,} rows"
    report.row(title, f"{round(rate, -4):,.0f} rows a second", f"500,000, {report.verdict(rate >= 500_000)}")
    report.row("The same, against pandas' `apply`", f"{ratio:.1f}x", f"2x, {report.verdict(ratio >= 2)}")


def main(iterations: int = 10_000, rows: int = 1_000_000) -> None:
    report.header("Scripts", "Work", "Result", "Target")
    if not sdk.find_sdk():
        report.row("Left out", sdk.HOW_TO_GET, "")
        return
    logging.getLogger("airflow_ssis_provider").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SSIS_SCRIPT_CACHE"] = folder
        report.row("Building the host, once", f"{_seconds(lambda: bool(sdk.built()), True, 1):.1f} s", "")
        report.row("A script that is not in the cache", f"{_looped(1, 1):.1f} s", "")
        start = _looped(1)
        report.row("A cached script, with its host's start", f"{start:.2f} s", f"0.5 s, {report.verdict(start < 0.5)}")
        each = (_looped(iterations + 1) - start) / iterations * 1000
        report.row(f"Each of {iterations:,} further iterations", f"{each:.2f} ms", f"1 ms, {report.verdict(each < 1)}")
        _component(Path(folder), rows)


if __name__ == "__main__":
    main()
