"""What a kind of loop must say about itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.model.nodes import MAX_ITERATIONS

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.run import Run
    from airflow_ssis_provider.model.recordset import Recordset

_LABEL_WIDTH = 60


class Driver(ABC):
    """Decides whether there is another iteration, and sets its variables. All its progress is in the frame."""

    max_iterations: int | None = MAX_ITERATIONS
    names: tuple[str, ...] = ()  # the variables that tell one iteration from another
    summary = ""  # the loop's header, for people
    predictable = False  # whether its iterations follow from the variables alone
    replays = False  # whether an iteration can run again by itself, from its ``item``

    def __init__(self, ctx: CompileContext) -> None:
        self.ctx = ctx

    def complete(self) -> None:  # noqa: B027
        """Check what can only be checked once the loop's steps and handlers are compiled."""

    def start(self, run: Run, frame: Frame) -> None:  # noqa: B027
        """Run once, before the first test."""

    @abstractmethod
    def enter(self, run: Run, frame: Frame) -> bool:
        """Say whether iteration ``frame.index`` runs."""

    def bind(self, run: Run, frame: Frame) -> None:  # noqa: B027
        """Set the variables of iteration ``frame.index``, just before its body."""

    def leave(self, run: Run, frame: Frame) -> None:  # noqa: B027
        """Run after the body of iteration ``frame.index``."""

    def stop(self, run: Run, frame: Frame) -> None:  # noqa: B027
        """Run in place of ``leave`` when a step has ended the loop."""

    @abstractmethod
    def reason(self, run: Run, frame: Frame) -> str:
        """Say why ``enter`` has just refused."""

    def count(self, run: Run, frame: Frame, limit: int) -> int | None:
        """Estimate the number of iterations, or return None. It may change the variables: they are a copy."""
        return None

    def seek(self, run: Run, frame: Frame, index: int) -> None:
        """Move on to just before a later iteration, without running those between."""
        while frame.index < index:
            self.leave(run, frame)
            frame.index += 1

    def item(self, run: Run, frame: Frame) -> Any:
        """Return what ``replay`` needs to run the current iteration again."""
        raise NotImplementedError

    def replay(self, run: Run, frame: Frame, items: Recordset) -> None:
        """Run in place of ``start``, so that the loop has only the iterations with these items."""
        raise NotImplementedError

    def label(self, run: Run, frame: Frame) -> str:
        """Name the current iteration by its values, as ``id=3``."""
        if not self.names:
            return f"iteration={frame.index + 1}"
        return f"{self.names[0]}={brief(self.ctx.reader(self.names[0])(run.values), run.hide)}"

    def output(self, run: Run, frame: Frame, standard: dict[str, Any]) -> dict[str, Any]:
        """Give the loop's output its shape."""
        return standard


def brief(value: Any, hide: Callable[[str], str] = str) -> str:
    """:param hide: masks secrets, which it could not do once they are cut"""
    if type(value) is int:
        return str(value)
    if value is None:
        return "NULL"
    text = " ".join(hide(str(value)).split()).removesuffix(" 00:00:00")
    return text if len(text) <= _LABEL_WIDTH else f"…{text[1 - _LABEL_WIDTH :]}"


def span(first: str, last: str) -> str:
    """Name a run of iterations by the labels at its ends, as ``id=101..150``."""
    return first if first == last else f"{first}..{last.partition('=')[2]}"
