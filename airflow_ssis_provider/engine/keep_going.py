"""``keep_going``: a failed iteration is set aside, and goes on at its failed step when the loop is resumed."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine import passes
from airflow_ssis_provider.engine.copies import differs, is_mutable
from airflow_ssis_provider.engine.executable import Frames
from airflow_ssis_provider.engine.outcome import Failure, Outcome
from airflow_ssis_provider.engine.passes import Pass, copies
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.staging import check_shared
from airflow_ssis_provider.engine.values import Undo
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.nodes import Status, Transaction

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable

log = logging.getLogger(__name__)

MOST_FAILED = 10_000
_NAMED = 20


@Codec.register("Late")
@dataclass(frozen=True)
class Late:
    """Among a loop's results: the place of an iteration that was set aside, or later its result, in a list."""

    index: int
    result: list[Any] = field(default_factory=list)


@Codec.register("Repair")
@dataclass(frozen=True)
class Repair:
    """
    Where the loop was when it took an iteration up again.

    :param latest: the values that later iterations have left, which are to stand
    :param taken: the carried variables that were given their earlier values, since nothing was known to set them
    :param found: the values of the other variables that the body sets, which are to stand as it leaves them
    :param moved: for a carried variable that it is to set, the value when it failed and the one that later items left
    """

    index: int
    stopped: str
    latest: Undo
    taken: Undo
    found: Undo
    moved: dict[str, list[Any]] = field(default_factory=dict)


def waiting(frame: Frame) -> range:
    """Give the places in ``frame.set_aside`` of the iterations that have yet to succeed."""
    return range(frame.state.get("taken_up", 0), len(frame.set_aside))


def reached(frame: Frame) -> int:
    """Count the iterations that have been tried and left."""
    return frame.state["repair"].index if "repair" in frame.state else frame.index


def failures(frame: Frame) -> list[Failure]:
    taken: list[Pass] = sorted(map(frame.set_aside.__getitem__, waiting(frame)), key=lambda each: each.frame.index)
    return [each.cause for each in taken if each.cause]


def in_order(collected: Iterable[Any]) -> list[Any]:
    """Give a loop's results, with each late one in its place."""
    rows = list(collected)
    if Late not in map(type, rows):
        return rows
    late = {row.index: row.result for row in filter(_is_result, rows)}
    places = (late.get(row.index, ()) if type(row) is Late else [row] for row in rows if not _is_result(row))
    return [result for place in places for result in place]


def _is_result(row: Any) -> bool:
    return type(row) is Late and bool(row.result)


