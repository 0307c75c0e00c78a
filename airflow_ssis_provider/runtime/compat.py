"""Every use of Airflow that is not public API, or that differs between 3.2, 3.3 and 3.4."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import structlog
from airflow import __version__
from airflow.sdk import DAG, BaseOperator, Context, TaskGroup, XComArg, exceptions
from airflow.sdk.bases.operator import ExecutorSafeguard
from airflow.sdk.definitions._internal.contextmanager import DagContext, TaskGroupContext
from airflow.sdk.definitions._internal.setup_teardown import SetupTeardownContext
from airflow.sdk.definitions.mappedoperator import MappedOperator
from airflow.sdk.definitions.taskgroup import MappedTaskGroup

from airflow_ssis_provider.exceptions import DefinitionError

__all__ = ["MappedOperator", "Operator"]

Operator = BaseOperator | MappedOperator

HAS_LOOPS = find_spec("airflow.sdk.definitions._internal.loop") is not None  # 3.4, which also brought Dag importers
# From 3.3, where waiting for a person has a state of its own.
AWAITING_INPUT: tuple[type[BaseException], ...] = tuple(filter(None, [getattr(exceptions, "TaskAwaitingInput", None)]))
WAITS_FOR_REMOVED = __version__.startswith("3.2.")  # a task never starts after a mapped one that has lost instances
CLEAR_DROPS_XCOM = HAS_LOOPS  # before 3.4, the XComs of a cleared task stay until it starts again
_CONTEXT = "_AIRFLOW_PROCESS_CONTEXT"


def require_3_4(feature: str, otherwise: str) -> None:
    if not HAS_LOOPS:
        raise DefinitionError(f"{feature} needs Airflow 3.4 or later; {otherwise}")


def current_dag() -> DAG | None:
    return DagContext.get_current()


def current_group(dag: DAG) -> TaskGroup:
    return TaskGroupContext.get_current(dag) or dag.task_group


@contextmanager
def metadata_database() -> Iterator[None]:
    """Outside a task, Airflow looks for connections and variables in its own database only when told to."""
    before = os.environ.get(_CONTEXT)
    os.environ.setdefault(_CONTEXT, "server")
    try:
        yield
    finally:
        if before is None:
            del os.environ[_CONTEXT]


@contextmanager
def outside_dag() -> Iterator[None]:
    """Operators made here join no DAG, and no ``with teardown:`` block."""
    DagContext.push(None)  # type: ignore[arg-type]
    in_block, SetupTeardownContext.active = SetupTeardownContext.active, False
    try:
        yield
    finally:
        SetupTeardownContext.active = in_block
        DagContext.pop()


def before_validation(dag: DAG, hook: Callable[[], None]) -> None:
    """Airflow has no event for "the DAG is complete", but it validates every DAG that it parses or tests."""

    def validate() -> None:
        hook()
        type(dag).validate(dag)

    object.__setattr__(dag, "validate", validate)


def is_repeated(group: TaskGroup) -> bool:
    """Whether Airflow runs the group's tasks more than once in a run."""
    return isinstance(group, MappedTaskGroup) or is_looped(group)


def is_looped(group: TaskGroup) -> bool:
    """Whether it is one of Airflow's own loops, whose XComs a task outside cannot read by index."""
    return hasattr(group, "gate_task_id")


def loop_gate(group: TaskGroup) -> BaseOperator:
    return group.dag.task_dict[group.gate_task_id]  # type: ignore[attr-defined, return-value]


def unregister(dag: DAG, member: Operator | TaskGroup) -> None:
    """Take a task or a group out of its DAG. It still believes that it belongs there."""
    if member.task_group:
        member.task_group.children.pop(member.node_id, None)
    for task in member.iter_tasks() if isinstance(member, TaskGroup) else [member]:
        dag.task_dict.pop(task.task_id, None)
        for block in SetupTeardownContext.context_map.values():
            block[:] = [each for each in block if each is not task]


def register(dag: DAG, group: TaskGroup, task: Operator) -> None:
    """Put a task that was taken out back in, under another group and with the id that it had."""
    task.task_group = None
    group.add(task)
    dag.task_dict[task.task_id] = task


@contextmanager
def executing(operator: BaseOperator, context: Context) -> Iterator[None]:
    """Make an operator the one that runs, as Airflow's task runner does."""
    from airflow.sdk.execution_time.context import set_current_context

    token = ExecutorSafeguard.tracker.set(operator)
    try:
        with set_current_context(context):
            yield
    finally:
        ExecutorSafeguard.tracker.reset(token)


