"""SSIS expressions over the columns of a flow."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise, product

from airflow_ssis_provider.dataflow.locales import flow_cast
from airflow_ssis_provider.dataflow.schema import ONLY_NULLS, FallbackText, Schema, check_comparable, match
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import (
    BOOL,
    WSTR,
    DataType,
    Expression,
    Symbol,
    Symbols,
    compile_expression,
    nodes,
)
from airflow_ssis_provider.expressions.parser import parse
from airflow_ssis_provider.expressions.types import I8, INSTANT, TIMESTAMP

_GUESSES = (I8, WSTR, TIMESTAMP, BOOL)
_MAX_TRIES = len(_GUESSES) ** 6


def column_key(name: str) -> str:
    return f"#{name}"


@dataclass(frozen=True)
class Formula:
    """
    A compiled expression, with what it takes to run it on a batch.

    :param columns: the columns that it reads, with the types in which it reads them
    :param instants: those of them that it sees in the DAG's zone
    :param cut: its casts shorten what is too long
    """

    expression: Expression
    columns: Schema
    instants: Collection[str]
    locale: str
    cut: bool
    ssis_rules: bool


@dataclass(frozen=True)
class _ColumnSymbols:
    schema: Schema
    ssis_rules, locale = False, "en-US"  # the compiler reads these from the variables' scope only

    def find(self, name: str) -> Symbol | None:
        # SSIS writes Source.Name where two sources have the name.
        found = match(name, self.schema) or match(name.partition(".")[2], self.schema)
        return Symbol(found, column_key(found), self.schema[found]) if found else None

    def names(self) -> Iterable[str]:
        return self.schema


def columns_read(root: nodes.SyntaxNode, schema: Schema) -> list[str]:
    """The columns that a part of an expression names, as the schema spells them."""
    written = (node.name for node, _ in nodes.walk(root) if isinstance(node, nodes.ColumnName))
    return list(dict.fromkeys(symbol.name for symbol in map(_ColumnSymbols(schema).find, written) if symbol))


def compile_formula(
    text: str,
    variables: Symbols,
    schema: Schema,
    *,
    locale: str | None = None,
    cut: bool = False,
    expect: DataType | None = None,
    cast_to: DataType | None = None,
) -> Formula:
    locale = locale or "en-US"  # as in every other expression
    casts = partial(flow_cast, locale=locale, cut=cut)
    tree = parse(text)[1]
    read = columns_read(tree, schema)
    # A column of nothing but NULLs has no type of its own, so it takes any with which the expression makes sense.
    untyped = [name for name in read if schema[name] == ONLY_NULLS]
    # An instant is read as a variable's would be, as a timestamp with a zone, unless the column is only copied.
    as_stored = variables.ssis_rules or (isinstance(tree, nodes.ColumnName) and cast_to is None)
    instants = [name for name in read if schema[name].kind == INSTANT and not as_stored]
    errors: list[ExpressionError] = []
    for guess in islice(product(_GUESSES, repeat=len(untyped)), _MAX_TRIES):
        typed = schema | dict.fromkeys(instants, TIMESTAMP) | dict(zip(untyped, guess, strict=True))
        try:
            expression = compile_expression(
                text, variables, columns=_ColumnSymbols(typed), expect=expect, cast_to=cast_to, casts=casts
            )
        except ExpressionError as error:
            errors.append(error)
        else:
            _check_operators(expression)
            return Formula(
                expression, {name: typed[name] for name in read}, instants, locale, cut, variables.ssis_rules
            )
    notes = "".join(f"; column {name!r} is {schema[name]}" for name in read if isinstance(schema[name], FallbackText))
    raise ExpressionError(errors[0].message + notes, errors[0].text, errors[0].position, errors[0].where)


def _check_operators(expression: Expression) -> None:
    """Refuse what would compare or add the text of values that are not text. ``day == "infinity"`` is sound."""
    for node, _ in nodes.walk(expression.tree):
        if not isinstance(node, nodes.Chain):
            continue
        for symbol, pair in zip(node.operators, pairwise(node.operands), strict=True):
            kinds = [expression.parts[each].type for each in pair]
            if symbol[0] in "<>" or all(isinstance(kind, FallbackText) for kind in kinds):
                for each, kind in zip(pair, kinds, strict=True):
                    name = each.name if isinstance(each, nodes.ColumnName) else expression.text
                    check_comparable(name, kind, ordered=symbol not in ("==", "!="))
