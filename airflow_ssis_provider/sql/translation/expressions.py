"""Translates values and conditions, and works out the type of each value."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, ClassVar

from airflow_ssis_provider.sql.translation.conversions import convert, fitted, tried, unified
from airflow_ssis_provider.sql.translation.functions import AGGREGATES, BY_PART, FUNCTIONS, WINDOWED, Function
from airflow_ssis_provider.sql.translation.moments import as_moment, moment_as_text, part_named, to_moment
from airflow_ssis_provider.sql.translation.operators import among, arithmetic, comparable, compared, like
from airflow_ssis_provider.sql.translation.scope import Scope
from airflow_ssis_provider.sql.translation.syntax import CALL, name_of, shown
from airflow_ssis_provider.sql.translation.types import (
    EXACT,
    FLOAT,
    FLOATS,
    INT,
    MOMENTS,
    NULL,
    OF_VARIABLES,
    TEXTS,
    UNKNOWN,
    WHOLES,
    NotTranslated,
    Type,
    parse_type,
)
from airflow_ssis_provider.sql.translation.writer import MARKER, Value, Writer, whole

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%"}
_COMPARISONS = {"eq": "=", "neq": "<>", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_SQLGLOT_TYPES = {"utinyint": "tinyint", "uuid": "uniqueidentifier", "double": "float"}
_CAST_LENGTH = 30
_OUT_OF_PLACE = {
    "ROWCOUNT": "@@ROWCOUNT, other than in a SELECT that follows an INSERT, an UPDATE or a DELETE",
    "SCOPE_IDENTITY": "SCOPE_IDENTITY(), other than in a SELECT that follows an INSERT of one row",
}


class Expressions:
    """:param types: the type of the variable behind each marker, where there is one"""

    def __init__(self, write: Writer, types: Sequence[str | None]) -> None:
        self.write, self._types = write, dict(enumerate(types))
        self.known: dict[str, Value] = {}  # what the statement before has left, by the function that reads it

    def scalar(self, node: Any, scope: Scope) -> Value:
        raise NotImplementedError

    def exists(self, node: Any, scope: Scope) -> str:
        raise NotImplementedError

    def within(self, value: Value, node: Any, scope: Scope) -> str:
        raise NotImplementedError

    def value(self, node: Any, scope: Scope) -> Value:
        if node.key not in self._VALUES:
            raise NotTranslated(f"{shown(node)} as a value")
        loose = len(scope.loose)
        value = self._VALUES[node.key](self, node, scope)
        if value.sql in scope.groups:
            del scope.loose[loose:]
        return scope.groups.get(value.sql, value)

    def condition(self, node: Any, scope: Scope) -> str:
        kind = node.key
        if kind in ("and", "or"):
            return f"({f' {kind.upper()} '.join(self.condition(each, scope) for each in node.flatten())})"
        if kind in ("paren", "not"):
            return f"(NOT {self.condition(node.this, scope)})" if kind == "not" else self.condition(node.this, scope)
        if kind == "exists":
            return self.exists(node.this, scope)
        if kind in ("like", "escape"):
            return self._like(node, scope)
        if kind not in (*_COMPARISONS, "is", "between", "in"):
            raise NotTranslated(f"{shown(node)} as a condition")
        return self._test(node, self.value(node.this, scope), scope)

    def ordering(self, value: Value, ordered: Any) -> list[str]:
        if bool(ordered.args.get("desc")) == bool(ordered.args.get("nulls_first")):
            raise NotTranslated("NULLS FIRST or NULLS LAST")
        if value.is_fixed:
            return []
        return [self.write("descending" if ordered.args.get("desc") else "ascending", self.write.sort_key(value))]

    def _test(self, node: Any, value: Value, scope: Scope) -> str:
        write = self.write
        if node.key == "is":
            if node.expression.key != "null":
                raise NotTranslated(shown(node))
            return f"({write.maybe('any type', value) if value.type == UNKNOWN else value} IS NULL)"
        if node.key == "between":
            low, high = (self.value(node.args[end], scope) for end in ("low", "high"))
            return f"({compared(write, value, '>=', low)} AND {compared(write, value, '<=', high)})"
        if node.key != "in":
            other = self.value(node.expression, scope)
            joins = node.key == "eq" and write.has("keyed table")
            ahead = joins and scope.key_ahead(write, *comparable(write, (value, other)))
            return ahead or compared(write, value, _COMPARISONS[node.key], other)
        if query := node.args.get("query"):
            return self.within(value, query, scope)
        return among(write, value, [self.value(each, scope) for each in node.expressions])

    def _like(self, node: Any, scope: Scope) -> str:
        escape = self.value(node.expression, scope).constant if node.key == "escape" else ""
        test = node.this if node.key == "escape" else node
        if test.key != "like" or not isinstance(escape, str) or len(escape) != (node is not test):
            raise NotTranslated(shown(node))
        sql = like(self.write, self.value(test.this, scope), self.value(test.expression, scope), escape)
        return f"(NOT {sql})" if test.args.get("negate") else sql

    def _literal(self, node: Any, scope: Scope) -> Value:
        text = node.name
        if node.key == "national" or node.is_string:
            text = re.sub(r"\\\r?\n", "", text)  # a backslash continues the line
            size = max(len(text), 1) if len(text) <= 4000 else None
            return Value(self.write.text(text), Type("nvarchar" if node.key == "national" else "varchar", size), text)
        if re.fullmatch(r"(?i)[\d.]+e[-+]?\d+", text):
            return Value(self.write("float", text), FLOAT)
        if not re.fullmatch(r"\d*\.?\d*", text):
            raise NotTranslated(f"the number {text}")
        if text.isdecimal() and int(text) in WHOLES["int"]:
            return whole(int(text))
        digits, _, fraction = text.partition(".")
        of = Type("decimal", max(len(digits.lstrip("0") + fraction), 1), len(fraction))
        sql = f"{Decimal(text):f}"
        return Value(self.write.maybe("long number", sql) if (of.size or 0) > 15 else sql, of, Decimal(text))

    def _column(self, node: Any, scope: Scope) -> Value:
        if node.this.key != "identifier":
            raise NotTranslated(f"{shown(node)} as a value")
        if node.name.startswith(MARKER):
            of = OF_VARIABLES.get(self._types.get(int(node.name.removeprefix(MARKER))) or "", UNKNOWN)
            return Value(self.write.typed(node.name, of), of, bare=node.name)
        return scope.read(self.write, name_of(node.table), name_of(node))

    def _negative(self, node: Any, scope: Scope) -> Value:
        value = self.value(node.this, scope)
        if isinstance(value.constant, int):
            return whole(-value.constant)
        if isinstance(value.constant, Decimal):
            return Value(f"(-{value})", value.type, value.constant.copy_negate())
        if value.kind not in (*EXACT, *FLOATS, "null", "unknown"):
            raise NotTranslated(f"the negative of a {value.kind}")
        if value.kind not in WHOLES:
            return Value(f"(0 - {value})", value.type)
        of = Type("smallint") if value.kind == "tinyint" else value.type
        return Value(fitted(self.write, f"(0 - {value})", of), of)

    def _arithmetic(self, node: Any, scope: Scope) -> Value:
        left = node.this
        tight = {node.key, left.key} <= {"mul", "div", "mod"} and {node.key, left.key} != {"mul"}
        if tight and any(each.expression.key == "neg" for each in _products(left)):
            raise NotTranslated(f"{shown(node)}, whose minus sign takes in all that follows it; add parentheses")
        operands = self.value(left, scope), self.value(node.expression, scope)
        return arithmetic(self.write, operands[0], _ARITHMETIC[node.key], operands[1])

    def _case(self, node: Any, scope: Scope) -> Value:
        tested, branches = node.this and self.value(node.this, scope), node.args["ifs"]
        tests = [
            compared(self.write, tested, "=", self.value(each.this, scope))
            if tested
            else self.condition(each.this, scope)
            for each in branches
        ]
        return self._choice(tests, [*(each.args["true"] for each in branches), node.args.get("default")], scope)

    def _choice(self, tests: Sequence[str], results: Sequence[Any], scope: Scope) -> Value:
        *values, last = unified(
            self.write, [self.value(each, scope) if each else Value("NULL", NULL) for each in results]
        )
        whens = " ".join(f"WHEN {test} THEN {value}" for test, value in zip(tests, values, strict=True))
        return Value(f"CASE {whens} ELSE {last} END", last.type)

    def _cast(self, node: Any, scope: Scope) -> Value:
        declared, operand = (node.this, node.expression) if node.key == "convert" else (node.to, node.this)
        if not (declared and operand and declared.key == "datatype"):
            raise NotTranslated(shown(node) if declared and operand else "CONVERT without a type and a value")
        name, sizes = str(declared.this.value).lower(), ",".join(each.name for each in declared.expressions)
        to = parse_type(f"{_SQLGLOT_TYPES.get(name, name)}({sizes})".removesuffix("()"), _CAST_LENGTH)
        value, style = self.value(operand, scope), node.args.get("style")
        if style and not (style.is_int and not node.args.get("safe")):
            raise NotTranslated(f"the style in {shown(node)}")
        if node.args.get("safe"):
            return tried(self.write, value, to)
        value = self._styled(value, to, int(style.name)) if style else value
        value = convert(self.write, value, to, cut=True)
        return value if value.kind in TEXTS else replace(value, constant=None)  # it has its type's digits

    def _styled(self, value: Value, to: Type, style: int) -> Value:
        value = as_moment(self.write, value) if value.kind == "instant" else value
        if to.kind in TEXTS and value.kind in (*MOMENTS, "time"):
            return moment_as_text(self.write, value, style or None, to.size)
        if to.kind in MOMENTS and value.kind in TEXTS:
            return Value(str(to_moment(self.write, value, to, style)), to)
        if value.kind in (*MOMENTS, *TEXTS, *WHOLES, "null"):  # the style has no effect
            return value
        raise NotTranslated(f"style {style} from {value.type} to {to}")

    def _call(self, node: Any, scope: Scope) -> Value:
        name = {"chr": "CHAR", "currenttimestamp": "GETDATE"}.get(node.key) or _called(node)
        arguments = node.expressions
        if name in self.known and not arguments:
            return self.known[name]
        if name in AGGREGATES:
            return self._aggregate(node, scope, "")
        if name == "IIF" and len(arguments) == 3:
            return self._choice([self.condition(arguments[0], scope)], arguments[1:], scope)
        function = _listed(FUNCTIONS, name, arguments)
        parts = [part_named(each.name) for each in arguments[: name in BY_PART]]
        return function(self.write, *parts, *(self.value(each, scope) for each in arguments[len(parts) :]))

    def _aggregate(self, node: Any, scope: Scope, order: str) -> Value:
        scope.aggregates = True
        return self._over(node, Scope(scope.sources, scope.outer), order, AGGREGATES)

    def _over(self, node: Any, scope: Scope, clause: str, functions: dict[str, tuple[int, int, Function]]) -> Value:
        arguments, name = node.expressions, _called(node)
        function = _listed(functions, name, arguments)
        distinct = "DISTINCT " if arguments and arguments[0].key == "distinct" else ""
        if distinct and (len(arguments := arguments[0].expressions) != 1 or clause or name == "STRING_AGG"):
            raise NotTranslated(shown(node))
        star = name.startswith("COUNT") and arguments[0].key == "star"
        values = [Value("*", INT)] if star else [self.value(each, scope) for each in arguments]
        return function(self.write, distinct, clause, *values)

    def _order_by(self, order: Any, scope: Scope) -> str:
        keys = [key for each in order.expressions for key in self.ordering(self.value(each.this, scope), each)]
        return f" ORDER BY {', '.join(keys) or '(SELECT NULL)'}"

    def _within_group(self, node: Any, scope: Scope) -> Value:
        if _called(node.this) != "STRING_AGG":
            raise NotTranslated(shown(node))
        return self._aggregate(node.this, scope, self._order_by(node.expression, Scope(scope.sources, scope.outer)))

    def _window(self, node: Any, scope: Scope) -> Value:
        if _called(node.this) == "STRING_AGG":
            raise NotTranslated(shown(node))
        values = [self.value(each, scope) for each in node.args.get("partition_by") or ()]
        keys = [self.write.group_key(each) for each in values if not each.is_fixed]
        clause = f"PARTITION BY {', '.join(keys)}" if keys else ""
        clause += self._order_by(node.args["order"], scope) if node.args.get("order") else ""
        if spec := node.args.get("spec"):
            frame = spec.sql("tsql").upper()
            if not re.fullmatch(r"ROWS [A-Z\d ]+|RANGE [A-Z ]+", frame):
                raise NotTranslated(f"the frame {frame}")
            clause += f" {frame}"
        return self._over(node.this, scope, f" OVER ({clause.strip()})", AGGREGATES | WINDOWED)

    _VALUES: ClassVar[dict[str, Callable[[Expressions, Any, Scope], Value]]] = {
        **dict.fromkeys(("literal", "national"), _literal),
        **dict.fromkeys(_ARITHMETIC, _arithmetic),
        **dict.fromkeys(("cast", "trycast", "convert"), _cast),
        **dict.fromkeys(("anonymous", "chr", "currenttimestamp"), _call),
        "null": lambda self, node, scope: Value("NULL", NULL),
        "paren": lambda self, node, scope: self.value(node.this, scope),
        "subquery": lambda self, node, scope: self.scalar(node, scope),
        "column": _column,
        "neg": _negative,
        "case": _case,
        "window": _window,
        "withingroup": _within_group,
    }


def _products(node: Any) -> list[Any]:
    return [node, *_products(node.this)] if node.key in ("mul", "div", "mod") else []


def _called(node: Any) -> str:
    return str(node.name).removeprefix(CALL).upper()


def _listed(functions: dict[str, tuple[int, int, Function]], name: str, arguments: Sequence[Any]) -> Function:
    if name not in functions:
        raise NotTranslated(_OUT_OF_PLACE.get(name, f"the function {name}"))
    least, most, function = functions[name]
    if not least <= len(arguments) <= most:
        raise NotTranslated(f"{name} with {len(arguments)} arguments")
    return function
