"""
The closures that an expression runs as.

A Python call is most of the cost of an operation, so each closure is one frame, and the commonest shapes have their
own. Operands are evaluated outside ``try``: an error from reading a variable is not ours to place.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import dates
from airflow_ssis_provider.expressions.errors import ErrorLocation
from airflow_ssis_provider.expressions.numbers import overflow
from airflow_ssis_provider.expressions.operators import Operation
from airflow_ssis_provider.expressions.strings import MAX_STRING, check_size
from airflow_ssis_provider.expressions.symbols import Expression, Values
from airflow_ssis_provider.expressions.types import RANGES, DataType

Closure = Callable[[Values], Any]


class Code(NamedTuple):
    """
    A compiled part of an expression. ``value`` is meaningful only if it is ``constant``.

    :param source: for an expression variable, its expression
    :param key: for any other variable, the key of its value
    """

    type: DataType
    run: Closure
    constant: bool = False
    value: Any = None
    source: Expression | None = None
    key: str = ""


def constant(data_type: DataType, value: Any) -> Code:
    return Code(data_type, lambda values: value, True, value)


def in_zone(
    operand: Closure, move: Callable[[dt.datetime, dt.tzinfo], dt.datetime], location: ErrorLocation
) -> Closure:
    """Apply ``move``, with the run's zone, to a datetime that has an offset."""

    def run(values: Values) -> Any:
        moment = operand(values)
        if moment is None or moment.tzinfo is None:
            return moment
        try:
            return move(moment, dates.time_zone(values))
        except ExpressionError as error:
            raise location.place(error) from None

    return run


def today_at(operand: Closure) -> Closure:
    def run(values: Values) -> Any:
        time = operand(values)
        return None if time is None else dt.datetime.combine(dates.now(dates.time_zone(values)).date(), time)

    return run


def call(apply: Callable[..., Any], operands: Sequence[Code], location: ErrorLocation) -> Closure:
    """Apply a function to its operands, or give NULL if any of them is NULL."""
    if len(operands) == 1:
        return _call_1(apply, operands[0].run, location)
    if len(operands) == 2:
        left, right = operands
        if right.value is not None:
            return _call_with_constant(apply, left.run, right.value, location)
        return _call_2(apply, left.run, right.run, location)
    return _call_3(apply, operands[0].run, operands[1].run, operands[2].run, location)


def _call_1(apply: Callable[..., Any], operand: Closure, location: ErrorLocation) -> Closure:
    def run(values: Values) -> Any:
        a = operand(values)
        try:
            return None if a is None else apply(a)
        except ExpressionError as error:
            raise location.place(error) from None

    return run


def _call_with_constant(apply: Callable[..., Any], left: Closure, b: Any, location: ErrorLocation) -> Closure:
    def run(values: Values) -> Any:
        a = left(values)
        try:
            return None if a is None else apply(a, b)
        except ExpressionError as error:
            raise location.place(error) from None

    return run


def _call_2(apply: Callable[..., Any], left: Closure, right: Closure, location: ErrorLocation) -> Closure:
    def run(values: Values) -> Any:
        a = left(values)
        b = right(values)
        try:
            return None if a is None or b is None else apply(a, b)
        except ExpressionError as error:
            raise location.place(error) from None

    return run


def _call_3(
    apply: Callable[..., Any], first: Closure, second: Closure, third: Closure, location: ErrorLocation
) -> Closure:
    def run(values: Values) -> Any:
        a = first(values)
        b = second(values)
        c = third(values)
        try:
            return None if a is None or b is None or c is None else apply(a, b, c)
        except ExpressionError as error:
            raise location.place(error) from None

    return run


def binary(operation: Operation, left: Code, right: Code, location: ErrorLocation) -> Closure:
    """One operator. Integer ``+``, ``-`` and ``*`` drive every counter, so their range check is inline."""
    apply, result_type = operation.unchecked, operation.type
    if apply is None:
        return call(operation.apply, (left, right), location)
    low, high = RANGES[result_type.kind]
    first, second, known = left.run, right.run, right.value

    def run(values: Values) -> Any:
        a = first(values)
        b = second(values) if known is None else known
        if a is None or b is None:
            return None
        result = apply(a, b)
        if result >= low and result <= high:
            return result
        raise location.place(overflow(result, result_type))

    return run


def chain(first: Closure, steps: Sequence[tuple[Callable[..., Any], Closure, ErrorLocation]]) -> Closure:
    """A run of operators as a loop, so that its length does not count as depth."""

    def run(values: Values) -> Any:
        a = first(values)
        for apply, operand, location in steps:
            b = operand(values)
            try:
                a = None if a is None or b is None else apply(a, b)
            except ExpressionError as error:
                raise location.place(error) from None
        return a

    return run


def concatenation(operands: Sequence[Closure], location: ErrorLocation) -> Closure:
    def run(values: Values) -> Any:
        parts, size = [], 0
        for operand in operands:
            part = operand(values)
            if part is not None:
                parts.append(part)
                size += len(part)
                if size > MAX_STRING:
                    break
        try:
            check_size(size)
        except ExpressionError as error:
            raise location.place(error) from None
        return "".join(parts) if len(parts) == len(operands) else None

    return run


def logical(operands: Sequence[Closure], decisive: bool) -> Closure:
    """``||`` when True is decisive and ``&&`` when False is. A decisive operand wins even over NULL."""

    def run(values: Values) -> Any:
        result: bool | None = not decisive
        for operand in operands:
            value = operand(values)
            if value is None:
                result = None
            elif value == decisive:
                return decisive
        return result

    return run


def conditional(arms: Sequence[tuple[Closure, Closure]], otherwise: Closure) -> Closure:
    def run(values: Values) -> Any:
        for test, result in arms:
            holds = test(values)
            if holds:
                return result(values)
            if holds is None:
                return None
        return otherwise(values)

    return run


def coalesce(operand: Closure, fallback: Closure) -> Closure:
    def run(values: Values) -> Any:
        value = operand(values)
        return fallback(values) if value is None else value

    return run


def lazily(produce: Callable[[], Any], location: ErrorLocation) -> Closure:
    def run(values: Values) -> Any:
        with location:
            return produce()

    return run


def guarded(inner: Closure, location: ErrorLocation) -> Closure:
    """For deep expressions, whose caller may already have used up much of the stack."""

    def run(values: Values) -> Any:
        try:
            return inner(values)
        except RecursionError:
            raise location.error(
                "the expression, with the expression variables it reads, is nested too deeply"
            ) from None

    return run
