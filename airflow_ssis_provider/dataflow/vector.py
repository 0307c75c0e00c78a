"""
Evaluates an expression for a whole batch.

Arrow kernels do the common operations, and the evaluator does any other part. Kernels compute every branch for every
row and cannot say which row failed, so at the first fault the evaluator does the whole expression again, row by row.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from airflow_ssis_provider.dataflow.arrays import (
    Array,
    Batch,
    arrow_type,
    every,
    has_offsets,
    is_boxed,
    native,
    repeated,
    to_array,
)
from airflow_ssis_provider.dataflow.convert import Faults, as_decimal, convert, fit_decimal, map_distinct, map_values
from airflow_ssis_provider.dataflow.formulas import Formula, column_key, columns_read
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.schema import ONLY_NULLS, has_no_scale
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import TIME_ZONE, DataType, dates, nodes, operators
from airflow_ssis_provider.expressions.strings import MAX_STRING
from airflow_ssis_provider.expressions.types import DECIMALS, INTEGERS, STRINGS, TIMES, common_type

_COMPARISONS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_ARITHMETIC = {"+": "add_checked", "-": "subtract_checked", "*": "multiply_checked", "/": "divide_checked"}
# For text that is all ASCII, and arguments that are the same in every row. None leaves it to the evaluator.
_ON_ASCII: dict[str, Callable[..., Array | None]] = {
    "UPPER": lambda text: pc.ascii_upper(text),
    "LOWER": lambda text: pc.ascii_lower(text),
    "TRIM": lambda text: pc.ascii_trim(text, " "),
    "LTRIM": lambda text: pc.ascii_ltrim(text, " "),
    "RTRIM": lambda text: pc.ascii_rtrim(text, " "),
    "LEN": lambda text: pc.binary_length(text),
    "LEFT": lambda text, count: _substring(text, 1, count),
    "RIGHT": lambda text, count: pc.utf8_slice_codeunits(text, -count) if 0 < count <= MAX_STRING else None,
    "SUBSTRING": lambda text, start, count: _substring(text, start, count),
}
_DATE_PARTS = ("YEAR", "MONTH", "DAY")
_DEEPEST = 50


class _Value(NamedTuple):
    array: Array
    type: DataType


def evaluate(formula: Formula, batch: Batch, variables: Mapping[str, Any]) -> tuple[Array, Faults]:
    """Return the result for each row, with NULL where there is a fault."""
    evaluation = _Evaluation(formula, batch, variables)
    with suppress(ExpressionError, pa.ArrowInvalid):
        if (result := evaluation.by_kernels()) is not None:
            return result, {}
    return evaluation.by_evaluator(formula.expression.run, formula.expression.type, list(formula.columns))


class _Evaluation:
    def __init__(self, formula: Formula, batch: Batch, variables: Mapping[str, Any]) -> None:
        self.formula = formula
        self.parts = formula.expression.parts
        self.batch = batch.only({name: _operand(batch.columns[name], kind) for name, kind in formula.columns.items()})
        keys, zone = formula.expression.reads - set(map(column_key, formula.columns)), variables[TIME_ZONE]
        self.values = {key: _in_flow(variables[key], zone) for key in keys} | {TIME_ZONE: zone}

    def by_evaluator(self, run: Callable[[Any], Any], kind: DataType, names: list[str]) -> tuple[Array, Faults]:
        values, keys, count = self.values, [column_key(name) for name in names], len(self.batch)
        instants = list(map(column_key, self.formula.instants))

        def on_row(row: tuple[Any, ...]) -> Any:
            values.update(zip(keys, row, strict=True))
            for key in instants:
                values[key] = values[key] and dates.moved(values[key], values[TIME_ZONE])
            return run(values)

        if len(names) == 1:
            array, source = self.batch.columns[names[0]], self.formula.columns[names[0]]
            return map_distinct(array, source, kind, lambda value: on_row((value,)), nulls=True)
        if names:
            results, faults = map_values(self.batch.tuples(names, self.formula.columns), on_row)
            return to_array(results, kind), faults
        results, faults = map_values([()], on_row)
        return repeated(results[0], kind, count), dict.fromkeys(range(count), faults[0]) if faults else {}

    def by_kernels(self) -> Array | None:
        if self.formula.instants:
            return None
        tree = self.formula.expression.tree
        for node, depth in nodes.walk(tree):
            kind = self.parts[node].type
            # These have no Arrow type, or take the date from the clock when they are cast.
            if depth > _DEEPEST or has_no_scale(kind) or kind.kind == "Object" or kind.kind in TIMES:
                return None
        return self._as(self._value(tree), self.formula.expression.type)

    def _columns(self, root: nodes.SyntaxNode) -> list[str]:
        return columns_read(root, self.formula.columns)

    def _value(self, node: nodes.SyntaxNode) -> _Value:
        part, names = self.parts[node], self._columns(node)
        array = self._kernel(node) if names else None
        if array is None:
            array = _faultless(*self.by_evaluator(part.run, part.type, names))
        return _Value(array, part.type)

    def _as(self, value: _Value, target: DataType) -> Array:
        zone = None if self.formula.ssis_rules else dates.time_zone(self.values)
        array = _faultless(*convert(*value, target, self.formula.locale, cut=self.formula.cut, zone=zone))
        if has_offsets(*value) or has_offsets(array, target):
            raise pa.ArrowInvalid("offsets are left to the evaluator")
        return array

    def _kernel(self, node: nodes.SyntaxNode) -> Array | None:
        """Give None to leave this node to the evaluator."""
        match node:
            case nodes.ColumnName():
                return self.batch.columns[self._columns(node)[0]]
            case nodes.Cast():
                return self._as(self._value(node.operands[0]), node.type)
            case nodes.Unary(operator="!"):
                return pc.invert(self._value(node.operands[0]).array)
            case nodes.Conditional():
                return self._conditional(node)
            case nodes.FunctionCall():
                return self._call(node)
            case nodes.Chain():
                return self._chain(node)
        return None

    def _conditional(self, node: nodes.Conditional) -> Array:
        kind = self.parts[node].type
        result = self._as(self._value(node.operands[-1]), kind)
        for test, arm in zip(node.operands[-3::-2], node.operands[-2::-2], strict=True):
            result = pc.if_else(self._value(test).array, self._as(self._value(arm), kind), result)
        return result

    def _call(self, node: nodes.FunctionCall) -> Array | None:
        name, (first, *rest), kind = node.name.upper(), node.operands, self.parts[node].type
        source = self.parts[first].type.kind
        if name == "ISNULL":
            return self._value(first).array.is_null()
        if name == "REPLACENULL" and (kind.kind not in INTEGERS or self.parts[rest[0]].type.kind in INTEGERS):
            return pc.coalesce(*(self._as(self._value(each), kind) for each in node.operands))
        if name in _DATE_PARTS and source not in STRINGS and not is_boxed(self.parts[first].type):
            return pc.call_function(name.lower(), [native(*self._value(first))]).cast(arrow_type(kind))
        if name in _ON_ASCII and source in STRINGS and not any(map(self._columns, rest)):
            text, arguments = self._value(first).array, [self.parts[each].run(self.values) for each in rest]
            if None not in arguments and every(pc.string_is_ascii(text)):
                return _ON_ASCII[name](text, *arguments)
        return None

    def _chain(self, node: nodes.Chain) -> Array | None:
        if node.operators[0] in ("&&", "||"):
            combine = pc.and_kleene if node.operators[0] == "&&" else pc.or_kleene
            return reduce(combine, (self._value(operand).array for operand in node.operands))
        if not all(symbol in _COMPARISONS or symbol in _ARITHMETIC for symbol in node.operators):
            return None
        left = self._value(node.operands[0])
        for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
            right = self._value(operand)
            kind = operators.binary(symbol, left.type, right.type, not self.formula.ssis_rules).type
            if has_no_scale(kind):
                return None
            array = (
                self._compare(symbol, left, right)
                if symbol in _COMPARISONS
                else self._arithmetic(symbol, left, right, kind)
            )
            if array is None:
                return None
            left = _Value(array, kind)
        return left.array

    def _compare(self, symbol: str, left: _Value, right: _Value) -> Array | None:
        common = common_type(left.type, right.type)
        if common is None or is_boxed(common) or (common.kind in STRINGS and symbol not in ("==", "!=")):
            return None
        if has_offsets(*left) != has_offsets(*right):  # such as a column and GETDATE(), which meet as wall times
            left, right = (_Value(native(*side), side.type) for side in (left, right))
        if common.kind in DECIMALS:
            return pc.call_function(_COMPARISONS[symbol], [as_decimal(*left), as_decimal(*right)])
        return pc.call_function(_COMPARISONS[symbol], [self._as(left, common), self._as(right, common)])

    def _arithmetic(self, symbol: str, left: _Value, right: _Value, kind: DataType) -> Array | None:
        """``+`` on text joins it."""
        if kind.kind in STRINGS:
            joined = pc.binary_join_element_wise(left.array, right.array, "")
            return joined if (pc.max(pc.binary_length(joined)).as_py() or 0) <= MAX_STRING else None
        if kind.kind in DECIMALS and symbol != "/":
            return fit_decimal(pc.call_function(_ARITHMETIC[symbol], [as_decimal(*left), as_decimal(*right)]), kind)
        if kind.kind not in INTEGERS and kind.kind != "DT_R8":
            return None
        result = pc.call_function(_ARITHMETIC[symbol], [self._as(left, kind), self._as(right, kind)])
        return result if every(pc.is_finite(result)) else None


def _operand(array: Array, kind: DataType) -> Array:
    if array.type == arrow_type(ONLY_NULLS):
        return pa.nulls(len(array), arrow_type(kind))
    return array if has_offsets(array, kind) else native(array, kind)


def _in_flow(value: Any, zone: dt.tzinfo) -> Any:
    """A column shows a timestamp with the offset that it is stored with, so give an instant the DAG's."""
    return dates.local(value, zone) if isinstance(value, dt.datetime) and value.tzinfo else value


def _faultless(array: Array, faults: Faults) -> Array:
    if faults:
        raise next(iter(faults.values()))
    return array


def _substring(text: Array, start: int, count: int) -> Array | None:
    if 0 < start <= MAX_STRING and 0 <= count <= MAX_STRING:
        return pc.utf8_slice_codeunits(text, start - 1, start - 1 + count)
    return None
