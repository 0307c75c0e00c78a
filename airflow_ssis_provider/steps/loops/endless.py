"""Refuses a loop whose condition nothing can change."""

from __future__ import annotations

from typing import Any, cast

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.user_code import assignments, only_reads
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.model.variables import Variable
from airflow_ssis_provider.steps.loops.condition import Condition, is_bounded


def require_change(ctx: CompileContext, condition: Condition, given: Any, counter: str | None = None) -> None:
    """
    Call it once the loop's steps and handlers are compiled.

    :param given: the condition as it was written
    :param counter: for a For Loop, the key that its ``assign`` sets, or empty text
    """
    if ctx.ssis_rules or cast(Loop, ctx.node).as_written:
        return
    read = _variables(ctx, condition, given)
    if (bounded := is_bounded(ctx)) and (counter is not None or not any(_is_unset(ctx, each) for each in read)):
        return
    keys = {variable.symbol.key for variable in read}
    if not keys or keys & {*ctx.writes, counter, ctx.variable("System::Iteration").symbol.key}:
        return
    if _may_be_handled(ctx) and any(not (each.symbol.read_only or ctx.owns(each.symbol.key)) for each in read):
        return
    python = assignments(ctx.functions)
    assigned = {variable.symbol.name.rpartition("::")[2] for variable in read}
    if not python.complete or assigned & {str(name).rpartition("::")[2].strip("@[]") for name in python.names}:
        return
    names = [ctx.short_name(each.symbol.key) for each in read if not each.symbol.read_only]
    if not names:
        way_out = "test a variable that a step writes"
    elif counter is None:
        way_out = f"have a step write {names[0]!r}, as with row_count={names[0]!r} or ssis.{names[0]} = ..."
    else:
        way_out = f'give it assign="@{names[0]} = @{names[0]} + 1", have a step write {names[0]!r}'
    problem = f"nothing in it changes what its condition {condition.text!r} reads"
    if bounded:
        raise ctx.refuse(f"{problem}, so that is the same after every iteration; {way_out}")
    raise ctx.refuse(
        f"{problem}, so it would never end once that is true; {way_out}, or bound the loop with max_iterations="
    )


def _is_unset(ctx: CompileContext, variable: Variable) -> bool:
    return ctx.owns(variable.symbol.key) and not variable.symbol.read_only and not variable.initial


def _may_be_handled(ctx: CompileContext) -> bool:
    """The handlers above a loop run for its steps too. They are compiled after it, and may be written after it."""
    alone = not getattr(ctx.root.node, "children", ())
    return alone or any(above.node.handlers for above in ctx.outward() if above is not ctx)


def _variables(ctx: CompileContext, condition: Condition, given: Any) -> list[Variable]:
    """List what the condition reads, the loop's own first, or nothing if more than an assignment could change it."""
    if callable(given):
        found = [ctx.scope.lookup(str(name)) for name in sorted(only_reads(given) or (), key=str)]
    else:
        found = [] if condition.volatile else [ctx.scope.by_key.get(key) for key in sorted(condition.reads)]
    known = [each for each in found if each and not each.symbol.compute and each.type.name != "Object"]
    return sorted(known, key=lambda each: not ctx.owns(each.symbol.key)) if len(known) == len(found) else []
