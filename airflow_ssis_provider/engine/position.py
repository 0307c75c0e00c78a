"""Where a run has got to, as data that can be stored and taken up again."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine.outcome import Failure, Iteration, Outcome
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.recordset import Recordset

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.earlier_failures import EarlierFailures


@Codec.register("Frame")
@dataclass(slots=True)
class Frame:
    """
    The progress of one container. The fields from ``index`` on concern loops alone.

    :param outcomes: the children that have ended in this pass
    :param children: the child containers that have started and not succeeded
    :param admitted: the children whose constraints have held, which a later process must not test again
    :param index: the number of finished iterations
    :param inside: iteration ``index`` has passed its test
    :param errors: the errors of the finished iterations
    :param stopped: why the loop ended
    :param state: whatever the loop's driver keeps, such as the snapshot of its items
    :param failed_items: what the driver needs to run the iterations with ``failures`` again
    :param earlier: the items that have failed in earlier runs
    :param set_aside: with ``keep_going``, a ``Pass`` for each time that an iteration has failed
    :param remembered: what the loop has to tell later runs about its items
    """

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    children: dict[str, Frame] = field(default_factory=dict)
    admitted: set[str] = field(default_factory=set)
    started: float = field(default_factory=time.time)
    index: int = 0
    inside: bool = False
    errors: int = 0
    stopped: str = ""
    state: dict[str, Any] = field(default_factory=dict)
    collected: Recordset = field(default_factory=Recordset)
    failures: Recordset = field(default_factory=Recordset)
    failed_items: Recordset = field(default_factory=Recordset)
    earlier: EarlierFailures | None = None
    set_aside: Recordset = field(default_factory=Recordset)
    remembered: Recordset = field(default_factory=Recordset)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of a loop's items, if they have any."""
        return tuple(self.state["items"].columns) if isinstance(self.state.get("items"), Recordset) else ()

    @property
    def recordsets(self) -> tuple[Recordset, ...]:
        return self.collected, self.failures, self.failed_items, self.set_aside, self.remembered

    def end_pass(self) -> None:
        self.outcomes.clear()
        self.children.clear()
        self.admitted.clear()


@Codec.register("Position")
@dataclass
class Position:
    """
    Everything that a later process needs to go on.

    :param frames: the frame of the node that was run, under its name
    :param written: the keys of the values that this work wrote
    :param conflicts: the variables that have no single value, and why
    :param outputs: what steps returned in the current iterations
    :param notes: the retries made and the waits under way
    :param outcome: how the node ended, once it has
    :param commits: how many commit markers have recorded a position, which tells the later of two
    :param horizon: only format 1 uses it
    :param skips: the iterations that someone has asked to leave out, by ``place()``, with the failure of each
    :param stamp: names the save that commit markers build on
    :param under_way: the step that was about to start, if no marker can say whether it has taken effect
    """

    frames: dict[str, Frame] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    conflicts: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    outcome: Outcome | None = None
    commits: int = 0
    horizon: int = 0
    skips: dict[str, Failure] = field(default_factory=dict)
    stamp: str = ""
    under_way: Failure | None = None


def as_data(item: Any, columns: Sequence[str]) -> Any:
    """Give a row its columns' names, unless they would hide one another."""
    return dict(zip(columns, item, strict=True)) if columns and len(set(columns)) == len(columns) else item


def item_digest(item: Any) -> str:
    return hashlib.blake2b(repr(_text_of(item)).encode(), digest_size=8).hexdigest()


def _text_of(item: Any) -> Any:
    """The same, whether or not the item has been stored on the way."""
    if isinstance(item, dict):
        return sorted((str(key), _text_of(value)) for key, value in item.items())
    if isinstance(item, set | frozenset):
        return sorted(map(str, item))
    if isinstance(item, datetime) and item.tzinfo:
        return f"{item - datetime.min.replace(tzinfo=UTC)}"
    return list(map(_text_of, item)) if isinstance(item, list | tuple) else str(item)


def place(iterations: Sequence[Iteration]) -> str:
    """Name one iteration of the innermost of some loops, as ``days.hours.3.17``."""
    return ".".join([iterations[-1].loop, *(str(iteration.number) for iteration in iterations)])
