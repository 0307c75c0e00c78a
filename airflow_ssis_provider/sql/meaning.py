"""Rewrites what sqlglot would pass on unchanged, although the other database gives it another meaning."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp, parse_one
from sqlglot.errors import UnsupportedError

from airflow_ssis_provider.sql.dialect import TranslationTarget
from airflow_ssis_provider.sql.operands import Operand, Operands, of_type

# Gives the node that takes another's place. It is called once the nodes inside have been replaced.
Change = Callable[[Any], Any]


def keep_meaning(tree: Any, target: TranslationTarget, kind: Operands) -> None:
    """Every kind is found before anything changes, and innermost first, so that a long sum does not recurse."""
    nodes = reversed(list(tree.find_all(*_RULES)))
    changes = [(node, _RULES[type(node)](node, target, kind)) for node in nodes if type(node) in _RULES]
    for node, change in changes:
        if change:
            place = node.replace(exp.null())
            place.replace(change(node))


def _written(template: str, target: TranslationTarget, **parts: Any) -> Any:
    return exp.replace_placeholders(parse_one(template, read=target.name), **parts)


def _of_unknown_type(node: Any) -> UnsupportedError:
    return UnsupportedError(f"{node.sql('tsql')} depends on types that are not known; CAST its operands")


def _plus_or_minus(node: Any, target: TranslationTarget, kind: Operands) -> Change | None:
    if kind(node) is Operand.MOMENT and not target.strict_types:
        raise UnsupportedError(f"{node.sql('tsql')} would treat a date as a number; use DATEADD")
    if isinstance(node, exp.Sub) or kind(node) > Operand.UNKNOWN:
        return None
    if kind(node) is Operand.UNKNOWN and not _has_words(node):
        if target.strict_types:  # the database will refuse it if it is text
            return None
        raise _of_unknown_type(node)
    return lambda add: exp.DPipe(this=add.left, expression=add.right)


def _has_words(node: Any) -> bool:
    """T-SQL could not add a number to these."""
    parts = node.walk(prune=lambda each: not isinstance(each, exp.Add | exp.Paren))
    return any(each.is_string and not re.search(r"\d", each.name) for each in parts)


def _divide(node: Any, target: TranslationTarget, kind: Operands) -> Change | None:
    if not target.has_decimals and kind(node) is Operand.FRACTION:
        return lambda div: exp.Div(this=exp.cast(div.left, "double"), expression=div.right, typed=True)
    if target.whole_division or kind(node) is Operand.FRACTION:
        return None
    if kind(node) is not Operand.WHOLE:
        raise _of_unknown_type(node)
    return lambda div: exp.IntDiv(this=div.left, expression=div.right)


def _average(node: Any, target: TranslationTarget, kind: Operands) -> Change | None:
    windowed = isinstance(node.parent, exp.Window) and node.arg_key == "this"
    if windowed or not isinstance(node.this if isinstance(node, exp.Window) else node, exp.Avg):
        return None
    if kind(node) in (Operand.UNKNOWN, Operand.NUMBER):
        raise _of_unknown_type(node)
    return (lambda mean: _written(target.truncated, target, x=mean)) if kind(node) is Operand.WHOLE else None


def _cast(node: Any, target: TranslationTarget, kind: Operands) -> Change | None:
    to, sizes = of_type(node.to), [each.name for each in node.to.expressions if each.name.isdecimal()]
    if Operand.WHOLE <= to <= Operand.FRACTION and kind(node.this) is Operand.MOMENT:
        raise UnsupportedError(f"{node.sql('tsql')} would treat a date as a number; use DATEDIFF")
    template = None
    if node.to.is_type(exp.DataType.Type.BIT):
        template = "CAST((:x) <> 0 AS INTEGER)"
    elif to is Operand.WHOLE and kind(node.this) not in (Operand.WHOLE, Operand.TEXT):
        template = target.truncated  # T-SQL truncates, where others round
    elif to is Operand.MOMENT and not node.to.is_type("date"):
        template = target.casts.get("time" if node.to.is_type("time") else "datetime")
    elif (sizes and to is Operand.TEXT) or node.to.is_type("decimal"):
        template = target.casts.get("text" if to is Operand.TEXT else "decimal", "").format(*sizes, 0, 0)
    return (lambda cast: _written(template, target, x=cast.this)) if template else None


def _length(node: Any, target: TranslationTarget, kind: Operands) -> Change:
    return lambda length: exp.Length(this=exp.Trim(this=length.this, position="TRAILING"))


def _difference(node: Any, target: TranslationTarget, kind: Operands) -> Change:
    if node.text("unit").lower() not in ("day", "dd", "d"):
        raise UnsupportedError("DATEDIFF counts the boundaries crossed, which is translated only for days")

    def bare(end: Any) -> Any:
        return end.this if isinstance(end, exp.TimeStrToTime) else end

    return lambda days: _written(target.days, target, x=bare(days.this), y=bare(days.expression))


def _like(node: Any, target: TranslationTarget, kind: Operands) -> None:
    if any("[" in each.name for each in node.expression.find_all(exp.Literal)):
        raise UnsupportedError("only T-SQL's LIKE has [ ] for a set of characters")


_RULES: dict[Any, Callable[[Any, TranslationTarget, Operands], Change | None]] = {
    exp.Add: _plus_or_minus,
    exp.Sub: _plus_or_minus,
    exp.Div: _divide,
    exp.Avg: _average,
    exp.Window: _average,
    exp.Cast: _cast,
    exp.Length: _length,
    exp.DateDiff: _difference,
    exp.Like: _like,
}