class KeepGoing:
    """``frame.set_aside`` is a queue. Those before ``state["due"]`` were there when the loop was last resumed."""

    def __init__(self, loop: LoopExecutable) -> None:
        self._loop, self._uses = loop, loop.uses
        ctx, node = loop.ctx, loop.node
        if not loop.driver.replays:
            raise ctx.refuse("keep_going needs items: use a Foreach, or a For Loop with assign=")
        if node.max_error_count != 1 or node.force_result:
            raise ctx.refuse(
                "keep_going ends red if an item has failed, while max_error_count and optional end green; use one"
            )
        if node.transaction is Transaction.WHOLE:
            raise ctx.refuse('with transaction="loop" one failure undoes every item; use transaction="iteration"')
        check_shared(ctx, self._uses.nodes, "with keep_going, an item")
        for key in self._uses.carried() & {key for each in self._uses.nodes for key in each.sets - each.inputs}:
            if key in ctx.scope.by_key and ctx.scope.by_key[key].declaration.persist:
                raise ctx.refuse(
                    f"keep_going runs items out of order, but each reads the {ctx.short_name(key)!r} that the one "
                    "before has set; copy it to another variable before the loop, and read that"
                )

    def reopen(self, frame: Frame) -> None:
        frame.state["due"] = len(frame.set_aside)

    def set_aside(self, run: Run, frames: Frames, outcome: Outcome) -> Outcome | None:
        """Leave a failed iteration for later, or else give the failure with which the loop stops there."""
        loop, frame = self._loop, frames[self._loop.name]
        if outcome.fatal or outcome.jump or outcome.fails_parent or len(waiting(frame)) >= MOST_FAILED:
            return outcome
        self._uses.learn(frame)
        untried, reopened = passes.is_untried(frame), passes.reopened(loop, run, frame)[1]
        if (key := self._uses.halfway(reopened, untried=untried)) and outcome.cause:
            note = f"keep_going stops here, as {self._in_doubt(key)}"
            return replace(outcome, cause=replace(outcome.cause, message=f"{outcome.cause.message} ({note})"))
        if loop.ctx.memory:
            loop.ctx.memory.iteration_ended(run, loop, frame, outcome)
        loop.reopen_body(run, frames, outcome)
        taken = passes.take(loop, run, frame)
        taken.cause = outcome.cause
        if frame.earlier:
            taken.frame.state["changed"], frame.earlier.changed = frame.earlier.changed, {}
        frame.set_aside.append(taken)
        if "repair" not in frame.state:
            frame.collected.extend([Late(frame.index)] if loop.node.collect else ())
            loop.driver.leave(run, frame)
        loop.move_on(run, frame)
        return None

    def take_up(self, run: Run, frame: Frame) -> bool:
        """Make the next iteration that is due the current one, if there is one."""
        self._uses.learn(frame)
        while (place := waiting(frame).start) < frame.state.get("due", 0):
            taken: Pass = frame.set_aside[place]
            if key := self._uses.halfway(taken.frame, untried=False):
                raise self._lost(key)
            frame.state["taken_up"] = place + 1
            if taken.cause and taken.cause.permanent and run.clears == frame.state.get("clears"):
                frame.set_aside.append(taken)  # only a clear runs it again
                continue
            self._enter(run, frame, taken)
            return True
        return False

    def leave(self, run: Run, frame: Frame) -> None:
        """Go back to where the loop was, after an iteration that was taken up again."""
        repair: Repair = frame.state["repair"]
        for key, now in copies(run.values, repair.taken).items():
            if _differs(now, repair.taken[key]):
                raise self._lost(key)
        latest = repair.latest | {
            key: ends[1:] for key, ends in repair.moved.items() if self._went_back(run, key, *ends)
        }
        left = copies(run.values, self._uses.settable() - self._uses.carried() - latest.keys())
        changed = (key for key, value in left.items() if _differs(value, repair.found.get(key)))
        frame.state["setters"] = frame.state.get("setters", {}) | dict.fromkeys(changed, frame.index)
        run.values.restore(latest)
        frame.index, frame.stopped = repair.index, repair.stopped
        del frame.state["repair"]

    def verdict(self, frame: Frame) -> Outcome | None:
        """Give the loop's failure, if any iteration is still set aside."""
        if not (failed := failures(frame)):
            return None
        permanent, more = all(each.permanent for each in failed), max(len(failed) - _NAMED, 0)
        cause = replace(failed[0], permanent=permanent, others=(*failed[0].others, *failed[1:_NAMED]), more=more)
        return Outcome(Status.FAILURE, len(failed), cause, failed)

    def _enter(self, run: Run, frame: Frame, taken: Pass) -> None:
        """The rest of the iteration sees what it would have seen, but adds to a total as it now stands."""
        uses, values, index = self._uses, run.values, taken.frame.index
        ended, frame.index = frame.index, index
        log.info("Going back to iteration %d (%s)", index + 1, self._loop.label(run, frame))
        carried, to_run = uses.carried(), uses.to_run(taken.frame)
        shared = carried & uses.set_by(to_run)
        own = uses.settable() - shared
        own -= carried - taken.values.keys()
        setters, now = frame.state.get("setters", {}), copies(values, own)
        changed = {key for key in own if _differs(now[key], taken.values.get(key))}
        if index + 1 < ended:  # a later item has come as far as this one, or has set nothing that matters
            changed |= {key for ctx in uses.nodes if ctx not in to_run for key in ctx.sets} & own - carried
        later = {key for key in own if (setters[key] > index if key in setters else key in changed)}
        latest, earlier = {key: now[key] for key in later}, {key: taken.values[key] for key in later & carried}
        marks = {key: (taken.values.get(key) or [None])[0] for key in shared if not is_mutable(values.get(key))}
        moved = {key: [then, values.get(key)] for key, then in marks.items() if key in values and then != values[key]}
        found = {key: now[key] for key in own - later}
        frame.state["repair"] = Repair(ended, frame.stopped, latest, earlier, found, moved)
        frame.stopped, frame.inside = "", True
        if frame.earlier:
            frame.earlier.changed = taken.frame.state.pop("changed", {})
        frame.state |= taken.frame.state
        values[self._loop.number_key] = index + 1
        inner = (key for key in taken.values if key.startswith(f"{self._loop.ctx.path}."))
        passes.put_back(self._loop, run, frame, taken, {*inner, *own.intersection(taken.values)})

    def _went_back(self, run: Run, key: str, then: Any, later: Any) -> bool:
        """Whether a variable that later items have moved on, as a watermark, has just been given this item's value."""
        now, derived = run.values.get(key), self._uses.set_by(ctx for ctx in self._uses.nodes if key in ctx.inputs)
        sources = self._uses.settable() - derived - {key}
        if self._uses.only_added_to(key) or all(run.values.get(source) != now for source in sources):
            return False
        with suppress(TypeError):  # they have no order
            return bool(now < later if then is None or then < later else now > later)
        return False

    def _in_doubt(self, key: str) -> str:
        return (
            f"{self._loop.ctx.short_name(key)!r} passes from item to item, and this one is part way through changing "
            "it; set it afresh before an iteration reads it, or change it in one step"
        )

    def _lost(self, key: str) -> StepError:
        message = f"other items have run, though {self._in_doubt(key)}. Then start the loop again"
        return StepError(message, permanent=True, fatal=True)


def _differs(now: list[Any], then: list[Any] | None) -> bool:
    return then is None or len(now) != len(then) or (bool(now) and differs(now[0], then[0]))
