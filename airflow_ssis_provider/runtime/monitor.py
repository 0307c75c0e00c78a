"""What a task offers to whatever records its loops."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.runtime.results import Result

Moved = dict[str, int]  # the rows on each path of a data flow
Steps = dict[str, list[Any]]  # by path: [status, seconds, runs, its log if it was a task of its own, Moved or None]


@dataclass(frozen=True)
class Share:
    """
    What a batch knows of its loop's plan.

    :param parts: for a parallel loop, the number of batches; each has a record of its own
    :param first: the number of iterations before this batch
    """

    stamp: str
    total: int | None
    parts: int = 0
    first: int | None = None


class Monitor(Observer):
    @property
    def total(self) -> int | None:
        """How many iterations the running outermost loop has, if that is known."""
        return None

    def following(self, run: Run) -> AbstractContextManager[None]:
        return nullcontext()

    def published(self, result: Result) -> None:
        """The task has stored its result."""
