"""Starts a DAG's tasks one at a time. Whether one may start is for the engine's rules to say."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, product
from typing import Any

from airflow.sdk.exceptions import AirflowTaskTerminated, AirflowTaskTimeout
from airflow.sdk.log import redact  # type: ignore[attr-defined]

from airflow_ssis_provider.building.node_task import NodeOperator
from airflow_ssis_provider.engine.precedence import TEARDOWN, decide, in_order
from airflow_ssis_provider.model.nodes import Constraint, Node, Status, Step
from airflow_ssis_provider.runtime import compat
from airflow_ssis_provider.runtime.embedded import fresh
from airflow_ssis_provider.runtime.task_host import RUN_CLASS, TaskHost
from airflow_ssis_provider.testing.result import Result
from airflow_ssis_provider.testing.scenario import Scenario
from airflow_ssis_provider.testing.supervisor import Instance, Supervisor, looped_group
from airflow_ssis_provider.testing.watching import Clock, WatchedRun, Watcher, visible

_STATUSES = {
    "success": Status.SUCCESS,
    "failed": Status.FAILURE,
    "skipped": Status.SKIPPED,
    "upstream_failed": Status.BLOCKED,
}
_STATES = {status: state for state, status in _STATUSES.items()}
_LAST = "(the end)"  # no task can have this id
_FAILED = ("failed", "upstream_failed")
# Airflow's runner takes any other for a failure of the task too, be it Ctrl-C or pytest.fail().
_TASK_ERRORS = (Exception, SystemExit, AirflowTaskTimeout, AirflowTaskTerminated, type(None))


class Scheduler:
    def __init__(self, scenario: Scenario, dag_run: Any) -> None:
        self._scenario, self._dag_run, self._tasks = scenario, dag_run, scenario.tasks
        self._supervisor = Supervisor(scenario, dag_run.run_id)
        self._watcher = Watcher(scenario.alone)
        self._upstream = {task_id: scenario.upstream(task_id) for task_id in self._tasks}
        self._branches = [task_id for task_id, task in self._tasks.items() if task.inherits_from_skipmixin]
        self._has_setups = any(task.is_setup for task in self._tasks.values())
        self._loop: Any = None  # the one of Airflow's own that is running
        self._pass, self._goes_on = 0, False
        self._error: str | None = None

    def run(self) -> Result:
        with compat.standing_alone(self._scenario.dag, self._supervisor):
            for group, task_ids in self._units(self._tasks, _repeating):
                if group and compat.is_looped(group):
                    self._run_loop(group, task_ids)
                else:
                    self._run_instances(group, task_ids)
            variables = self._final_variables() | self._watcher.variables
        ok = not any(each.state in _FAILED for leaf in self._leaves() for each in self._instances(leaf))
        return Result(ok, self._error, variables, self._watcher.steps, self._watcher.outputs)

    def _units(self, task_ids: Iterable[str], group_of: Callable[[Any], Any]) -> Iterator[tuple[Any, list[str]]]:
        """Put tasks in order, and keep together those for which ``group_of`` gives the same group."""
        groups = {task_id: group_of(self._tasks[task_id]) for task_id in task_ids}
        names = {task_id: group.node_id if group else task_id for task_id, group in groups.items()}
        units: dict[str, list[str]] = {}
        for task_id in self._in_order({task_id: task_id for task_id in groups}):
            units.setdefault(names[task_id], []).append(task_id)
        for name in self._in_order(names):
            yield groups[units[name][0]], units[name]

    def _in_order(self, names: dict[str, str]) -> list[str]:
        sources: dict[str, set[str]] = {name: set() for name in names.values()}
        for task_id, name in names.items():
            sources[name] |= {names.get(each, name) for each in self._upstream[task_id]} - {name}
        nodes = (Node(name=name, constraints=tuple(map(Constraint, before))) for name, before in sources.items())
        return [node.name for node in in_order(nodes, f"DAG {self._scenario.dag.dag_id!r}")]

    def _run_loop(self, group: Any, task_ids: list[str]) -> None:
        units, self._loop = list(self._units(task_ids, _mapping)), group
        for self._pass in count(1):
            self._goes_on = False
            for unit in units:
                self._run_instances(*unit)
            if not self._goes_on:
                break
            for task_id in task_ids:
                self._supervisor.passes[task_id].append({-1: Instance(self._tasks[task_id])})
        self._loop, self._pass = None, 0

    def _run_instances(self, mapped: Any, task_ids: list[str]) -> None:
        """:param mapped: the task or the group that Airflow would expand"""
        length = self._length(mapped, task_ids[0]) if mapped else None
        for task_id in task_ids:
            instances = self._supervisor.instances(task_id)
            if length:
                unexpanded = instances.pop(-1)
                instances |= {index: Instance(unexpanded.task, index, unexpanded.state) for index in range(length)}
            elif mapped:
                otherwise = "upstream_failed" if length is None else "skipped"
                instances[-1].state = instances[-1].state or self._refusal(instances[-1], mapped) or otherwise
        for index, task_id in product(range(length) if length else [-1], task_ids):
            instance = self._supervisor.instances(task_id)[index]
            instance.state = instance.state or self._refusal(instance, mapped)
            if not instance.state:
                self._run_instance(instance)

    def _length(self, mapped: Any, task_id: str) -> int | None:
        self._supervisor.current = instance = self._supervisor.instances(task_id)[-1]
        if instance.task.is_mapped + len(list(instance.task.iter_mapped_task_groups())) > 1:
            self._supervisor.refuse("needs a scheduler to map within a mapped group", "replace its container")
        length = compat.map_length(mapped, compat.task_try(instance.task, self._dag_run))
        if self._supervisor.refusal:
            raise self._supervisor.refusal
        return length

    def _refusal(self, instance: Instance, mapped: Any) -> str | None:
        """Give the state of an instance that does not start."""
        task, rule = instance.task, self._scenario.rules[instance.task.task_id]
        if self._error and self._scenario.dag.fail_fast and not task.is_teardown:
            return "skipped"

        def relevant(task_ids: Iterable[str]) -> dict[str, Instance]:
            """Within a mapped group, that is only the instance with the same index."""
            return {
                f"{task_id}/{each.index}": each
                for task_id in self._tasks.keys() & set(task_ids)
                for each in self._instances(
                    task_id, instance.index if _mapping(self._tasks[task_id]) is mapped else None
                )
            }

        sources = relevant(self._upstream[task.task_id])
        if rule != "always" and self._is_branched_off(instance, mapped):
            return "skipped"
        setups = relevant(each.task_id for each in _setups(task, rule)) if self._has_setups else {}
        statuses = {name: _STATUSES[each.state or "skipped"] for name, each in (sources | setups).items()}
        node = Node(name="", constraints=tuple(map(Constraint, sources)), join="all" if rule == "all_success" else rule)
        status = decide(node, statuses, bool, setups)
        return _STATES[status] if status else None

    def _is_branched_off(self, instance: Instance, mapped: Any) -> bool:
        """A branch with many instances skips nothing itself. The scheduler reads its choice from XCom."""
        task_id = instance.task.task_id
        branches = (each for name in self._branches if mapped for each in self._instances(name, instance.index))
        return any(
            task_id in compat.skipped_by(branch.task, branch.xcom)
            for branch in branches
            if branch.task.task_id in self._upstream[task_id] or _mapping(branch.task) is mapped
            if branch.task.is_mapped or compat.BRANCHES_IN_MAPPED_GROUPS
        )

    def _run_instance(self, instance: Instance) -> None:
        """Start it until it has ended: again for each retry, reschedule and deferral."""
        self._supervisor.current, self._watcher.instance = instance, instance.index + 1 or self._pass or None
        tries, reschedules = 1, 0
        resumption: dict[str, Any] = {}
        while instance.state not in _STATUSES:
            if not resumption:
                instance.xcoms.clear()
            task = instance.task if instance.task.is_mapped else fresh(instance.task)
            facts = {"task_reschedule_count": reschedules, "first_task_reschedule_start_date": instance.first_start}
            facts |= compat.loop_pass(self._loop, self._pass) if self._loop else {}
            ti = compat.task_try(task, self._dag_run, instance.index, tries, **facts, **resumption)
            message, resumption = self._start(instance, ti), {}
            if instance.state == "up_for_retry":
                tries, reschedules = tries + 1, 0
            elif instance.state == "up_for_reschedule":
                waited = max(message.reschedule_date - datetime.now(UTC), timedelta())
                instance.first_start, reschedules = (instance.first_start or ti.start_date) - waited, reschedules + 1
            elif instance.state == "deferred":
                instance.state, resumption = compat.await_trigger(message, ti)
            elif instance.state not in _STATUSES:
                self._supervisor.refuse("waits for a person", "replace it")
            elif decision := getattr(message, "loop_decision", None):
                self._goes_on = instance.state == "success" and not decision.stop

    def _start(self, instance: Instance, ti: Any) -> Any:
        clock, recorded = Clock(), len(self._watcher.steps)

        def report(state: str) -> None:
            instance.state = state

        report("running")
        context = ti.get_template_context()
        context[RUN_CLASS] = partial(WatchedRun, self._watcher, clock)
        message, error = compat.run_try(ti, context, clock, report)
        if self._supervisor.refusal:
            raise self._supervisor.refusal from None
        if not isinstance(error, _TASK_ERRORS):
            raise error
        if instance.state == "failed" and not self._error:
            self._error = self._alert(error or "it has failed")
        if status := Status.FAILURE if instance.state == "up_for_retry" else _STATUSES.get(instance.state or ""):
            self._record(status, context, recorded, by_engine=clock.run is not None)
        return message

    def _alert(self, error: object) -> str:
        text = str(redact(str(error) or type(error).__name__))
        for conn_id in sorted(self._supervisor.missing_connections):
            if f"'{conn_id}'" in text or f"`{conn_id}`" in text:
                text += f"\nIn a test, the connection is the environment variable AIRFLOW_CONN_{conn_id.upper()}."
        return text

    def _record(self, status: Status, context: Any, earlier: int, *, by_engine: bool) -> None:
        """Add what the engine has not seen: a task that ran outside it, and what became of a task's output."""
        ti, package, watcher = context["ti"], self._scenario.package, self._watcher
        path, output = package.paths[ti.task_id], ti.xcom_pull(ti.task_id, map_indexes=ti.map_index)
        if package.ends and package.ends[path].last != ti.task_id:
            return
        if not by_engine and (not package.executables or isinstance(package.executables[path].node, Step)):
            if not (status is Status.SKIPPED and self._was_not_admitted(context)):
                watcher.add(path, status, output)
        elif status is Status.FAILURE:
            recent = watcher.steps[earlier:]
            watcher.steps[earlier:] = [
                each._replace(status="failure", output=None) if each.path == path else each for each in recent
            ]
        elif output is not None:
            watcher.outputs[path] = output

    def _was_not_admitted(self, context: Any) -> bool:
        """Such a task skips itself once it has started, as only the engine can test its constraints."""
        host, task = context.get("ssis_task"), context["task"]
        return bool(host and (host.own_work or isinstance(task, NodeOperator) or task.task_id in self._scenario.merged))

    def _final_variables(self) -> dict[str, Any]:
        """Read them as a task after all the others would."""
        package = self._scenario.package
        if not (package.executables and self._tasks):
            return {}
        ti = compat.task_try(next(iter(self._tasks.values())), self._dag_run)
        context = ti.get_template_context()
        ti.task_id, package.paths[_LAST] = _LAST, self._scenario.alone
        host = _LastHost(context, package)
        return visible(host.new_run(host.inherited()), host.executable.ctx)

    def _instances(self, task_id: str, index: int | None = None) -> Iterable[Instance]:
        found = self._supervisor.instances(task_id)
        return found.values() if index is None else [found[index]] if index in found else []

    def _leaves(self) -> set[str]:
        """Airflow judges a run by its last tasks, apart from teardowns."""
        counted = {name for name, task in self._tasks.items() if not task.is_teardown or task.on_failure_fail_dagrun}
        leaves = counted.difference(*(self._upstream[task_id] for task_id in counted))
        return leaves or self._tasks.keys() - {each for before in self._upstream.values() for each in before}


class _LastHost(TaskHost):
    def _ancestors_of(self, task_id: str) -> set[str]:
        return set(self.dag.task_dict) if task_id == _LAST else super()._ancestors_of(task_id)


def _mapping(task: Any) -> Any:
    """Give the task or the group whose expansion makes a task's instances, if any does."""
    return task if task.is_mapped else task.get_closest_mapped_task_group()


def _repeating(task: Any) -> Any:
    return looped_group(task) or _mapping(task)


def _setups(task: Any, rule: str) -> Iterable[Any]:
    return (
        (each for each in task.upstream_list if each.is_setup) if rule == TEARDOWN else task.get_upstreams_only_setups()
    )
