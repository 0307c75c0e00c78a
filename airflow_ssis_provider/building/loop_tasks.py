"""The tasks that a loop's group is made of: ``plan >> iterations >> finish``."""

from __future__ import annotations

import copy
import math
from typing import Any, NoReturn, cast

from airflow.sdk import BaseOperator, Context, conf, get_current_context
from airflow.sdk.exceptions import AirflowSkipException, DownstreamTasksSkipped

from airflow_ssis_provider.building.hosts import host_of, wait
from airflow_ssis_provider.engine.driver import span
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.run import LONG_WAIT, Run
from airflow_ssis_provider.exceptions import RunError
from airflow_ssis_provider.model.nodes import Mode, Transaction
from airflow_ssis_provider.monitoring.link import LoopsLink
from airflow_ssis_provider.monitoring.record_store import RecordStore
from airflow_ssis_provider.monitoring.rows import item_text
from airflow_ssis_provider.runtime import compat, outlets
from airflow_ssis_provider.runtime.batches import Batches, Plan, layout
from airflow_ssis_provider.runtime.progress import fingerprint, succeeded
from airflow_ssis_provider.runtime.step_tasks import StepTaskHost
from airflow_ssis_provider.runtime.whole_node import output_of, report_failures, start_loop

_LONGEST_DRY_RUN = 2_000_000
_LABEL_COLUMN = 250
_FAILED = {"failed", "upstream_failed"}
_WAITING = {None, "scheduled", "up_for_reschedule"}


def _batches(context: Context) -> Batches:
    task = host_of(context)
    return Batches(task, cast(LoopExecutable, task.executable))


class PlanOperator(BaseOperator):
    """Starts a loop, takes the snapshot of its items, and cuts its iterations into batches."""

    custom_operator_name = "Plan loop"
    operator_extra_links = (LoopsLink(),)

    def execute(self, context: Context) -> list[dict[str, Any]]:
        batches = _batches(context)
        task, loop = batches.task, batches.loop
        self._check_alone(batches)
        run = start_loop(task)
        outcome = run.outcome
        if outcome and not succeeded(run.position()):
            task.publish(run, outcome)
            task.report(outcome)
        plan = Plan(run.position(), str(task.ti.id), fingerprint(loop), task.origin)
        if outcome is None:
            self._divide(batches, run, plan)
        if loop.ctx.memory and loop.ctx.parallel and plan.batches:
            task.file_records(loop.ctx).expect(plan.batches)
        batches.put_plan(plan)
        if outcome and loop.node.mode is Mode.TASKS and not loop.ctx.parallel:
            raise DownstreamTasksSkipped(tasks=sorted(task.package.tasks_in_passes(loop.ctx.path)))
        labels = _labels(loop, run, plan)
        if loop.node.mode is Mode.MAPPED and len(labels) > 1 and plan.count and (plan.size > 1 or loop.ctx.parallel):
            shown = [(n * plan.size, plan.count_of(n), item_text(run.hide(label))) for n, label in enumerate(labels)]
            RecordStore(batches.store, loop.ctx.path).save_batches(plan.stamp, loop.ctx.parallel, shown)
        if compat.WAITS_FOR_REMOVED and loop.node.mode is Mode.MAPPED and task.ti.try_number > 1:
            had = max(len(task.states([later])) for later in self.downstream_task_ids)
            labels += ["unused"] * (had - len(labels))
        return [{"number": number, "label": label} for number, label in enumerate(labels)]

    def _check_alone(self, batches: Batches) -> None:
        """A new plan must not meet the instances of an old one."""
        task = batches.task
        if task.ti.try_number == 1:
            return
        later = {task.package.ends[batches.loop.ctx.path].last, *self.downstream_task_ids}
        states = set(task.states(later).values())
        if states & {"success", "running"}:
            batches.refuse("it has been cleared without the tasks that ran its iterations")
        if "restarting" in states:
            wait(task)

    @staticmethod
    def _divide(batches: Batches, run: Run, plan: Plan) -> None:
        loop, most = batches.loop, conf.getint("core", "max_map_length")
        node = loop.settings(run)
        furthest = min(loop.limit(run) or _LONGEST_DRY_RUN, _LONGEST_DRY_RUN)
        plan.count = count = loop.estimate(run, run.frames[loop.name], furthest)
        if node.parallel and count is None:
            batches.refuse("parallel= needs an exact count, but the condition does not turn false within the limit")
        if node.mode is Mode.TASKS:
            if node.parallel and (count or 0) > most:
                batches.refuse(f'Airflow maps at most {most:,} instances, not {count:,}; leave out mode="tasks"')
            plan.batches = count if node.parallel else None
        elif node.parallel and count == 0:
            plan.batches = 0
        elif (
            loop.ctx.needs_one_process
            or node.transaction is Transaction.WHOLE
            or (node.delay > LONG_WAIT and not node.batch_size and not node.parallel)
        ):
            plan.batches, plan.size = 1, count or 1
        else:
            if count is None and (limit := loop.limit(run)):
                most = min(most, math.ceil(limit / (node.batch_size or 1)))
            # The last instance runs whatever remains, which a timeout that is meant for one batch would not allow.
            exact = batches.task.context["task"].execution_timeout or (node.batch_size == 1 and node.max_iterations)
            plan.size, plan.batches = layout(count or None, node.batch_size, node.parallel, most, exact=bool(exact))