@contextmanager
def diverted_logs(take: Callable[[int, str, Callable[[str], Any]], None]) -> Iterator[None]:
    """Give ``take`` each line in place of the log: its level, its final text, and a function that writes it."""

    def from_structlog(logger: Any, method: str, line: Any) -> Any:
        if not isinstance(line, str | bytes):
            return line
        write, level = getattr(logger, method), structlog.processors.NAME_TO_LEVEL.get(method, logging.ERROR)
        if isinstance(line, str):
            take(level, line, write)
        else:
            take(level, line.decode(), lambda text: write(text.encode()))
        raise structlog.DropEvent

    def from_stdlib(record: logging.LogRecord) -> bool:
        try:
            line = handler.format(record)
        except Exception:
            return True  # the handler reports it
        take(record.levelno, line, lambda text: (handler.stream.write(f"{text}\n"), handler.flush()))
        return False

    # Loggers that are already in use keep this very list.
    processors = structlog.get_config()["processors"]
    handler: Any = next((each for each in logging.root.handlers if each.name == "default"), logging.NullHandler())
    processors.append(from_structlog)
    handler.addFilter(from_stdlib)
    try:
        yield
    finally:
        handler.removeFilter(from_stdlib)
        processors.remove(from_structlog)


def log_has_own_channel() -> bool:
    """Under a supervisor it has. Under ``dag.test()`` the log is printed, to whatever ``sys.stdout`` is just then."""
    return getattr(structlog.get_config()["logger_factory"], "io", None) is not None


def threads_may_ask() -> bool:
    """
    Whether a second thread may use the channel to the supervisor.

    That of ``dag.test()`` has no lock, and once asyncio has used the real one, a step that finds it busy may fail.
    """
    return hasattr(channel := _channel(), "_thread_lock") and getattr(channel, "_loop_thread_id", None) is None


def is_asking() -> bool:
    """Whether a request to the supervisor is under way. An exception that broke into it would ruin the channel."""
    channel = _channel()  # that of dag.test() is taken away while it serves a request
    return channel is None or (hasattr(channel, "_thread_lock") and channel._thread_lock.locked())


def _channel() -> Any:
    return getattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS", None)


def fetch_variable(key: str) -> str | None:
    """Ask the API server for a Variable. ``Variable.get`` answers for any failure as it does for a missing one."""
    from airflow.sdk.execution_time.comms import ErrorResponse, GetVariable

    answer = _channel().send(GetVariable(key=key))
    if isinstance(answer, ErrorResponse):
        if answer.error is exceptions.ErrorType.VARIABLE_NOT_FOUND:
            return None
        raise exceptions.AirflowRuntimeError(answer)
    return answer.value  # type: ignore[no-any-return]


def put_variable(key: str, text: str, description: str) -> None:
    """``Variable.set`` asks each secrets backend first, and on 3.2 only logs a failure."""
    from airflow.sdk.execution_time.comms import PutVariable

    _channel().send(PutVariable(key=key, value=text, description=description))


def skip_instances(task_id: str, indexes: Iterable[int]) -> None:
    """Skip mapped instances that have not started. ``DownstreamTasksSkipped`` would also make this task a success."""
    from airflow.sdk.execution_time.comms import SkipDownstreamTasks

    if instances := [(task_id, index) for index in indexes]:
        _channel().send(SkipDownstreamTasks(tasks=list(instances)))


def with_fallback(output: XComArg, fallback: Callable[[Any], Any]) -> XComArg:
    """Let a task that is mapped over an XCom start when that is gone. Airflow would fail it with a ``KeyError``."""
    vars(output)["resolve"] = partial(_resolve_or, output, fallback)
    return output


def _resolve_or(output: XComArg, fallback: Callable[[Any], Any], context: Any) -> Any:
    value = type(output).resolve(output, context)
    return value if isinstance(value, list) else fallback(context)


@contextmanager
def replacing_xcom(backend: Any, **place: Any) -> Iterator[None]:
    """
    Once an XCom has been set, remove the object that held its earlier value.

    Only for common.io's backend: with another, a new reference may name the same object as the old one.
    """
    if all(kind.__name__ != "XComObjectStorageBackend" for kind in backend.__mro__):
        yield
        return
    old = backend._get_xcom_db_ref(**place)
    yield
    try:
        if isinstance(old.value, str) and old.value != backend._get_xcom_db_ref(**place).value:
            backend.purge(old)
    except Exception as error:  # the new value is stored, and the bucket may forbid deleting
        logging.getLogger(__name__).warning("The superseded XCom object %s stays: %s", old.value, error)


def task_state(context: Context) -> Any:
    """Give Airflow's store for a task's state, or None on 3.2, which has none."""
    return context.get("task_state_store")


