"""JSON_JQ_TRANSFORM."""

from __future__ import annotations

import json
import operator
import os
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.readers.conductor.steps.task import Perform, TaskFailed
from airflow_ssis_provider.readers.conductor.steps.workflow import Json

SECONDS = 10.0
MEMORY = 2**30
_LARGE = 200  # members; a value with so many is sent once, and not with each iteration


@dataclass(frozen=True)
class JqTask:
    """
    Runs ``queryExpression`` on the task's inputs.

    :param always_error: the output has ``error`` after a success too, as in Product-Live's Data Factory
    """

    always_error: bool = False

    def prepare(self, ctx: CompileContext) -> Perform:
        def perform(run: Run, inputs: Json) -> Json:
            query = inputs.get("queryExpression")
            try:
                if not isinstance(query, str) or not query.strip():
                    raise ExpressionError("the input 'queryExpression' must hold a jq program")
                results = run.interrupts.call(_jq().ask, ctx.path, query, inputs)
            except ExpressionError as error:
                raise TaskFailed(str(error), {"error": error.message}) from None
            no_error = {"error": None} if self.always_error else {}
            return {"result": results[0] if results else None, **no_error, "resultList": results}

        return perform


def check_query(query: str) -> None:
    """Raise ExpressionError if jq cannot compile a program. Nothing is run."""
    _jq().ask("", query, None)


def _jq() -> _Jq:
    return _jq_of(os.getpid(), threading.get_ident())


@cache
def _jq_of(process: int, thread: int) -> _Jq:
    return _Jq()


class _Jq:
    """The process in which jq runs. It starts on first use, and again after it has been stopped."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._programs: dict[str, tuple[str, list[Any]]] = {}

    def ask(self, slot: str, query: str, inputs: Json | None) -> list[Any]:
        large: dict[tuple[str, ...], Any] = {}
        data = "" if inputs is None else json.dumps(_without_large(inputs, (), large), default=str)
        restore = "".join(f"setpath({json.dumps(path)}; $_large[{n}]) | " for n, path in enumerate(large))
        # Parentheses rule out imports, which read files; text keeps the digits of integers that no double can hold.
        program, held = f"[{restore}({query}\n)] | tojson", list(large.values())
        before = self._programs.pop(slot, None)
        same = before and before[0] == program and all(map(operator.is_, before[1], held))
        fresh = "" if same else json.dumps([program, {"_large": held}], default=str)
        answer = self._exchange(f"{json.dumps(slot)}\n{fresh}\n{data}\n")
        if not isinstance(answer, list):
            raise ExpressionError(
                f"jq: {str(answer).removeprefix('jq: error: ').partition(' at <top-level>')[0]}", query
            )
        self._programs[slot] = (program, held)
        return answer

    def _exchange(self, request: str) -> Any:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        line = b""
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(request.encode())
                process.stdin.flush()
                line = process.stdout.readline()
        finally:
            if not line.endswith(b"\n"):
                self._process = None
                self._programs.clear()
                self._stop()
        if self._process:
            return json.loads(line)
        if process.returncode == -signal.SIGPROF:
            return f"the program has run for longer than the limit of {SECONDS:g} s"
        return f"the program has been stopped; it may need more than the limit of {MEMORY >> 20} MB"

    def _start(self) -> subprocess.Popen[bytes]:
        spec = find_spec("jq")
        if spec is None or spec.origin is None:
            raise ExpressionError("jq is not installed; install the provider with its extra 'conductor'")
        arguments = [Path(__file__).with_name("jq_worker.py"), Path(spec.origin).parent, SECONDS, MEMORY]
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", "utf8", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
        )
        self._stop = weakref.finalize(self, _end, process, os.getpid())
        return process


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(BrokenPipeError), process:
            process.kill()


def _without_large(value: Any, path: tuple[str, ...], large: dict[tuple[str, ...], Any]) -> Any:
    if path and isinstance(value, list | dict) and len(value) >= _LARGE:
        large[path] = value
        return None
    if isinstance(value, dict):
        return {key: _without_large(item, (*path, key), large) for key, item in value.items()}
    return value
