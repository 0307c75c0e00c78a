"""A saved position, and what it takes to know that it is still the right one."""

from __future__ import annotations

import hashlib
import logging
from dataclasses import dataclass
from typing import Any

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.position import Frame, Position
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import SequenceExecutable, walk
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.nodes import Loop, Status

log = logging.getLogger(__name__)


@Codec.register("Progress")
@dataclass
class Progress:
    """
    :param base: a digest of what the work started from
    :param stamp: the id of the try that saved it
    :param exact: it was saved as the task ended, so nothing has happened since
    :param done: all the task's work is in it
    :param handover: once done, a digest of what the next task starts from
    :param wake_at: when the task will next start, if it knows
    :param origin: in a DAG that persists a variable, what the work read when it began
    :param inherits: an earlier task had published a result for it
    :param ancestors: for a task that holds a loop, a digest of what each task before it had done
    """

    position: Position
    base: str
    stamp: str
    exact: bool = False
    done: bool = False
    handover: str = ""
    wake_at: float | None = None
    origin: dict[str, Any] | None = None
    inherits: bool = False
    ancestors: dict[str, str] | None = None

    def announce(self, run: Run) -> None:
        """Log where a run takes the work up, and what it may repeat."""
        log.info("Resuming %s", whereabouts(run))
        if run.under_way:
            log.warning("%s", run.under_way)
        elif self.exact:
            return
        elif not run.ledger or not all(each.ctx.marks for each in walk(run.root)):
            log.warning("The last try was killed, so the steps that it had run from there on run twice")
        elif not run.root.ctx.only_sends_sql:
            log.info("The last try was killed, so any quick Python steps that it had run from there on run twice")


def whereabouts(run: Run) -> str:
    """Name the node that a run has, and the iteration that each loop in it has got to."""
    places = []
    node: Executable | None = run.root
    frames = run.frames
    while isinstance(node, SequenceExecutable) and (frame := frames.get(node.name)):
        if isinstance(node, LoopExecutable):
            at = node.iteration(run, frame)
            inner = "" if node is run.root else f" of {at.loop!r}"
            places.append(f"iteration {at.number}{inner}" + (f" ({at.item})" if at.item else ""))
        waiting = (child for child in node.children if not _has_passed(frame, child.name))
        if (node := next(waiting, None)) and (frame.inside or frame.outcomes) and node.name not in frame.children:
            places.append(f"step {node.ctx.path!r}")
        frames = frame.children
    return run.root.ctx.title + (f" at {', '.join(places)}" if places else "")


def _has_passed(frame: Frame, name: str) -> bool:
    return name in frame.outcomes and frame.outcomes[name].status is not Status.FAILURE


def succeeded(position: Position) -> bool:
    return position.outcome is None or position.outcome.status is not Status.FAILURE


def fingerprint(executable: Executable) -> str:
    """Digest what a position depends on: the nodes, their variables and the loops' headers, but no step's code."""
    parts = []
    for node in executable.node.walk():
        header = node.control.header if isinstance(node, Loop) else []
        parallel = isinstance(node, Loop) and bool(node.parallel)
        parts.append((node.name, node.kind, sorted(node.variables), parallel, [p for p in header if not callable(p)]))
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()
