"""Runs JavaScript on QuickJS, which has no files, network or environment. Only this module knows the wrapper."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.javascript.bindings import KeyPath, Projection, changes
from airflow_ssis_provider.expressions.javascript.runtime import RUNTIME
from airflow_ssis_provider.expressions.parser import MAX_LENGTH

TIME_LIMIT = 4.0  # seconds of processor time for one run
MEMORY_LIMIT = 256 * 2**20

_BODY_START, _BODY_END = "(function () {", "\n})()"
_LONG_NUMBER = re.compile(r"[ \[-]\d{16}")


@cache
def _engine() -> Any:
    try:
        import quickjs  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise ExpressionError("for JavaScript, install the provider with its extra 'javascript'") from None
    return quickjs


@cache
def _runtime() -> bytes:
    bytecode: bytes = _engine().Context().compile(RUNTIME)
    return bytecode


class Script:
    """
    JavaScript whose syntax has been checked. Each run has a new engine, so nothing carries over.

    :param function_body: the result is what the text returns, instead of its last statement's value
    """

    def __init__(self, text: str, *, function_body: bool = False) -> None:
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"the script has {len(text):,} characters; the limit is {MAX_LENGTH:,}", text, 0)
        self.text = text
        self._offset = len(_BODY_START) if function_body else 0
        self._source = f"{_BODY_START}{text}{_BODY_END}" if function_body else text
        # JSON.stringify asks every object for toJSON.
        self._words = frozenset(["toJSON", *re.findall(r"[\w$]+", text)])
        context = self._context(TIME_LIMIT)
        try:
            context.compile(self._source)
        except _engine().JSException as error:
            message, _, stack = str(error).partition("\n")
            raise self._error(message, stack) from None
        except ValueError:
            raise ExpressionError("the script has a NUL or another character that is not text", text) from None

    def run(self, bindings: Mapping[str, Any], writes: list[tuple[KeyPath, Any]] | None = None) -> Any:
        """
        Evaluate with ``$`` bound, and return a JSON value; ``undefined`` is None.

        :param bindings: never changed
        :param writes: receives the path and value of each assignment into ``$``
        """
        projection = Projection(bindings, self._words)
        deadline = time.process_time() + TIME_LIMIT
        try:
            while True:
                root = projection.build()
                report = self._attempt(root, projection, writes is not None, deadline - time.process_time())
                if "missing" not in report:
                    break
                projection.widen(*report["missing"])
        except RecursionError:
            raise ExpressionError("$ or the result is nested too deeply, or contains itself", self.text) from None
        if "error" in report:
            raise self._error(report["error"], report.get("stack", ""))
        if writes is not None:
            writes.extend(changes(root, report["after"]["$"]))
        if number := report.get("number"):
            return int(number) if len(number) < 1000 and number[-1].isdigit() else float(number)
        return report["value"]

    def _context(self, seconds: float) -> Any:
        context = _engine().Context()
        context.set_memory_limit(MEMORY_LIMIT)
        context.set_time_limit(max(seconds, 0.001))
        return context

    def _attempt(self, root: Any, projection: Projection, track: bool, seconds: float) -> Any:
        request = {
            "source": self._source,
            "root": root,
            "partial": projection.partial,
            "words": list(self._words),
            "track": track,
        }
        context, sent = self._context(seconds), json.dumps(request)
        try:
            return json.loads(context.eval_bytecode(_runtime())(sent, bool(_LONG_NUMBER.search(sent))))
        except (_engine().JSException, MemoryError) as error:
            return {"error": str(error).partition("\n")[0]}

    def _error(self, message: str, stack: str) -> ExpressionError:
        if message == "InternalError: interrupted":
            message = f"the script ran for more than {TIME_LIMIT:g} seconds"
        elif message in ("InternalError: out of memory", "null", ""):
            # With no memory left for an error object, the engine throws null.
            message = f"the script threw null, or needed more than {MEMORY_LIMIT / 2**20:g} MB of memory"
        elif "bigint" in message.lower():
            message += "; a whole number beyond 2^53 is a BigInt, so write 1n for 1, or round it with Number()"
        position = None
        if place := re.search(r"<input>:(\d+):(\d+)", stack):
            line_start = sum(len(line) + 1 for line in self._source.split("\n")[: int(place[1]) - 1])
            position = min(max(line_start + int(place[2]) - 1 - self._offset, 0), len(self.text))
        return ExpressionError(message[:1000], self.text, position)


@lru_cache(maxsize=256)
def compile_javascript(text: str, *, function_body: bool = False) -> Script:
    """Check a script's syntax now, to run it any number of times."""
    return Script(text, function_body=function_body)
