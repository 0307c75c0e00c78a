"""Refuses a loop in which ``only_new`` could not be right."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Effect
from airflow_ssis_provider.engine.precedence import ancestors
from airflow_ssis_provider.engine.sequence import reports_failure
from airflow_ssis_provider.engine.staging import check_shared
from airflow_ssis_provider.engine.user_code import assignments
from airflow_ssis_provider.model.nodes import Loop, Mode

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable


def check_place(ctx: CompileContext, reads_xcom: bool) -> None:
    """:param reads_xcom: its folder or its pattern comes from another step"""
    for above in ctx.outward():
        if isinstance(above.node, Loop) and above.node.mode is Mode.TASKS:
            raise ctx.refuse('mode="tasks" cannot honour only_new; use the default mode')
        if above is not ctx and (above.parallel or above.event or above is ctx.transaction):
            raise ctx.refuse(
                f"only_new cannot work inside {above.title}, which is parallel, a transaction or a handler; "
                "make it the outer loop, with recurse=True for several folders"
            )
        if above is not ctx and above.node.kind in ("Foreach", "ForLoop") and not (reads_xcom or _follows(ctx, above)):
            raise ctx.refuse(
                f"only_new would give all new files to the first iteration of {above.title}, and none to the "
                "others; make it the outer loop, or put a variable of that loop in its folder or pattern"
            )


def check_body(loop: LoopExecutable) -> None:
    ctx, uses = loop.ctx, loop.uses
    if loop.node.max_error_count != 1:
        check_shared(ctx, uses.nodes, "with only_new, a file")
    for key in sorted(uses.set_by(uses.nodes) & ctx.scope.by_key.keys()):
        if ctx.scope.by_key[key].declaration.persist and uses.only_added_to(key):
            raise ctx.refuse(
                f"only_new remembers a file even if its run fails, but what it has added to "
                f"{ctx.short_name(key)!r} would then be lost; keep that total in a table"
            )
    if gate := _doubtful_gate(loop):
        raise ctx.refuse(
            f"only_new cannot tell whether a file is finished when the constraint before {gate!r} turns it down. "
            "To leave it for the next run, raise ContinueLoop or use @task.short_circuit. To have it count as "
            "finished, add a path for the other case, if only to an EmptyOperator"
        )


def _follows(ctx: CompileContext, outer: CompileContext) -> bool:
    """Whether a loop's settings read anything that differs between the iterations of a loop around it."""
    assigned = filter(None, map(outer.scope.lookup, assignments(outer.functions).names))
    changing = outer.writes | outer.control_keys | {variable.symbol.key for variable in assigned}
    return any(outer.owns(key) or key in changing for key in ctx.inputs)


def _doubtful_gate(loop: LoopExecutable) -> str | None:
    """Find the step whose constraint alone decides whether anything is done after code that may only be a check."""
    before = ancestors(child.node for child in loop.children)
    gated = [child for child in loop.children if any(c.expression for c in child.node.constraints)]
    for gate in gated:
        others = [each for each in loop.children if each is not gate and gate.name not in before[each.name]]
        effects = [each.ctx.effects for each in others]
        if (
            all(each.name in before[gate.name] or reports_failure(each.node) for each in others)
            and any(Effect.UNKNOWN in each for each in effects)
            and not any(each & Effect.CHANGES for each in effects)
        ):
            return gate.ctx.path
    return None
