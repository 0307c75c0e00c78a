"""What a loop needs of an enumerator that leaves out the items which earlier runs have done."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable
    from airflow_ssis_provider.engine.outcome import Outcome
    from airflow_ssis_provider.engine.position import Frame
    from airflow_ssis_provider.engine.run import Run


class Memory(Protocol):
    """It gathers what it learns in ``frame.remembered``, which commit markers keep as exact as the position."""

    def check(self, loop: LoopExecutable) -> None:
        """The loop has been compiled: refuse it if to leave out an item could lose that item's work."""

    def started(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        """The loop has taken the snapshot of its items."""

    def iteration_started(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        """The iteration has its variables, and its body is about to start or to go on."""

    def iteration_ended(self, run: Run, loop: LoopExecutable, frame: Frame, outcome: Outcome) -> None:
        """The loop is about to leave this iteration, whether or not it has succeeded."""

    def keep(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        """This process stops work on the loop, for whatever reason: store what later runs must know."""
