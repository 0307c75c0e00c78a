"""Rewrites what sqlglot would pass on unchanged, although the other database gives it another meaning."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp, parse_one
from sqlglot.errors import UnsupportedError

from airflow_ssis_provider.sql.operands import Operand, Operands, of_type

_TRUNCATED = {
    "sqlite": "CAST(:x AS INTEGER)",
    "mysql": "CAST(TRUNCATE(:x, 0) AS SIGNED)",
    "postgres": "CAST(TRUNC(CAST(:x AS NUMERIC)) AS BIGINT)",
}
_DAYS = {
    "sqlite": "CAST(JULIANDAY(DATE(:x)) - JULIANDAY(DATE(:y)) AS INTEGER)",
    "mysql": "DATEDIFF(:x, :y)",
    "postgres": "(CAST(:x AS DATE) - CAST(:y AS DATE))",
}

# Gives the node that takes another's place. It is called once the nodes inside have been replaced.
Change = Callable[[Any], Any]


def keep_meaning(tree: Any, target: str, kind: Operands) -> None:
    """Every kind is found before anything changes, and innermost first, so that a long sum does not recurse."""
    nodes = reversed(list(tree.find_all(*_RULES)))
    changes = [(node, _RULES[type(node)](node, target, kind)) for node in nodes if type(node) in _RULES]
    for node, change in changes:
        if change:
            place = node.replace(exp.null())
            place.replace(change(node))


def _written(template: str, target: str, **parts: Any) -> Any:
    return exp.replace_placeholders(parse_one(template, read=target), **parts)


def _of_unknown_type(node: Any) -> UnsupportedError:
    return UnsupportedError(f"{node.sql('tsql')} depends on types that are not known; CAST its operands")


def _plus_or_minus(node: Any, target: str, kind: Operands) -> Change | None:
    if kind(node) is Operand.MOMENT and target != "postgres":
        raise UnsupportedError(f"{node.sql('tsql')} would treat a date as a number; use DATEADD")
    if isinstance(node, exp.Sub) or kind(node) > Operand.UNKNOWN:
        return None
    if kind(node) is Operand.UNKNOWN and not _has_words(node):
        if target == "postgres":  # which refuses to add text
            return None
        raise _of_unknown_type(node)
    return lambda add: exp.DPipe(this=add.left, expression=add.right)


def _has_words(node: Any) -> bool:
    """T-SQL could not add a number to these."""
    parts = node.walk(prune=lambda each: not isinstance(each, exp.Add | exp.Paren))
    return any(each.is_string and not re.search(r"\d", each.name) for each in parts)


def _divide(node: Any, target: str, kind: Operands) -> Change | None:
    if target == "sqlite" and kind(node) is Operand.FRACTION:  # it holds a decimal 7.00 as a whole number
        return lambda div: exp.Div(this=exp.cast(div.left, "double"), expression=div.right, typed=True)
    if target != "mysql" or kind(node) is Operand.FRACTION:
        return None
    if kind(node) is not Operand.WHOLE:
        raise _of_unknown_type(node)
    return lambda div: exp.IntDiv(this=div.left, expression=div.right)


def _average(node: Any, target: str, kind: Operands) -> Change | None:
    windowed = isinstance(node.parent, exp.Window) and node.arg_key == "this"
    if windowed or not isinstance(node.this if isinstance(node, exp.Window) else node, exp.Avg):
        return None
    if kind(node) in (Operand.UNKNOWN, Operand.NUMBER):
        raise _of_unknown_type(node)
    return (lambda mean: _written(_TRUNCATED[target], target, x=mean)) if kind(node) is Operand.WHOLE else None


def _cast(node: Any, target: str, kind: Operands) -> Change | None:
    to, sizes = of_type(node.to), [each.name for each in node.to.expressions if each.name.isdecimal()]
    if Operand.WHOLE <= to <= Operand.FRACTION and kind(node.this) is Operand.MOMENT:
        raise UnsupportedError(f"{node.sql('tsql')} would treat a date as a number; use DATEDIFF")
    template = None
    if node.to.is_type(exp.DataType.Type.BIT):
        template = "CAST((:x) <> 0 AS INTEGER)"
    elif to is Operand.WHOLE and kind(node.this) not in (Operand.WHOLE, Operand.TEXT):
        template = _TRUNCATED[target]  # the others would round
    elif target == "sqlite" and to is Operand.MOMENT and not node.to.is_type("date"):
        template = "TIME(:x)" if node.to.is_type("time") else "DATETIME(:x)"
    elif target == "sqlite" and sizes and to is Operand.TEXT:
        template = f"SUBSTR(:x, 1, {sizes[0]})"
    elif target == "sqlite" and node.to.is_type("decimal"):
        template = f"ROUND(:x, {sizes[1] if sizes[1:] else 0})"
    return (lambda cast: _written(template, target, x=cast.this)) if template else None


def _length(node: Any, target: str, kind: Operands) -> Change:
    return lambda length: exp.Length(this=exp.Trim(this=length.this, position="TRAILING"))


def _difference(node: Any, target: str, kind: Operands) -> Change:
    if node.text("unit").lower() not in ("day", "dd", "d"):
        raise UnsupportedError("DATEDIFF counts the boundaries crossed, which is translated only for days")

    def bare(end: Any) -> Any:
        return end.this if isinstance(end, exp.TimeStrToTime) else end

    return lambda days: _written(_DAYS[target], target, x=bare(days.this), y=bare(days.expression))


def _like(node: Any, target: str, kind: Operands) -> None:
    if any("[" in each.name for each in node.expression.find_all(exp.Literal)):
        raise UnsupportedError("only T-SQL's LIKE has [ ] for a set of characters")


_RULES: dict[Any, Callable[[Any, str, Operands], Change | None]] = {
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
