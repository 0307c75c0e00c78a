"""The File enumerator and the File System step against the standard library: ``python -m dev.bench.files``."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Loop, SequenceNode, Step
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.steps.enumerators.file import FileEnumerator
from airflow_ssis_provider.steps.file_system import FileSystem
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from airflow_ssis_provider.steps.paths import PathMap

LISTED, MOVED = 100_000, 5_000


def fill(folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:06}.csv").touch()
    return folder


def new_run(*children: Loop) -> Run:
    return Run(compile_node(SequenceNode(name="package", children=children, variables={"file": ""})), AirflowHost())


def enumerate_files(folder: Path) -> list[str]:
    run = new_run()
    return FileEnumerator(str(folder), "*.csv").prepare(run.root.ctx)(run)


def move_with_loop(source: str, target: str, paths: PathMap | None = None) -> None:
    move = FileSystem(operation="move_file", source=Expr("@file"), destination=target, paths=paths)
    control = ForeachControl(enumerator=FileEnumerator(source, paths=paths), mappings={0: "file"})
    new_run(Loop(name="files", control=control, children=(Step(name="move", action=move),))).execute()


def timed(work: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - began, result


def main() -> None:
    print("| Job | Standard library | Provider |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        large, one, two = fill(top / "large", LISTED), fill(top / "one", MOVED), fill(top / "two", 0)
        peer, expected = timed(lambda: sorted(map(str, large.glob("*.csv"))))
        ours, found = timed(enumerate_files, large)
        assert found == expected
        print(f"| List {LISTED:,} files in order | {peer:.2f} s | {ours:.2f} s |")
        peer, _ = timed(lambda: [shutil.move(file, two) for file in sorted(one.iterdir())])
        for title, args, filled in (
            ("", (str(two), str(one)), one),
            (", Windows paths", (r"C:\one", r"C:\two", PathMap({"C:": top})), two),
        ):
            ours, _ = timed(move_with_loop, *args)
            assert len(list(filled.iterdir())) == MOVED
            print(f"| Move {MOVED:,} files{title} | {peer:.2f} s | {ours:.2f} s |")


if __name__ == "__main__":
    main()
