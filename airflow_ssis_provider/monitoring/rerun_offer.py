"""What the Loops tab must know to offer a rerun that will work. ``ui/static/rerun/offer.js`` reads it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.monitoring import unfinished
from airflow_ssis_provider.monitoring.record_store import optional, put
from airflow_ssis_provider.runtime import backlog, rerun

if TYPE_CHECKING:
    from airflow_ssis_provider.runtime.results import Result
    from airflow_ssis_provider.runtime.task_host import TaskHost

KEY = "ssis_rerun_offer"


def offer(task: TaskHost, result: Result) -> None:
    """Call it with what a task has published. Only a loop that has items to run again leaves an offer."""
    loop = task.executable
    if not (result.failed_items or result.listed) or not rerun.replays(loop):
        return
    with optional(f"The offer to run the failures of {loop.ctx.title} again"):
        if items := sum("values" in entry for entry in result.listed) or len(result.failed_items):
            own = {"path": loop.ctx.path, "label": loop.node.label or loop.name, "items": items}
            put(task.store(task.ti.task_id), KEY, own | {"stored": result.stored} | _about_dag(task))


def _about_dag(task: TaskHost) -> dict[str, Any]:
    package, loops = task.package, list(unfinished.outermost_loops(task))
    return {
        "backlog": backlog.key(task.ti.dag_id) if package.persists else None,
        "must_finish": [ends.last for loop, ends in loops if rerun.replays(loop)],
        "mapped_loops": [ends.last for _, ends in loops if task.dag.task_dict[ends.last].is_mapped],
        "others": [_other(task, path, why) for path, why in rerun.in_doubt(package).items()],
    }


def _other(task: TaskHost, path: str, why: str) -> dict[str, Any]:
    """What a Python task sets is only known from its result."""
    ctx, last = task.package.executables[path].ctx, task.package.ends[path].last
    writes = ctx.writes.union(task.upstream[last].writes if last in task.upstream else ())
    sets = sorted(ctx.short_name(key) for key in writes if key in ctx.scope.by_key and not ctx.owns(key))
    return {"path": path, "why": why, "mapped": task.dag.task_dict[last].is_mapped, "sets": sets}
