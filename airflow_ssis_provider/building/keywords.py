"""The keywords of our operators and groups together with Airflow's, for editors and type checkers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Required, TypedDict

from airflow.sdk import DAG, TaskGroup

from airflow_ssis_provider.building.settings import ContainerSettings, LoopSettings, NodeSettings, SequenceSettings

Callbacks = Callable[..., Any] | Collection[Callable[..., Any]] | None


class _Common(TypedDict, total=False):
    dag: DAG | None
    default_args: dict[str, Any] | None
    doc_md: str | None


class TaskGroupKeywords(_Common, total=False):
    """Those of ``TaskGroup``, but for ``prefix_group_id``: every loop has tasks of the same names."""

    group_display_name: str
    parent_group: TaskGroup | None
    tooltip: str
    ui_color: str
    ui_fgcolor: str
    add_suffix_on_collision: bool


class TaskKeywords(_Common, total=False):
    """Those of ``BaseOperator`` that a group can pass on to its tasks."""

    owner: str
    email: str | Sequence[str] | None
    email_on_retry: bool
    email_on_failure: bool
    retries: int | None
    retry_delay: timedelta | float
    retry_exponential_backoff: float
    max_retry_delay: timedelta | float | None
    retry_policy: Any
    start_date: datetime | None
    end_date: datetime | None
    depends_on_past: bool
    ignore_first_depends_on_past: bool
    wait_for_past_depends_before_skipping: bool
    wait_for_downstream: bool
    params: MutableMapping[str, Any] | None
    priority_weight: int
    weight_rule: Any
    queue: str
    pool: str | None
    pool_slots: int
    sla: timedelta | None
    execution_timeout: timedelta | None
    on_execute_callback: Callbacks
    on_failure_callback: Callbacks
    on_success_callback: Callbacks
    on_retry_callback: Callbacks
    on_skipped_callback: Callbacks
    pre_execute: Callable[..., Any] | None
    post_execute: Callable[..., Any] | None
    trigger_rule: str
    resources: dict[str, Any] | None
    run_as_user: str | None
    map_index_template: str | None
    max_active_tis_per_dag: int | None
    max_active_tis_per_dagrun: int | None
    executor: str | None
    executor_config: dict[str, Any] | None
    do_xcom_push: bool
    multiple_outputs: bool
    inlets: Any
    outlets: Any
    doc: str | None
    doc_json: str | None
    doc_yaml: str | None
    doc_rst: str | None
    task_display_name: str | None
    logger_name: str | None
    allow_nested_operators: bool
    render_template_as_native_obj: bool | None


class OperatorKeywords(TaskKeywords, total=False):
    task_id: Required[str]
    task_group: TaskGroup | None


class DagKeywords(TypedDict, total=False):
    """Those of ``DAG`` that ``load_package`` passes on."""

    description: str | None
    default_args: dict[str, Any] | None
    start_date: datetime | None
    end_date: datetime | None
    template_searchpath: str | Iterable[str] | None
    template_undefined: type
    user_defined_macros: dict[str, Any] | None
    user_defined_filters: dict[str, Any] | None
    max_active_tasks: int
    max_active_runs: int
    max_consecutive_failed_dag_runs: int
    dagrun_timeout: timedelta | None
    deadline: Any
    sla_miss_callback: None
    catchup: bool
    on_success_callback: Callbacks
    on_failure_callback: Callbacks
    doc_md: str | None
    access_control: Mapping[str, Any] | None
    is_paused_upon_creation: bool | None
    jinja_environment_kwargs: dict[str, Any] | None
    render_template_as_native_obj: bool
    tags: Collection[str] | None
    owner_links: dict[str, str]
    auto_register: bool
    fail_fast: bool
    allowed_run_types: Collection[str] | None
    dag_display_name: str
    task_group: TaskGroup
    disable_bundle_versioning: bool
    rerun_with_latest_version: bool | None


class StepKeywords(NodeSettings, OperatorKeywords): ...


class LoopOperatorKeywords(LoopSettings, OperatorKeywords): ...


class SequenceKeywords(SequenceSettings, TaskGroupKeywords, TaskKeywords): ...


class LoopKeywords(LoopSettings, TaskGroupKeywords, TaskKeywords): ...


class HandlerKeywords(ContainerSettings, TaskGroupKeywords): ...