def loop_index(context: Any) -> int:
    return int(context["loop"].index) - 1


def is_dag_test(dag_run: Any) -> bool:
    return bool(dag_run.triggering_user_name == "dag_test")


def partition_keys(outlet_events: Any) -> set[str]:
    """Give an asset's own set, to read or to add to. 3.2 has none."""
    return getattr(outlet_events, "partition_keys", set())


def override(target: Any, attributes: Mapping[str, Any]) -> None:
    """Set attributes of an operator or a task instance, whose own ``__setattr__`` would refuse or record them."""
    vars(target).update(attributes)


@contextmanager
def including(dag: DAG, tasks: Mapping[str, Operator], groups: Mapping[str, TaskGroup]) -> Iterator[None]:
    """Let the DAG find tasks and groups that have been taken out of it."""
    own = dag.task_dict, dag.task_group_dict
    dag.task_dict, dag.task_group_dict = {**tasks, **own[0]}, {**groups, **own[1]}
    try:
        yield
    finally:
        dag.task_dict, dag.task_group_dict = own


def skipped_by(operator: BaseOperator, take_xcom: Callable[[str], Any]) -> Iterable[str]:
    """Name the tasks that a branching operator skips, from the XCom in which it says so."""
    if not (decision := take_xcom("skipmixin_key")):
        return ()
    return decision.get("skipped") or operator.downstream_task_ids - set(decision.get("followed", ()))


def serde() -> Any:
    """It loads every serialiser, which parsing a DAG must not wait for."""
    import airflow.sdk.serde

    return airflow.sdk.serde


def execute_hooks(operator: BaseOperator) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
    """Return the ``pre_execute=`` and ``post_execute=`` that the operator was given."""
    return operator._pre_execute_hook, operator._post_execute_hook


def run_hook(hook: Callable[..., Any], context: Context, *more: Any) -> None:
    """Call a ``pre_execute`` or ``post_execute``, which may yield an asset's ``Metadata``."""
    from airflow.sdk.execution_time.callback_runner import create_executable_runner

    create_executable_runner(hook, context["outlet_events"], logger=structlog.get_logger("task")).run(context, *more)


def was_given(operator: BaseOperator, name: str) -> bool:
    """Whether the operator was made with this argument, be it its own or one of the ``default_args``."""
    return name in operator._BaseOperator__init_kwargs  # type: ignore[attr-defined]


def mask_at_source() -> None:
    """Airflow masks a task's log as it writes the file, but not the copy that LocalExecutor's scheduler prints."""
    from airflow.sdk.log import mask_logs

    processors = structlog.get_config()["processors"]
    if mask_logs not in processors:
        diverting = getattr(processors[-1], "__module__", None) == __name__
        processors.insert(-2 if diverting else -1, mask_logs)  # just before the line becomes text
        for formatter in (handler.formatter for handler in logging.root.handlers):
            if isinstance(formatter, structlog.stdlib.ProcessorFormatter):
                formatter.processors = (*formatter.processors[:-1], mask_logs, formatter.processors[-1])


def durations(ti: Any, task_ids: set[str]) -> list[tuple[str, int, float | None]]:
    """Say how long these tasks of the run took, which is all that shows a task that one of them has run again."""
    ended = ti.get_task_breadcrumbs(ti.dag_id, ti.run_id)
    return [(each["task_id"], each["map_index"], each["duration"]) for each in ended if each["task_id"] in task_ids]


def trigger_dag_run(request: Any, context: Context, ti: Any) -> str:
    """Do what ``TriggerDagRunOperator`` leaves to the task runner, and return the state that this gives the task."""
    from airflow.sdk.execution_time.task_runner import _handle_trigger_dag_run

    request.deferrable = False
    return str(_handle_trigger_dag_run(request, context, ti, structlog.get_logger("task"))[1].value)


def airflow_is_loading() -> bool:
    """Whether Airflow is importing a DAG file, and so will validate the DAGs that it makes."""
    return DagContext.current_autoregister_module_name is not None


def is_task_function(function: Any) -> bool:
    """Whether it has the ``@task`` decorator, so that calling it makes a task."""
    return hasattr(function, "_airflow_is_task_decorator")


def may_come_from_xcom(mapped: MappedOperator, name: str) -> bool:
    """Whether the instances of a mapped task can get this argument from an XCom."""
    given = mapped.expand_input.value
    if isinstance(given, XComArg):  # expand_kwargs(xcom_arg)
        owners: list[Any] = [mapped.dag, mapped.task_group]
        return name not in mapped.partial_kwargs and not any(name in each.default_args for each in owners if each)
    return isinstance(given, dict) and isinstance(given.get(name), XComArg)
