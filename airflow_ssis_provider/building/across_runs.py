"""Refuses a DAG in which work that one run leaves to the next would be lost on the way."""

from __future__ import annotations

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.sequence import walk
from airflow_ssis_provider.engine.staging import empties, users_of
from airflow_ssis_provider.runtime.registry import DagPackage

_REMEMBERS = "only_new remembers a file even if its run fails"


def check(package: DagPackage) -> None:
    for loop in package.executables.values():
        if isinstance(loop, LoopExecutable) and loop.ctx.memory:
            _check_staging(package, loop)
            _check_handover(package, loop)
        elif isinstance(loop, LoopExecutable) and loop.node.stop_after is not None and package.persists:
            _check_watermarks(package, loop)


def _check_staging(package: DagPackage, loop: LoopExecutable) -> None:
    """``only_new`` does not load a file again, so the next run must not empty the table that has its rows."""
    for step in _relatives(package, loop, upstream=True):
        if filled := [name for name in empties(step) if users_of(name, loop.uses.nodes, routines=False)]:
            raise loop.ctx.refuse(
                f"{_REMEMBERS}, and {step.path!r} would then empty {filled[0]} of that file's rows; "
                "empty it in the step that takes its rows, after the loop"
            )


def _check_handover(package: DagPackage, loop: LoopExecutable) -> None:
    """Nor must it leave a file's result to a later task in a place that ends with the run."""
    ctx, later = loop.ctx, _relatives(package, loop, upstream=False)
    lists = loop.uses.set_by(loop.uses.nodes) & loop.uses.read_by(later) & ctx.scope.by_key.keys()
    files = {name for step in loop.uses.nodes for name in step.fresh_files}
    places = [
        *(["what it collects"] if loop.node.collect and later else []),
        *(repr(ctx.short_name(key)) for key in sorted(lists) if ctx.scope.by_key[key].type.name == "Object"),
        *(name for name in sorted(files) if users_of(name, later, routines=False)),
    ]
    if places:
        raise ctx.refuse(
            f"{_REMEMBERS}, so that file's part of {places[0]} would never reach the tasks after the loop; "
            "let each iteration put its result in a table, or add it to a file with overwrite=False"
        )


def _check_watermarks(package: DagPackage, loop: LoopExecutable) -> None:
    """Only a Foreach with tasks of its own can list the items that ``stop_after`` has left."""
    ctx = loop.ctx
    if loop.node.kind == "Foreach" and ctx.path in package.ends and not ctx.loop:
        return
    holder = next(each for each in ctx.outward() if each.path in package.ends and not each.loop)
    around = [each.ctx for each in walk(package.executables[holder.path]) if ctx.loop or ctx not in each.ctx.outward()]
    progress = set() if ctx.loop else loop.uses.set_by(loop.uses.nodes) | ctx.control_keys
    for step in (*around, *_relatives(package, loop, upstream=False)):
        for key in sorted(loop.uses.set_by([step]) & step.scope.by_key.keys()):
            if step.scope.by_key[key].declaration.persist and progress.isdisjoint(loop.uses.read_by([step]) - {key}):
                way_out = "give stop_after to the outermost loop" if ctx.loop else "move it in each iteration"
                raise ctx.refuse(
                    f"stop_after may leave iterations undone, and {step.path!r} would move the persisted "
                    f"{step.short_name(key)!r} past them; {way_out}, or move it before this loop if they are unrelated"
                )


def _relatives(package: DagPackage, loop: LoopExecutable, *, upstream: bool) -> list[CompileContext]:
    """List the nodes that the tasks before or after a loop run."""
    ends = next(package.ends[ctx.path] for ctx in loop.ctx.outward() if ctx.path in package.ends)
    task = package.dag.task_dict[ends.first if upstream else ends.last]
    paths = {package.paths[task_id] for task_id in task.get_flat_relative_ids(upstream=upstream)}
    paths -= {ctx.path for ctx in loop.ctx.outward()}
    return [each.ctx for path in sorted(paths) for each in walk(package.executables[path])]
