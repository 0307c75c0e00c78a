"""SSIS expressions over the columns of a flow."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice, product

from airflow_ssis_provider.dataflow.locales import flow_cast
from airflow_ssis_provider.dataflow.schema import I8, ONLY_NULLS, Schema, match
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
from airflow_ssis_provider.expressions.types import TIMESTAMP

_GUESSES = (I8, WSTR, TIMESTAMP, BOOL)
_MAX_TRIES = len(_GUESSES) ** 6


def column_key(name: str) -> str:
    return f"#{name}"


@dataclass(frozen=True)
class Formula:
    """
    A compiled expression, with what it takes to run it on a batch.

    :param columns: the columns that it reads, with the types in which it reads them
    :param cut: its casts shorten what is too long
    """

    expression: Expression
    columns: Schema
    locale: str
    cut: bool


@dataclass(frozen=True)
class _ColumnSymbols:
    schema: Schema
    ssis_rules = False  # the compiler reads this from the variables' scope only

    def find(self, name: str) -> Symbol | None:
        # SSIS writes Source.Name where two sources have the name.
        found = match(name, self.schema) or match(name.partition(".")[2], self.schema)
        return Symbol(found, column_key(found), self.schema[found]) if found else None

    def names(self) -> Iterable[str]:
        return self.schema


def column_name(written: str, schema: Schema) -> str | None:
    symbol = _ColumnSymbols(schema).find(written)
    return symbol.name if symbol else None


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
    written = [
        column_name(node.name, schema) for node, _ in nodes.walk(parse(text)[1]) if isinstance(node, nodes.Column)
    ]
    read = [name for name in dict.fromkeys(written) if name]
    # A column of nothing but NULLs has no type of its own, so it takes any with which the expression makes sense.
    untyped = [name for name in read if schema[name] == ONLY_NULLS]
    errors: list[ExpressionError] = []
    for guess in islice(product(_GUESSES, repeat=len(untyped)), _MAX_TRIES):
        typed = schema | dict(zip(untyped, guess, strict=True))
        try:
            expression = compile_expression(
                text, variables, columns=_ColumnSymbols(typed), expect=expect, cast_to=cast_to, casts=casts
            )
        except ExpressionError as error:
            errors.append(error)
        else:
            return Formula(expression, {name: typed[name] for name in read}, locale, cut)
    raise errors[0]
