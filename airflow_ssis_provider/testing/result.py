"""What a test gets back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class StepRecord(NamedTuple):
    """
    One step or task that has run. It equals a plain tuple of these four.

    :param iteration: that of the innermost loop, or a mapped task's instance, from 1; otherwise None
    """

    path: str
    iteration: int | None
    status: Literal["success", "failure", "completion", "skipped"]
    output: Any


@dataclass(frozen=True)
class Result:
    """
    :param ok: Airflow would mark the run as a success
    :param variables: the DAG's at the end, and those of a loop that ran alone
    :param steps: what has run, in the order in which it ended
    :param error: the text of the first task's failure, as its alert would have it
    :param outputs: the latest output of each loop, step and task, by path
    """

    ok: bool
    error: str | None
    variables: dict[str, Any]
    steps: list[StepRecord]
    outputs: dict[str, Any]
