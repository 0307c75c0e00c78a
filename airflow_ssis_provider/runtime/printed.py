"""What steps print, as log lines. Airflow would read it on another channel, out of order with the folds."""

from __future__ import annotations

import sys
from typing import Any, Self

import structlog


class Printed:
    """Stands in for ``sys.stdout`` or ``sys.stderr``. Bytes and child processes still reach the real one."""

    def __init__(self, stream: str, level: int) -> None:
        self._real = getattr(sys, stream)
        # Bound now: a logger made later, as under dag.test(), would write to this object and deadlock on its lock.
        self._log = structlog.get_logger(f"task.{stream}").bind()
        self._level = level
        self._pieces: list[str] = []
        self._ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._pieces:
            self.write("\n")
        self._ended = True  # a step may have kept it

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def write(self, text: str) -> int:
        if self._ended:
            return int(self._real.write(text))
        *lines, rest = text.split("\n")
        for line in lines:
            pieces, self._pieces = self._pieces, []
            self._log.log(self._level, "%s", "".join([*pieces, line]).rstrip())
        if rest:
            self._pieces.append(rest)
        return len(text)
