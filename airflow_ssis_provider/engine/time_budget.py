"""``stop_after`` must not leave an item that a watermark has passed, as no later run would meet it."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import SsisError

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable


def must_go_on(loop: LoopExecutable, run: Run, frame: Frame) -> bool:
    """It notes in ``state["followed"]`` the watermarks that are taken from the items, and so are safe to stop at."""
    values = run.values
    marks = {key: values.get(key) for key in values.persisted & values.written}
    if marks and "items" in frame.state and frame.index > frame.state.get("passed", -1):
        frame.state["followed"] = []
        for column in _columns(loop, run, frame):
            done = [value for value in column[: frame.index] if value is not None]
            for key in (key for key, mark in marks.items() if mark in done):
                frame.state["followed"].append(key)
                with suppress(TypeError):  # they have no order
                    frame.state["passed"] = max(frame.state.get("passed", -1), _last_passed(column, done, marks[key]))
    return bool(frame.index <= frame.state.get("passed", -1))


def _columns(loop: LoopExecutable, run: Run, frame: Frame) -> list[list[Any]]:
    """Give the value of each mapped variable for every item."""
    trial, place = run.trial(), Frame(state=frame.state)
    columns: dict[str, list[Any]] = {key: [] for key in loop.ctx.control_keys & loop.ctx.resets}
    for place.index in range(len(frame.state["items"])):
        with suppress(SsisError):  # its own iteration will report that
            loop.driver.bind(trial, place)
        for key, column in columns.items():
            column.append(trial.values.get(key))
    return list(columns.values())


def _last_passed(column: list[Any], done: list[Any], mark: Any) -> int:
    descends = min(done) == mark != max(done)
    known = ((index, value) for index, value in enumerate(column) if value is not None)
    return max(index for index, value in known if (value >= mark if descends else value <= mark))
