"""The tasks around a sequence whose children are tasks, and around a whole package."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import cast

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_ssis_provider.building.hosts import host_of
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import SequenceExecutable
from airflow_ssis_provider.model.nodes import Status, child_path
from airflow_ssis_provider.monitoring import history, unfinished
from airflow_ssis_provider.runtime import backlog, outlets, persistence
from airflow_ssis_provider.runtime.held_lines import defuse
from airflow_ssis_provider.runtime.results import outcome_of
from airflow_ssis_provider.runtime.task_host import TaskHost


class StartOperator(BaseOperator):
    """Enters a sequence, if its constraints hold and it is not disabled."""

    custom_operator_name = "Start"

    def execute(self, context: Context) -> None:
        task = host_of(context)
        sequence = cast(SequenceExecutable, task.executable)
        run = task.new_run(task.inherited())
        task.admit(run)
        if sequence.settings(run).disabled:
            task.publish(run, Outcome(Status.SUCCESS))
            raise AirflowSkipException(f"{sequence.ctx.title} is disabled")
        with task.running(run, lambda wake_at: None):
            fired = sequence.begin(run)
        run.values.written.update(key for key in run.values if key == sequence.start_key)
        if fired and fired.failed:
            cause = defuse(str(fired.failed[0].cause))
            raise AirflowFailException(f"an OnPreExecute handler of {sequence.ctx.title} has failed: {cause}")
        task.publish(run, None)


class EndOperator(BaseOperator):
    """Judges a sequence by its children. For a package this is the run's verdict, and saves persisted variables."""

    custom_operator_name = "Finish"
    _alerted = True  # whether another task's failure explains this one's

    def execute(self, context: Context) -> None:
        task = host_of(context)
        sequence = cast(SequenceExecutable, task.executable)
        run = task.new_run(task.inherited())
        run.final_try = True
        outcome = self._before_entry(task) or self._judge(task, sequence, run)
        task.publish(run, outcome)
        if outcome.status is Status.BLOCKED and not self._start_skipped:
            task.fail_quietly(f"{sequence.ctx.title} did not run, because a task before it failed")
        if outcome.status is Status.FAILURE or (sequence.ctx.parent is None and outcome.cause):
            message = defuse(f"{sequence.ctx.title} has failed: {outcome.cause or 'too many errors'}")
            if self._alerted and outcome.status is Status.FAILURE:
                task.fail_quietly(message)
            raise AirflowFailException(message)
        task.report(outcome)
        outlets.emit(task, run, outcome)
        if sequence.ctx.parent is None and task.package.persists:
            _persist(task, run)

    def _before_entry(self, task: TaskHost) -> Outcome | None:
        """Return the outcome of a sequence that was never entered."""
        path = task.executable.ctx.path
        start = task.package.ends[path].first
        state = "success" if start == self.task_id else task.states([start]).get(start)
        self._start_skipped = state == "skipped"
        if state == "success":
            return None
        result = task.result_of(start)
        if state == "skipped" and result and result.outcome:
            return result.outcome
        return outcome_of(path, state, state, result)

    def _judge(self, task: TaskHost, sequence: SequenceExecutable, run: Run) -> Outcome:
        outcomes = task.outcomes(sequence.ctx, [child.name for child in sequence.children])
        for child in sequence.children:
            result = task.result_of(task.package.ends[child.ctx.path].first)
            now = {name: outcomes[name].status for name in result.decided} if result else {}
            if result and now != result.decided and child.admit(run, now) is None:
                raise AirflowFailException(
                    f"{child.ctx.title} was skipped on results that have changed since; clear it with its downstream"
                )
        if task.package.judges_by_state and sequence.ctx.parent is None:
            failed = {name for name, o in outcomes.items() if o.status is Status.FAILURE or o.cause}
            outcomes = {name: replace(o, errors=int(name in failed)) for name, o in outcomes.items()}
        self._alerted = any(outcome.status is Status.FAILURE for outcome in outcomes.values())
        outcome = sequence.judge(run, outcomes)
        if outcome.status is Status.SUCCESS and not outcome.errors and not outcome.jump:
            _check_none_blocked(task, outcomes)
        with task.running(run, lambda wake_at: None):
            return sequence.conclude(run, outcome)


def _persist(task: TaskHost, run: Run) -> None:
    results = task.upstream.values()
    done = {each for result in results for each in result.run_again}
    failed = (entry for result in results for entry in result.listed)
    marked = (backlog.never_ran(task, run, loop.ctx.path, problem) for loop, problem in unfinished.marked(task))
    backlog.update(task, run, chain(failed, marked), done)
    if not task.is_rerun:  # it has seen only old items
        history.note_saved(task, run, persistence.save(task.dag_run, run.root.ctx.scope, run.values, task.origin))


def _check_none_blocked(task: TaskHost, outcomes: dict[str, Outcome]) -> None:
    if any(outcome.status is Status.FAILURE for outcome in outcomes.values()):
        return
    prefix = task.executable.ctx.path
    for name, outcome in outcomes.items():
        first = task.package.ends[child_path(prefix, name)].first
        if outcome.status is Status.BLOCKED and not ((result := task.result_of(first)) and result.decided):
            raise AirflowFailException(f"{first!r} has not run, though nothing before it has failed; clear it")
