"""Repeats a container's children for as long as its driver says."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from airflow_ssis_provider.engine import keep_going, time_budget
from airflow_ssis_provider.engine.collect import collector
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.driver import Driver
from airflow_ssis_provider.engine.executable import Frames
from airflow_ssis_provider.engine.interrupts import TimedOut
from airflow_ssis_provider.engine.ledger import check_exactly_once
from airflow_ssis_provider.engine.notes import DONE, WORKED, Note, take_within
from airflow_ssis_provider.engine.outcome import Failure, Iteration, Jump, Outcome
from airflow_ssis_provider.engine.pipelining import WriteAhead
from airflow_ssis_provider.engine.position import Frame, as_data, place
from airflow_ssis_provider.engine.run import Paused, Run, Suspended
from airflow_ssis_provider.engine.sequence import SequenceExecutable, walk
from airflow_ssis_provider.engine.uses import Uses
from airflow_ssis_provider.exceptions import LimitError, SsisError, StepError
from airflow_ssis_provider.model.nodes import Loop, Status, Transaction
from airflow_ssis_provider.model.settings import Expr, Template

_HALTED = "a step ended the package"
_DURATIONS = ("delay", "timeout", "stop_after")
_MINIMUMS = {"batch_size": 1, "parallel": 1, "max_iterations": 1, "max_error_count": 0} | dict.fromkeys(_DURATIONS, 0)
_DELAY = Note[float]("delay")


class LoopExecutable(SequenceExecutable):
    node: Loop
    settings: Callable[[Run], Loop]

    def __init__(self, ctx: CompileContext) -> None:
        super().__init__(ctx)
        self._check_numbers()
        self.driver: Driver = self.node.control.prepare(ctx)
        self._each_transacted = ctx.transaction is ctx and not self._transacted
        self.is_all_or_nothing = ctx.transaction is not None and not self._each_transacted
        self.number_key = ctx.variable("System::Iteration").symbol.key
        self._collect: Callable[[Run], Any] | None = None
        self._scratch_keys: list[str] = []
        self._ahead: WriteAhead | None = None
        self._keep_going: keep_going.KeepGoing | None = None
        self.uses = Uses(self)

    def complete(self) -> None:
        super().complete()
        node = self.node
        if node.collect not in (None, False):
            self._collect = collector(self.ctx, node.collect, self.children)
        if node.exactly_once:
            check_exactly_once(self.ctx)
        if node.parallel:
            if node.transaction is Transaction.WHOLE or node.retain_connection:
                raise self.ctx.refuse("parallel iterations cannot share a transaction or a connection")
            if node.stop_after is not None:
                raise self.ctx.refuse("stop_after would leave gaps between parallel batches; leave out parallel=")
            if node.force_result in (Status.SUCCESS, Status.COMPLETION):
                raise self.ctx.refuse("with parallel=, use max_error_count=0 in place of optional or force_result")
            self._scratch_keys = [key for key in self.ctx.own_keys if key not in self.ctx.control_keys]
        if node.keep_going:
            self._keep_going = keep_going.KeepGoing(self)
        if self.ctx.memory:
            self.ctx.memory.check(self)
        self._ahead = WriteAhead.of(self)

    def work(self, run: Run, frames: Frames) -> Outcome:
        if self.name not in frames:
            frame = Frame(earlier=run.earlier if self is run.root else None)
            if self is run.root and run.replay is not None:
                self.driver.replay(run, frame, run.replay)
            else:
                self.driver.start(run, frame)
            if self.ctx.memory:
                self.ctx.memory.started(run, self, frame)
            frames[self.name] = frame
            DONE.pop(run, self.ctx)
            if self.ctx.loop:
                WORKED.set(run, self.ctx, True)
        frame = frames[self.name]
        run.loops.append((self, frame))
        try:
            repeat = partial(self._repeat, run, frames)
            outcome = self.transact(run, frames, repeat) if self._transacted else repeat()
        finally:
            run.loops.pop()
            run.seconds_ahead = 0
            if self.ctx.memory:
                self.ctx.memory.keep(run, self, frames[self.name])
        if self.output_is_read:
            run.outputs[self.ctx.path] = self.outputs(run, frame)[1]
        return outcome

    def iteration(self, run: Run, frame: Frame) -> Iteration:
        item = self.label(run, frame) if frame.inside else ""
        return Iteration(self.ctx.path, frame.index + 1, "" if item.startswith("iteration=") else item)

    def item(self, run: Run, frame: Frame) -> Any:
        """Give the current iteration's item as data, if it has one."""
        return as_data(self.driver.item(run, frame), frame.columns) if frame.inside and self.driver.replays else None

    def label(self, run: Run, frame: Frame) -> str:
        try:
            return run.values.secrets.mask(self.driver.label(run, frame))
        except SsisError:
            return f"iteration={frame.index + 1}"

    def limit(self, run: Run) -> int | None:
        usual = self.driver.max_iterations if self.node.stop_after is None else None
        return self.settings(run).max_iterations or usual

    def estimate(self, run: Run, frame: Frame, limit: int) -> int | None:
        """Count the iterations in a dry run, or return None if that fails or passes the limit."""
        try:
            return self.driver.count(run.trial(), copy.copy(frame), limit)
        except SsisError:
            return None

    def seek(self, run: Run, frame: Frame, index: int) -> None:
        """Move to a later iteration of a loop whose iterations do not depend on each other."""
        if index > frame.index:
            self.driver.seek(run, frame, index)
            frame.inside = False

    def begin_iteration(self, run: Run, frame: Frame) -> None:
        """Set the variables of the iteration that the frame is at, for a body that runs elsewhere."""
        frame.inside = True
        run.values[self.number_key] = frame.index + 1
        self._set_variables(run, frame)

    def body_reads(self) -> set[str]:
        return {key for child in self.children for each in walk(child) for key in each.ctx.reads}

    def _set_variables(self, run: Run, frame: Frame) -> None:
        if frame.earlier:
            frame.earlier.begin(run.values, frame.index, self.driver.item(run, frame))
        if run.values.persisted and not self.ctx.loop:
            frame.state["window"] = run.values.window()
        self.driver.bind(run, frame)

    def outputs(
        self, run: Run, frame: Frame | None, earlier: Iterable[dict[str, Any]] = ()
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """
        Return the summary that every loop has, and the output in the shape of this kind of loop.

        :param earlier: failures of other runs, to list after its own
        """
        frame = frame or Frame(stopped="it is disabled")
        failures = [*frame.failures, *keep_going.failures(frame)]
        failures += [failure for child in frame.outcomes.values() for failure in child.failures]
        summary = {
            "iterations": keep_going.reached(frame),
            "stopped": frame.stopped or "an iteration failed",
            "variables": run.values.visible(self.ctx.scope),
            "collected": keep_going.in_order(frame.collected),
            "failures": [*(failure.summary() for failure in failures), *earlier],
        }
        return summary, self.driver.output(run, frame, summary)

    def reopen(self, run: Run, frames: Frames, outcome: Outcome) -> None:
        self.reopen_body(run, frames, outcome)
        if frame := frames.get(self.name):
            frame.started = time.time()
            if self._keep_going and keep_going.waiting(frame):
                self._keep_going.reopen(frame)
            else:
                frame.stopped = ""

    def reopen_body(self, run: Run, frames: Frames, outcome: Outcome) -> None:
        super().reopen(run, frames, outcome)

    def move_on(self, run: Run, frame: Frame) -> None:
        """Leave an iteration behind."""
        if self._scratch_keys:
            run.values.forget(self._scratch_keys)
        if self._keep_going and "repair" in frame.state:
            self._keep_going.leave(run, frame)
        else:
            frame.index += 1
        frame.inside = False
        frame.end_pass()

    def bookmark(self, frames: Frames) -> Callable[[], None]:
        return super().bookmark(frames) if self._transacted else frames[self.name].end_pass

    def _repeat(self, run: Run, frames: Frames) -> Outcome:
        frame, keeps, final_try = frames[self.name], self._keep_going, run.final_try
        try:
            with self._time_limit(run, frame):
                while (not frame.stopped and (frame.inside or self._enter(run, frame))) or (
                    keeps and keeps.take_up(run, frame)
                ):
                    if frame.index == run.pause_at and self is run.root:
                        raise Paused
                    last = self._iterate(run, frames, frame)
                    if last.status is Status.FAILURE:
                        if stop := keeps.set_aside(run, frames, last) if keeps else last:
                            return self._ended(run, frame, stop)
                        run.final_try = final_try  # another item may still be retried
        except Exception as error:
            return self._ended(run, frame, self.fail(run, error))
        done = Outcome(Status.SUCCESS, jump=Jump.HALT if frame.stopped == _HALTED else None)
        return self._ended(run, frame, (keeps and keeps.verdict(frame)) or done)

    def _enter(self, run: Run, frame: Frame) -> bool:
        run.checkpoint()
        if self.ctx.parallel and frame.index == run.pause_at:
            if keep_going.waiting(frame):
                return False
            raise Paused  # even after the last iteration: only once all batches are in can the loop end
        if frame.errors and 0 < (allowed := self.settings(run).max_error_count) <= frame.errors:
            message = f"its iterations have had {frame.errors} errors, and max_error_count is {allowed}"
            raise LimitError(message, permanent=True)
        if not self.driver.enter(run, frame):
            frame.stopped = run.values.secrets.mask(self.driver.reason(run, frame))
            return False
        if (
            "spent" in frame.state
            and frame.state["spent"] >= (budget := self._budget(run))
            and not time_budget.must_go_on(self, run, frame)
        ):
            frame.stopped, frame.state["out_of_time"] = f"its iterations have used up stop_after={budget:g} s", True
            return False
        if (limit := self.limit(run)) and frame.index >= limit:
            message = f"the loop has not ended after max_iterations={limit:,}; check its condition or raise the limit"
            raise LimitError(message, permanent=True)
        run.values[self.number_key] = frame.index + 1
        if run.outputs:
            take_within(run.outputs, self.ctx)
        if self.node.delay and frame.index:
            frame.state["delay"] = self.settings(run).delay
        frame.inside = True
        return True

    def _budget(self, run: Run) -> float:
        return math.inf if (seconds := self.settings(run).stop_after) is None else seconds

    def _iterate(self, run: Run, frames: Frames, frame: Frame) -> Outcome:
        if "delay" in frame.state:
            run.wait(_DELAY, self.ctx, frame.state["delay"])
            del frame.state["delay"]
        if run.skips and (failure := run.skips.get(place(run.iterations()))):
            outcome: Outcome | None = self._skip(run, frame, failure)
        elif frame.earlier and frame.earlier.is_done(frame.index):
            outcome = Outcome(Status.SUCCESS, jump=Jump.CONTINUE)
        else:
            outcome = None if frame.outcomes else self._bind(run, frame)
            if self.ctx.memory and outcome is None:
                self.ctx.memory.iteration_started(run, self, frame)
            if self._ahead and outcome is None and not frame.outcomes and "repair" not in frame.state:
                self._ahead.send(run, frame)
        for observer in run.observers:
            observer.iteration_started(run, self, frame)
        if outcome is None:
            outcome = self._pass(run, frames, frame)
        for observer in run.observers:
            observer.iteration_ended(run, self, frame, outcome)
        if outcome.status is not Status.FAILURE:
            self._leave(run, frame, outcome)
        return outcome

    def _skip(self, run: Run, frame: Frame, failure: Failure) -> Outcome:
        if not frame.outcomes:
            with suppress(SsisError):  # it is only so that the item is not reported with the values of the one before
                self.driver.bind(run, frame)
        return Outcome(Status.SUCCESS, failures=(failure,), jump=Jump.CONTINUE)

    def _pass(self, run: Run, frames: Frames, frame: Frame) -> Outcome:
        began = 0 if self.node.stop_after is None else run.interrupts.monotonic()
        try:
            return self._transact_body(run, frames, frame) if self._each_transacted else self._body(run, frame)
        except Suspended as wait:
            began -= wait.wake_at - time.time()  # a step's wait counts, on or off the worker
            raise
        finally:
            if self.node.stop_after is not None:
                frame.state["spent"] = frame.state.get("spent", 0) + run.interrupts.monotonic() - began

    def _bind(self, run: Run, frame: Frame) -> Outcome | None:
        """Set the item's variables. An item that does not fit them fails its iteration, as a step would."""
        try:
            self._set_variables(run, frame)
        except SsisError as error:
            return self.judge(run, {self.name: self.fail(run, error)}, frame.errors)
        return None

    def _body(self, run: Run, frame: Frame) -> Outcome:
        outcome = self.run_children(run, frame)
        if outcome.jump is Jump.BREAK and self.node.parallel:
            raise StepError("BreakLoop cannot stop iterations that run in parallel", permanent=True, fatal=True)
        if self.ctx.parallel and (changed := [key for key in run.values.changed() if not self.ctx.owns(key)]):
            raise StepError(self.ctx.sharing(self.ctx.short_name(changed[0])), permanent=True, fatal=True)
        return outcome

    def _transact_body(self, run: Run, frames: Frames, frame: Frame) -> Outcome:
        tolerated: Outcome | None = None

        def attempt() -> Outcome:
            nonlocal tolerated
            outcome = self._body(run, frame)
            if outcome.status is not Status.FAILURE and any(child.cause for child in frame.outcomes.values()):
                tolerated = outcome  # the loop goes on, but without the work of this iteration
                return replace(outcome, status=Status.FAILURE)
            return outcome

        outcome = self.transact(run, frames, attempt, lambda: tolerated)
        if self.ctx.memory and any(failure.stored for failure in outcome.failures):
            frame.state["outlasted"] = frame.index
        return replace(tolerated, failures=outcome.failures) if tolerated and not outcome.fatal else outcome

    def _leave(self, run: Run, frame: Frame, outcome: Outcome) -> None:
        collects = self._collect and not outcome.errors and outcome.jump is not Jump.CONTINUE
        result = self._collect(run) if self._collect and collects else None
        if frame.earlier and outcome.jump not in (Jump.BREAK, Jump.HALT):
            frame.earlier.end(run.values, None if outcome.failures else self.body_reads)
        replays = outcome.failures and self is run.root and self.driver.replays and not self.ctx.memory
        item = self.driver.item(run, frame) if replays else None
        if self._keep_going:
            self.uses.learn(frame)
        if self.ctx.memory:
            self.ctx.memory.iteration_ended(run, self, frame, outcome)
        if "repair" in frame.state:  # the later items have run, so there is nothing left to stop
            result = keep_going.Late(frame.index, [result])
        elif outcome.jump in (Jump.BREAK, Jump.HALT):
            self.driver.stop(run, frame)
            frame.stopped = "a step ended the loop" if outcome.jump is Jump.BREAK else _HALTED
        else:
            self.driver.leave(run, frame)
        if collects:
            frame.collected.append(result)
        if outcome.failures:
            frame.failures.extend(self.with_stored(frame, outcome.failures))
        if replays:
            frame.failed_items.columns = frame.columns
            frame.failed_items.append(item)
        frame.errors += outcome.errors
        self.move_on(run, frame)

    def _ended(self, run: Run, frame: Frame, last: Outcome) -> Outcome:
        if self._keep_going:
            frame.state["clears"] = run.clears
        failures = frame.failures.copy()
        failures.extend(last.failures)
        return replace(last, errors=frame.errors + last.errors, failures=failures if failures else ())

    @contextmanager
    def _time_limit(self, run: Run, frame: Frame) -> Iterator[None]:
        seconds = self.settings(run).timeout
        if seconds is None or (frame.stopped and not keep_going.waiting(frame)):
            yield
            return
        deadline, limit = frame.started + seconds, TimedOut()
        late = StepError(f"the loop has not ended within timeout={seconds:g} s", permanent=True)
        if time.time() >= deadline:
            raise late
        with run.interrupts.after(deadline - time.time(), limit):
            try:
                yield
            except Suspended as wait:
                raise Suspended(min(wait.wake_at, deadline)) from None
            except TimedOut as error:
                raise (late if error is limit else error) from None

    def _check_numbers(self) -> None:
        if not isinstance(self.node.keep_going, bool):
            raise self.ctx.refuse(f"keep_going must be True or False, written out, not {self.node.keep_going!r}")
        for name, minimum in _MINIMUMS.items():
            value = getattr(self.node, name)
            if value is None or isinstance(value, Expr | Template):
                continue
            whole = name not in _DURATIONS
            if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or value < minimum:
                wanted = f"a whole number from {minimum}" if whole else "a timedelta or a number of seconds"
                raise self.ctx.refuse(f"{name} must be {wanted}, not {value!r}")
