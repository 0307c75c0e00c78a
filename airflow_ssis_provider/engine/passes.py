"""An unfinished iteration, taken out of its loop so that it can go on after others have run."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.copies import is_small
from airflow_ssis_provider.engine.effects import Effect
from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.notes import WORKED, moved, take_within
from airflow_ssis_provider.engine.outcome import Failure
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import SequenceExecutable, walk
from airflow_ssis_provider.engine.user_code import assignments
from airflow_ssis_provider.engine.values import Undo, Values
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.nodes import Loop, Step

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
    """

    frame: Frame
    values: Undo = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    cause: Failure | None = None

    @property
    def has_begun(self) -> bool:
        """Whether to start it again would repeat anything."""
        return bool(self.notes) or _has_outcomes(self.frame)


class Passes:
    """
    Takes a loop's iterations out, and puts them back.

    A variable that the body reads before it has set it, such as a total, is carried from one iteration to the next.
    Any other that the body sets belongs to one iteration.
    """

    def __init__(self, loop: LoopExecutable) -> None:
        self._loop = loop
        self._assigned = cache(lambda ctx: assignments(ctx.functions).names)
        self._known = -1

    def learn(self, frame: Frame) -> None:
        """Pool what this process and those before it have seen Python steps read and set."""
        nodes = list(self._nodes())
        if (known := sum(len(ctx.inputs) + len(ctx.sets) for ctx in nodes)) != self._known or "uses" not in frame.state:
            for ctx in nodes:
                inputs, sets = frame.state.get("uses", {}).get(ctx.path, ((), ()))
                ctx.inputs.update(inputs)
                ctx.sets.update(sets)
            frame.state["uses"] = {ctx.path: [sorted(ctx.inputs), sorted(ctx.sets)] for ctx in nodes}
            self._known = known

    def take(self, run: Run, frame: Frame) -> Pass:
        """Call it once the failed steps have been reopened."""
        self.learn(frame)
        ctx, values = self._loop.ctx, run.values
        state = {name: frame.state[name] for name in _OF_THE_ITERATION if name in frame.state}
        own = Frame(dict(frame.outcomes), dict(frame.children), set(frame.admitted), index=frame.index, state=state)
        carried, to_run = self.carried(), self.to_run(frame)
        # A copy of a growing list for each failure would take quadratic space.
        needed = {key for each in to_run for key in each.inputs} if frame.index > len(frame.set_aside) else carried
        keys = {key for key in self.settable() if key not in carried or key in needed or is_small(values.get(key))}
        keys.update(key for key in values if key.startswith(f"{ctx.path}."))
        notes = take_within(run.notes, ctx)
        run.notes.update(shared := {WORKED.key(path): worked for path, worked in WORKED.of_all(notes).items()})
        notes = {key: note for key, note in notes.items() if key not in shared}
        frame.end_pass()
        return Pass(own, copies(values, keys), take_within(run.outputs, ctx), notes)

    def put_back(self, run: Run, frame: Frame, taken: Pass, keys: Iterable[str]) -> None:
        """:param keys: those of its variables to restore"""
        own, names = taken.frame, {child.name for child in self._loop.children}
        frame.outcomes = {name: outcome for name, outcome in own.outcomes.items() if name in names}
        frame.children = {name: child for name, child in own.children.items() if name in names}
        frame.admitted = own.admitted & names
        _restart_clocks(frame.children.values())
        take_within(run.outputs, self._loop.ctx)
        run.outputs.update(taken.outputs)
        indexes = [each.index for _, each in run.loops]
        run.notes.update({key: moved(note, indexes) for key, note in taken.notes.items()})
        run.values.restore({key: copy.deepcopy(taken.values[key]) for key in keys})

    def settable(self) -> set[str]:
        """Give the keys of the variables that can differ between iterations."""
        ctx = self._loop.ctx
        return {key for each in self._nodes() for key in each.sets} | (ctx.sets & ctx.control_keys)

    def carried(self) -> set[str]:
        ctx = self._loop.ctx
        fresh, carried = (ctx.sets & ctx.control_keys) | set(ctx.own_keys if ctx.parallel else ()), set()
        for each in self._nodes():
            carried |= each.inputs - each.resets - fresh
            fresh |= each.sets
        return {key for key in carried if not key.startswith(f"{ctx.path}.")}

    def set_by(self, nodes: Sequence[CompileContext]) -> set[str]:
        """Give the keys that these nodes may set, even if they have yet to run for the first time."""
        steps = [ctx for ctx in nodes if isinstance(ctx.node, Step)]
        named = (ctx.scope.lookup(name) for ctx in steps for name in self._assigned(ctx))
        return {key for ctx in nodes for key in ctx.sets} | {each.symbol.key for each in named if each}

    def to_run(self, frame: Frame) -> list[CompileContext]:
        """List the nodes that the rest of the current iteration may run."""
        ended = tuple(_ended(self._loop, frame))
        return [ctx for ctx in self._nodes() if not any(above in ended for above in ctx.outward())]

    def check(self, why: str) -> None:
        """Refuse a body whose steps hand rows over in a table that every item uses, unless they are retried whole."""
        ctx = self._loop.ctx
        steps = [each for each in self._nodes() if each.fixed_sql is not None and not each.event]
        for step in steps if len(steps) > 1 else ():
            whole = step.transaction not in (None, step)
            if Effect.EMPTIES in step.effects and not (whole or (step.unit and ctx in step.unit.outward())):
                raise ctx.refuse(
                    f"{why} goes on at the failed step after other items have run, but {step.path!r} empties the same "
                    "table for each. Put the steps that use that table in a Sequence(retry_from_start=True), or give "
                    'the loop transaction="iteration"'
                )

    def _nodes(self) -> Iterator[CompileContext]:
        """Yield the body's nodes in the order in which they run, and then those of event handlers."""
        body = [each for child in self._loop.children for each in walk(child)]
        for each in body:
            yield each.ctx
        for owner in (*(each.ctx for each in body), *self._loop.ctx.outward()):
            yield from (each.ctx for handler in owner.handlers.values() for each in walk(handler))


def copies(values: Values, keys: Iterable[str]) -> Undo:
    """Do as ``Values.copies`` does, but so that a value compares the same whether or not it has been read yet."""
    found = values.copies(keys)
    unread = (
        key for key, value in found.items() if not value and key in values.declared and key not in values.conflicts
    )
    return found | {key: [copy.deepcopy(values.declared[key].initial)] for key in unread}


def _has_outcomes(frame: Frame) -> bool:
    return bool(frame.outcomes) or any(child.index or _has_outcomes(child) for child in frame.children.values())


def _ended(container: Executable, frame: Frame) -> Iterator[CompileContext]:
    for child in container.children if isinstance(container, SequenceExecutable) else ():
        if child.name in frame.outcomes:
            yield child.ctx
        elif child.name in frame.children and not isinstance(child.node, Loop):
            yield from _ended(child, frame.children[child.name])


def _restart_clocks(frames: Iterable[Frame]) -> None:
    for frame in frames:
        frame.started = time.time()
        _restart_clocks(frame.children.values())
