"""Checks the types in a parsed expression, and turns it into closures."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError, UnknownNameError
from airflow_ssis_provider.expressions import closures, dates, nodes, operators
from airflow_ssis_provider.expressions.casts import offset_carrier, unchanged
from airflow_ssis_provider.expressions.closures import Closure, Code
from airflow_ssis_provider.expressions.errors import ErrorLocation, did_you_mean
from airflow_ssis_provider.expressions.functions import BuiltinParameter, check_count, find_function
from airflow_ssis_provider.expressions.locales import local_cast
from airflow_ssis_provider.expressions.numbers import require_whole
from airflow_ssis_provider.expressions.parser import MAX_NESTING, parse
from airflow_ssis_provider.expressions.symbols import Assignment, Expression, Symbol, Symbols
from airflow_ssis_provider.expressions.types import (
    BLOBS,
    BOOL,
    DATES,
    DECIMALS,
    FLOATS,
    INSTANT,
    INTEGERS,
    NAIVE_TIMESTAMPS,
    STRINGS,
    TIMES,
    TIMESTAMP,
    WSTR,
    DataType,
    common_type,
)
from airflow_ssis_provider.expressions.variable_types import null_stand_in

# Each level of a tree is a frame when it runs. This allows three operators for every level of parentheses.
_MAX_DEPTH = 3 * MAX_NESTING + 10
# Expression variables that each read the next twice would otherwise take exponential time.
_MAX_COST = 1_000_000
# An expression with fewer operations than this cannot be what exhausts the stack, so it runs without a guard.
_SMALL = 40
_LONGEST_FOLDED = 8000
_OBJECT = DataType("Object")
_CLOCKS = ("GETDATE", "GETUTCDATE")

Casts = Callable[[DataType, DataType], Callable[[Any], Any]]


def compile_expression(
    text: str,
    symbols: Symbols,
    *,
    expect: DataType | None = None,
    cast_to: DataType | None = None,
    columns: Symbols | None = None,
    casts: Casts | None = None,
) -> Expression:
    """
    Parse and type-check an expression, once, for any number of runs.

    :param expect: the kind of type that the result must have
    :param cast_to: the type to convert the result to; NULL stays NULL
    :param columns: a data flow's columns, looked up as :class:`~.nodes.ColumnName` names them
    :param casts: gives the function for each cast, as a data flow's locale and dispositions have it
    """
    _, tree = parse(text)
    compiler = _Compiler(text, symbols, columns, casts)
    code = compiler.compile(tree)
    if expect and code.type.kind != expect.kind and not {code.type.kind, expect.kind} <= STRINGS:
        hint = "; compare it with something, as in @x != 0" if expect == BOOL else ""
        raise ErrorLocation(text, tree.position).error(
            f"expected a result of type {expect.kind}, found {code.type.kind}{hint}"
        )
    return compiler.finish(compiler.implicit_cast(code, cast_to, tree.position) if cast_to else code, tree)


def compile_assignment(text: str, symbols: Symbols) -> Assignment:
    """Compile ``@name = expression``. Any other valid expression gives an assignment with no target."""
    variable, tree = parse(text, assignable=True)
    compiler = _Compiler(text, symbols, None)
    if variable is None:
        return Assignment(None, compiler.finish(compiler.compile(tree), tree))
    target = compiler.variable(variable)
    if target.read_only:
        raise ErrorLocation(text, variable.position).error(f"{target.name} is read-only")
    code = compiler.compile(tree)
    if target.type:
        code = compiler.stored(code, target.type, variable.position)
    return Assignment(target, compiler.finish(code, tree))


class _Compiler:
    def __init__(self, text: str, symbols: Symbols, columns: Symbols | None, casts: Casts | None = None) -> None:
        self._casts = casts or partial(local_cast, locale=symbols.locale)
        self._parts: dict[nodes.SyntaxNode, Code] = {}
        self._text = text
        self._symbols = symbols
        self._columns = columns
        # The precision of an undeclared column is a guess, which must not cost a result its decimal places.
        self._exact = columns is not None and not symbols.ssis_rules
        self._reads: set[str] = set()
        self._volatile = False
        self._cost = 0

    def compile(self, tree: nodes.SyntaxNode) -> Code:
        done: list[Code] = []
        for node, depth in nodes.walk(tree):
            first = len(done) - len(node.operands)
            self._cost += 1
            try:
                if depth > _MAX_DEPTH:
                    raise ExpressionError(f"more than {MAX_NESTING} levels of nesting")
                self._check_operands(node, done[first:])
                done[first:] = [self._node(node, done[first:])]
                self._parts[node] = done[-1]
            except ExpressionError as error:
                raise self._location(node.position).place(error) from None
            except RecursionError:
                raise self._location(node.position).error("expression variables are nested too deeply") from None
        if done[0].type is _OBJECT:
            raise self._unreadable(tree)
        return done[0]

    def finish(self, code: Code, tree: nodes.SyntaxNode) -> Expression:
        location = self._location(tree.position)
        if self._cost > _MAX_COST:
            raise location.error(f"with its expression variables, this takes more than {_MAX_COST:,} operations")
        cost = 1 if code.constant else self._cost
        run = code.run if cost < _SMALL else closures.guarded(code.run, location)
        return Expression(self._text, code.type, run, frozenset(self._reads), self._volatile, tree, cost, self._parts)

    def _location(self, position: int) -> ErrorLocation:
        return ErrorLocation(self._text, position)

    def _check_operands(self, node: nodes.SyntaxNode, operands: Sequence[Code]) -> None:
        for child, code in zip(node.operands, operands, strict=True):
            if code.type is _OBJECT and not (isinstance(node, nodes.FunctionCall) and node.name.upper() == "ISNULL"):
                raise self._unreadable(child)
            if isinstance(child, nodes.Literal) and child.type.kind == "DT_STR" and not isinstance(node, nodes.Cast):
                message = "NULL(DT_STR, ...) must be the whole expression or follow a cast; use NULL(DT_WSTR, n)"
                raise self._location(child.position).error(message)

    def _unreadable(self, node: nodes.SyntaxNode) -> ExpressionError:
        message = "an expression cannot read an Object variable, except through ISNULL; give the variable a type"
        return self._location(node.position).error(message)

    @staticmethod
    def _folded(result: DataType, run: Closure, operands: Sequence[Code]) -> Code:
        """Work out now what depends on nothing. A failure is left for run time, which may never reach it."""
        if all(operand.constant for operand in operands):
            try:
                value = run({})
            except ExpressionError:
                return Code(result, run)
            if not isinstance(value, str | bytes) or len(value) <= _LONGEST_FOLDED:
                return closures.constant(result, value)
        return Code(result, run)

    def _apply(self, result: DataType, apply: Callable[..., Any], operands: Sequence[Code], position: int) -> Code:
        return self._folded(result, closures.call(apply, operands, self._location(position)), operands)

    def cast(self, code: Code, target: DataType, position: int) -> Code:
        if code.type.kind in TIMES and target.kind in DATES:
            self._volatile = True
            code = Code(TIMESTAMP, closures.today_at(code.run))
        elif not self._symbols.ssis_rules:
            code = self._with_offset_in_zone(code, target, position)
        if target.kind not in NAIVE_TIMESTAMPS and target.kind != INSTANT:
            code = self._moved(code, dates.wall_time, position)
        return self._converted(code, target, position)

    def implicit_cast(self, code: Code, target: DataType, position: int) -> Code:
        """Cast where the author has written no cast. Only SSIS then rounds a number to an integer."""
        if code.type.kind in FLOATS | DECIMALS and target.kind in INTEGERS and not self._symbols.ssis_rules:
            code = self._apply(code.type, require_whole, [code], position)
        return self.cast(code, target, position)

    def _with_offset_in_zone(self, code: Code, target: DataType, position: int) -> Code:
        """Move text with an offset, or DT_DBTIMESTAMPOFFSET, to the run's zone, where the cast would move it to UTC."""
        if not (carrier := offset_carrier(code.type, target)):
            return code
        code = self._converted(code, carrier, position)
        if code.constant and not (code.value and code.value.tzinfo):
            return code
        self._volatile |= code.constant  # its value depends on the run's zone
        return Code(carrier, closures.in_zone(code.run, dates.clock_in, self._location(position)))

    def _converted(self, code: Code, target: DataType, position: int) -> Code:
        with self._location(position):
            convert = self._casts(code.type, target)
        if convert is unchanged:
            return code._replace(type=target)
        return self._wall_time_for_ssis(self._apply(target, convert, [code], position), position)

    def _moved(self, code: Code, move: Callable[[dt.datetime, dt.tzinfo], dt.datetime], position: int) -> Code:
        if code.type.kind not in NAIVE_TIMESTAMPS:
            return code
        return self._folded(code.type, closures.in_zone(code.run, move, self._location(position)), [code])

    def _wall_time_for_ssis(self, code: Code, position: int) -> Code:
        return self._moved(code, dates.wall_time, position) if self._symbols.ssis_rules else code

    def stored(self, code: Code, target: DataType, position: int) -> Code:
        """Convert to what a variable holds."""
        code = self.implicit_cast(code, target, position)
        if not self._symbols.ssis_rules:
            return code
        fallback = closures.lazily(partial(null_stand_in, target), self._location(position))
        return self._folded(target, closures.coalesce(code.run, fallback), [code])

    def variable(self, node: nodes.VariableName) -> Symbol:
        with self._location(node.position):
            if symbol := self._symbols.find(node.name):
                return symbol
            raise UnknownNameError(f"unknown variable {node.name}{did_you_mean(node.name, self._symbols.names())}")

    def _node(self, node: nodes.SyntaxNode, operands: Sequence[Code]) -> Code:
        match node:
            case nodes.Literal():
                return closures.constant(node.type, node.value)
            case nodes.VariableName():
                return self._read(self.variable(node), node.position)
            case nodes.ColumnName():
                return self._column(node)
            case nodes.Unary():
                operation = operators.unary(node.operator, operands[0].type)
                return self._apply(operation.type, operation.apply, operands, node.position)
            case nodes.Cast():
                return self.cast(operands[0], node.type, node.position)
            case nodes.Chain():
                return self._chain(node, operands)
            case nodes.FunctionCall():
                return self._call(node, operands)
        return self._conditional(node, operands)

    def _column(self, node: nodes.ColumnName) -> Code:
        if self._columns is None:
            raise ExpressionError(
                f"{node.name} would be a data flow column; a variable is written @[{node.name}], and a string "
                f'"{node.name}"'
            )
        if symbol := self._columns.find(node.name):
            return self._read(symbol, node.position)
        raise UnknownNameError(f"unknown column {node.name}{did_you_mean(node.name, self._columns.names())}")

    def _read(self, symbol: Symbol, position: int) -> Code:
        if compute := symbol.compute:
            self._reads |= compute.reads
            self._volatile |= compute.volatile
            self._cost += compute.cost
            is_constant = compute.cost == 1 and not (compute.reads or compute.volatile)
            code = self._folded(compute.type, compute.run, []) if is_constant else Code(compute.type, compute.run)
            code = self.stored(code, symbol.type, position) if symbol.type else code._replace(type=_OBJECT)
            return code._replace(source=compute)
        self._reads.add(symbol.key)
        return self._wall_time_for_ssis(Code(symbol.type or _OBJECT, itemgetter(symbol.key), key=symbol.key), position)

    def _require_boolean(self, user: str, node: nodes.SyntaxNode, code: Code) -> None:
        if code.type.kind != "DT_BOOL":
            raise self._location(node.position).error(f"{user} needs a Boolean, found {code.type.kind}")

    def _chain(self, node: nodes.Chain, operands: Sequence[Code]) -> Code:
        operands = [self._moved(operand, dates.local, node.position) for operand in operands]
        runs = [operand.run for operand in operands]
        if node.operators[0] in ("&&", "||"):
            for child, operand in zip(node.operands, operands, strict=True):
                self._require_boolean(node.operators[0], child, operand)
            return self._folded(BOOL, closures.logical(runs, node.operators[0] == "||"), operands)
        result, steps = operands[0].type, []
        for symbol, position, operand in zip(node.operators, node.positions, operands[1:], strict=True):
            location = self._location(position)
            with location:
                operation = operators.binary(symbol, result, operand.type, self._exact)
            result = operation.type
            steps.append((operation.apply, operand.run, location))
        if len(steps) == 1:
            run = closures.binary(operation, operands[0], operands[1], location)
        elif result == WSTR:
            run = closures.concatenation(runs, location)
        else:
            run = closures.chain(runs[0], steps)
        return self._folded(result, run, operands)

    def _conditional(self, node: nodes.SyntaxNode, operands: Sequence[Code]) -> Code:
        tests, results = operands[:-1:2], [*operands[1::2], operands[-1]]
        for child, test in zip(node.operands[::2], tests, strict=False):
            self._require_boolean("the test before ?", child, test)
        common = results[-1].type
        for child, result in zip(node.operands[-2::-2], results[-2::-1], strict=True):
            wider = common_type(result.type, common, self._exact)
            if wider is None:
                found = f"{result.type.kind} and {common.kind}{operators.advice(result.type, common)}"
                raise self._location(child.position).error(f"the results of ? : must be of one kind, found {found}")
            common = wider
        *runs, otherwise = [self.cast(result, common, node.position).run for result in results]
        arms = [(test.run, run) for test, run in zip(tests, runs, strict=True)]
        return self._folded(common, closures.conditional(arms, otherwise), operands)

    def _call(self, node: nodes.FunctionCall, operands: Sequence[Code]) -> Code:
        name = node.name.upper()
        if name in _SPECIAL_FORMS:
            count, rule = _SPECIAL_FORMS[name]
            check_count(name, count, len(operands))
            return rule(self, node, operands)
        function = find_function(node.name, _SPECIAL_FORMS)
        check_count(name, len(function.parameters), len(operands))
        if name == "DATEDIFF" and all(map(_is_clock, node.operands[1:])):  # the idiom for the zone's offset
            operands = [self._moved(operand, dates.wall_time, node.position) for operand in operands]
        arguments = [
            self._argument(f"argument {number} of {name}", *each)
            for number, each in enumerate(zip(function.parameters, node.operands, operands, strict=True), 1)
        ]
        operation = function.bind(arguments[0].type)
        return self._apply(operation.type, operation.apply, arguments, node.position)

    def _argument(self, label: str, parameter: BuiltinParameter, node: nodes.SyntaxNode, code: Code) -> Code:
        location = self._location(node.position)
        if code.type.kind not in parameter.kinds:
            raise location.error(f"{label} must be {parameter.description}, found {code.type.kind}{parameter.advice}")
        if parameter.cast_to:
            return self._moved(self.cast(code, parameter.cast_to, node.position), dates.local, node.position)
        if parameter.read:
            run = closures.call(parameter.read, [code], location)
            return closures.constant(code.type, run({})) if code.constant else Code(code.type, run)
        return code

    def _is_null(self, node: nodes.FunctionCall, operands: Sequence[Code]) -> Code:
        operand = operands[0].run
        return self._folded(BOOL, lambda values: operand(values) is None, operands)

    def _replace_null(self, node: nodes.FunctionCall, operands: Sequence[Code]) -> Code:
        value, fallback = operands
        if BLOBS & {value.type.kind, fallback.type.kind}:
            raise ExpressionError("REPLACENULL does not take DT_TEXT, DT_NTEXT or DT_IMAGE")
        result = WSTR if value.type.kind in STRINGS else value.type
        if self._exact and fallback.type.kind in DECIMALS and result.kind in DECIMALS | INTEGERS:
            result = common_type(result, fallback.type, exact=True) or result
            value = self.cast(value, result, node.position)
        fallback = self.implicit_cast(fallback, result, node.operands[1].position)
        return self._folded(result, closures.coalesce(value.run, fallback.run), [value, fallback])

    def _clock(self, node: nodes.FunctionCall, operands: Sequence[Code]) -> Code:
        self._volatile = True
        in_utc = node.name.upper() == "GETUTCDATE"
        code = Code(TIMESTAMP, lambda values: dates.now(dt.UTC if in_utc else dates.time_zone(values)))
        return self._wall_time_for_ssis(code, node.position)


def _is_clock(node: nodes.SyntaxNode) -> bool:
    return isinstance(node, nodes.FunctionCall) and node.name.upper() in _CLOCKS


# Functions that see NULL or the clock, with their argument counts. The others are pure, and live in functions/.
_SPECIAL_FORMS: dict[str, tuple[int, Callable[[_Compiler, nodes.FunctionCall, Sequence[Code]], Code]]] = {
    "ISNULL": (1, _Compiler._is_null),
    "REPLACENULL": (2, _Compiler._replace_null),
    **dict.fromkeys(_CLOCKS, (0, _Compiler._clock)),
}