def _labels(loop: LoopExecutable, run: Run, plan: Plan) -> list[str]:
    """Name each batch by the values that it is expected to have."""
    if not plan.batches:
        return []
    if not plan.count:
        return [f"iteration {number * plan.size + 1}" for number in range(plan.batches)]
    trial, frame = run.trial(), copy.copy(run.frames[loop.name])

    def label(index: int) -> str:
        loop.driver.seek(trial, frame, index)
        frame.inside = True
        return loop.label(trial, frame)

    firsts = range(0, plan.count, plan.size)
    return [span(label(first), label(min(first + plan.size, plan.count) - 1))[:_LABEL_COLUMN] for first in firsts]


def unlabelled_batches(context: Context) -> list[dict[str, Any]]:
    """Stand in for the output of ``plan`` when that is gone, so that the batch starts and can say what is wrong."""
    count = cast(int, context["ti"].map_index) + 1
    return [{"number": number, "label": f"batch {number}"} for number in range(count)]


class IterationsOperator(BaseOperator):
    """Runs one batch of whole iterations, once the batch before it has succeeded."""

    custom_operator_name = "Iterations"
    operator_extra_links = (LoopsLink(),)

    def __init__(self, *, batch: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.batch = batch

    def execute(self, context: Context) -> None:
        batches, number = _batches(context), self.batch["number"]
        planned = self.batch["label"]
        self._show(f"{planned} (not started)")
        plan = batches.load_plan()
        if number >= (plan.batches or 0):
            self._skip_from(batches, number, "the loop no longer needs this batch")
        in_order = not batches.loop.ctx.parallel
        if in_order:
            self._await_turn(batches, number)
        elif not batches.loop.node.keep_going:
            self._stop_after_failure(batches, number)
        position, base = batches.start_of(number)
        if position.outcome:
            self._skip_from(batches, number, "the loop has ended")
        try:
            progress = batches.run(number, position, base)
        except RunError:
            self._spare_finished(batches, number)
            raise
        finally:
            self._show(batches.label(number, planned))
        if in_order and not batches.task.is_first_start:
            self._check_successor(batches, number, progress.handover)
        if in_order and progress.position.outcome and (unused := range(number + 1, plan.batches or 0)):
            raise DownstreamTasksSkipped(tasks=[(self.task_id, later) for later in unused])

    def _show(self, label: str) -> None:
        self.batch = {**self.batch, "label": label[:_LABEL_COLUMN]}

    def _states(self, batches: Batches) -> dict[int, str | None]:
        return {int(key.rpartition("_")[2]): state for key, state in batches.task.states([self.task_id]).items()}

    def _spare_finished(self, batches: Batches, number: int) -> None:
        """Marking a run as failed also fails the batches that had succeeded. Clearing those asks for no repeat."""
        for other, state in self._states(batches).items():
            if state == "failed" and (other < number or batches.loop.ctx.parallel):
                batches.withdraw_confirmation(other)

    @staticmethod
    def _check_successor(batches: Batches, number: int, handover: str) -> None:
        """``finish`` would report this, but not if it has been left out of the clear."""
        finish = batches.task.package.ends[batches.loop.ctx.path].last
        successor = batches.get(number + 1)
        if successor and successor.base != handover and batches.task.states([finish]).get(finish) == "success":
            batches.refuse_stale(number + 1)

    def _stop_after_failure(self, batches: Batches, number: int) -> None:
        """Start no new batch once one has failed for good. One that has begun can always be resumed."""
        failed = [other for other, state in self._states(batches).items() if state == "failed"]
        if failed and not batches.get(number) and (culprits := [other for other in failed if batches.get(other)]):
            title = batches.loop.ctx.title
            batches.task.fail_quietly(f"batch {min(culprits)} of {title} has failed; clear the failed tasks")

    def _await_turn(self, batches: Batches, number: int) -> None:
        task = batches.task
        cleared = task.dag_run.clear_number
        if not cleared and (number == 0 or "success" in task.states([self.task_id], number - 1).values()):
            return
        states = self._states(batches)
        if "restarting" in states.values():  # it runs until its next heartbeat
            wait(task)
        for earlier in range(number):
            state = states.get(earlier)
            if state == "skipped":
                self._skip_from(batches, number, f"batch {earlier} was skipped")
            # One instance runs what is skipped here, for which a timeout that is meant for one batch is too short.
            if state == "failed" and not self.execution_timeout and not batches.get(earlier + 1):
                self._skip_from(batches, earlier + 1, f"batch {earlier} has failed; cleared, it runs the rest too")
            if state in ("failed", "upstream_failed", "removed"):
                task.fail_quietly(f"batch {earlier} of {batches.loop.ctx.title} has failed; clear the failed tasks")
            if state != "success":
                progress = batches.get(earlier)
                wait(task, progress.wake_at if progress else None)
        later = {states.get(each) for each in range(number + 1, batches.plan.batches or 0)}
        if later == {"skipped"} and not batches.get(number + 1):
            batches.make_last(number)

    def _skip_from(self, batches: Batches, first: int, reason: str) -> NoReturn:
        """Skip this instance, and in one call all that wait from ``first`` on: each would take a second to start."""
        waiting = (other for other, state in self._states(batches).items() if other >= first and state in _WAITING)
        compat.skip_instances(self.task_id, waiting)
        raise AirflowSkipException(reason)


class EndIterationOperator(BaseOperator):
    """With ``mode="tasks"`` and ``parallel``, records what one iteration has done."""

    custom_operator_name = "End iteration"

    def execute(self, context: Context) -> None:
        loop_has_ended()


def loop_has_ended() -> bool:
    """End this iteration, and test the loop's condition."""
    return cast(StepTaskHost, host_of(get_current_context())).end_iteration().outcome is not None


class FinishOperator(BaseOperator):
    """Checks that every iteration is accounted for, and publishes the loop's variables and output."""

    custom_operator_name = "Finish loop"
    operator_extra_links = (LoopsLink(),)

    def execute(self, context: Context) -> Any:
        batches = _batches(context)
        task = batches.task
        batches.skip_with_plan()
        if self.trigger_rule == "all_done" and _FAILED & set(task.states(self.upstream_task_ids).values()):
            if batches.loop.node.keep_going and batches.find_plan():
                batches.load_plan()
                report_failures(task, task.new_run(batches.gather(whole=False)))
            task.fail_quietly(f"{batches.loop.ctx.title} has not run all its iterations; clear the failed tasks")
        batches.load_plan()
        run = task.new_run(batches.gather())
        with task.running(run, lambda wake_at: None):
            outcome = run.execute()
        assert outcome
        task.publish(run, outcome)
        task.report(outcome)
        outlets.emit(task, run, outcome)
        return output_of(task, run)
