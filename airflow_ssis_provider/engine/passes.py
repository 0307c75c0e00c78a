"""An unfinished iteration, taken out of its loop so that it can go on after others have run."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine.copies import is_small
from airflow_ssis_provider.engine.notes import WORKED, moved, take_within
from airflow_ssis_provider.engine.outcome import Failure, Outcome
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.values import Undo, Values
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.nodes import Status

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable

_OF_THE_ITERATION = ("counter", "window", "file")  # in a loop's state


@Codec.register("Pass")
@dataclass
class Pass:
    """
    :param frame: the loop's, with only what concerns this iteration
    :param values: the variables that the body sets, as its next step would have found them
    :param cause: why it has not ended
    :param inherited: for one that goes on in another run, what its steps have seen of their own run
    """

    frame: Frame
    values: Undo = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    cause: Failure | None = None
    inherited: Undo = field(default_factory=dict)

    @property
    def has_begun(self) -> bool:
        """Whether to start it again would repeat anything."""
        return bool(self.notes) or _has_outcomes(self.frame)


def take(loop: LoopExecutable, run: Run, frame: Frame) -> Pass:
    """Call it once the failed steps have been reopened."""
    ctx, values, uses = loop.ctx, run.values, loop.uses
    uses.learn(frame)
    state = {name: frame.state[name] for name in _OF_THE_ITERATION if name in frame.state}
    own = Frame(dict(frame.outcomes), dict(frame.children), set(frame.admitted), index=frame.index, state=state)
    carried = uses.carried()
    # A copy of a growing list for each failure would take quadratic space.
    needed = carried if is_untried(frame) else {key for each in uses.to_run(frame) for key in each.inputs}
    keys = {key for key in uses.settable() if key not in carried or key in needed or is_small(values.get(key))}
    keys.update(key for key in values if key.startswith(f"{ctx.path}."))
    notes = take_within(run.notes, ctx)
    run.notes.update(shared := {WORKED.key(path): worked for path, worked in WORKED.of_all(notes).items()})
    notes = {key: note for key, note in notes.items() if key not in shared}
    frame.end_pass()
    return Pass(own, copies(values, keys), take_within(run.outputs, ctx), notes)


def put_back(loop: LoopExecutable, run: Run, frame: Frame, taken: Pass, keys: Iterable[str]) -> None:
    """:param keys: those of its variables to restore"""
    own, names = taken.frame, {child.name for child in loop.children}
    frame.outcomes = {name: outcome for name, outcome in own.outcomes.items() if name in names}
    frame.children = {name: child for name, child in own.children.items() if name in names}
    frame.admitted = own.admitted & names
    _restart_clocks(frame.children.values())
    take_within(run.outputs, loop.ctx)
    run.outputs.update(taken.outputs)
    indexes = [each.index for _, each in run.loops]
    run.notes.update({key: moved(note, indexes) for key, note in taken.notes.items()})
    run.values.restore({key: copy.deepcopy(taken.values[key]) for key in keys})


def reopened(loop: LoopExecutable, run: Run, frame: Frame) -> tuple[Run, Frame]:
    """Give copies of a run and of a loop's frame in which the failed steps have been reopened."""
    trial, twin = run.trial(), copy.copy(frame)
    trial.notes, trial.outputs, twin.state = dict(run.notes), dict(run.outputs), dict(frame.state)
    twin.outcomes, twin.children, twin.admitted = copy.deepcopy((frame.outcomes, frame.children, frame.admitted))
    loop.reopen_body(trial, {loop.name: twin}, Outcome(Status.FAILURE))
    return trial, twin


def is_untried(frame: Frame) -> bool:
    """Whether no iteration may have come to its end yet."""
    return frame.index <= len(frame.set_aside)


def copies(values: Values, keys: Iterable[str]) -> Undo:
    """Do as ``Values.copies`` does, but so that a value compares the same whether or not it has been read yet."""
    found = values.copies(keys)
    unread = (
        key for key, value in found.items() if not value and key in values.declared and key not in values.conflicts
    )
    return found | {key: [copy.deepcopy(values.declared[key].initial)] for key in unread}


def _has_outcomes(frame: Frame) -> bool:
    return bool(frame.outcomes) or any(child.index or _has_outcomes(child) for child in frame.children.values())


def _restart_clocks(frames: Iterable[Frame]) -> None:
    for frame in frames:
        frame.started = time.time()
        _restart_clocks(frame.children.values())
