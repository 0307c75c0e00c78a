"""
A precedence-climbing parser.

The rules are generators: a rule yields the rule that it would have called, and is sent that rule's node. Nesting then
uses a list instead of Python's stack, so how deep an expression may be does not depend on who is calling.
"""

from __future__ import annotations

from collections.abc import Generator
from functools import lru_cache
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import nodes
from airflow_ssis_provider.expressions.errors import ErrorLocation
from airflow_ssis_provider.expressions.lexer import Token, tokenize
from airflow_ssis_provider.expressions.nodes import SyntaxNode
from airflow_ssis_provider.expressions.types import BOOL, INTEGERS, KINDS, DataType, data_type

MAX_LENGTH = 100_000
MAX_NESTING = 200

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators.split()}

_HINTS = {
    "=": "write == to compare; = assigns only at the start of an init, assign or Expression step",
    "AND": "write && for AND",
    "OR": "write || for OR",
    "NOT": "write ! for NOT",
    "MOD": "write % for MOD",
    "IS": "write ISNULL(x) to test for NULL",
    "AS": "a cast is written (DT_I4) x",
    "LIKE": "use FINDSTRING to search a string",
    "IN": "join == comparisons with ||",
    "WHEN": "a choice is written test ? a : b",
}

_Rule = Generator[Any, SyntaxNode, SyntaxNode]


def parse(text: str, assignable: bool = False) -> tuple[nodes.VariableName | None, SyntaxNode]:
    """Parse an expression. The first item is the target of a leading ``@name =``, which needs ``assignable``."""
    if not isinstance(text, str):
        raise ExpressionError(f"an expression is a string, found {type(text).__name__}")
    return _parse(text, assignable)


@lru_cache(maxsize=512)
def _parse(text: str, assignable: bool) -> tuple[nodes.VariableName | None, SyntaxNode]:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}", text, 0)
    parser = _Parser(text)
    target = parser.target() if assignable else None
    tree = _drive(parser.expression())
    parser.expect("end", "an operator or the end of the expression")
    return target, tree


def _drive(rule: _Rule) -> Any:
    stack = [rule]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = tokenize(text)
        self._index = 0
        self._nesting = 0

    def _peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._index + ahead, len(self._tokens) - 1)]

    def _take(self) -> Token:
        token = self._peek()
        self._index += 1
        return token

    def _accept(self, kind: str) -> bool:
        found = self._peek().kind == kind
        self._index += found
        return found

    def expect(self, kind: str, description: str) -> Token:
        if self._peek().kind != kind:
            raise self._unexpected(description)
        return self._take()

    def _unexpected(self, expected: str) -> ExpressionError:
        token = self._peek()
        found = "the end of the expression" if token.kind == "end" else token.text[:40]
        hint = _HINTS.get(token.text.upper())
        if hint is None and self._index and self._peek(-1).text.upper() == "NOT":
            hint = _HINTS["NOT"]
        message = f"expected {expected}, found {found}" + (f"; {hint}" if hint else "")
        return ExpressionError(message, self._text, token.position)

    def _open(self) -> None:
        token = self._take()
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise ExpressionError(f"more than {MAX_NESTING} levels of nesting", self._text, token.position)

    def _close(self, expected: str) -> None:
        self.expect(")", expected)
        self._nesting -= 1

    def target(self) -> nodes.VariableName | None:
        name = self._peek()
        if name.kind == "word" and self._peek(1).kind == "=":
            raise ExpressionError(f"a variable starts with @: write @{name.text}", self._text, name.position)
        if name.kind != "variable" or self._peek(1).kind != "=":
            return None
        self._index += 2
        return nodes.VariableName(name.position, (), name.value)

    def expression(self) -> _Rule:
        operands = [(yield self._binary(1))]
        position = self._peek().position
        while self._accept("?"):
            operands.append((yield self.expression()))
            self.expect(":", "the : that goes with ?")
            operands.append((yield self._binary(1)))
        return nodes.Conditional(position, tuple(operands)) if operands[1:] else operands[0]

    def _binary(self, lowest: int) -> _Rule:
        left = yield self._operand()
        while (level := _PRECEDENCE.get(self._peek().kind, 0)) >= lowest:
            operands, operators = [left], []
            while _PRECEDENCE.get(self._peek().kind) == level:
                operators.append(self._take())
                operands.append((yield self._binary(level + 1)))
            positions = tuple(token.position for token in operators)
            left = nodes.Chain(positions[0], tuple(operands), tuple(token.kind for token in operators), positions)
        return left

    def _operand(self) -> _Rule:
        token = self._peek()
        if token.kind in ("-", "!", "~"):
            self._take()
            return nodes.Unary(token.position, ((yield self._operand()),), token.kind)
        if token.kind == "(" and self._names_type(self._peek(1)):
            target = self._type()
            return nodes.Cast(token.position, ((yield self._operand()),), target)
        if token.kind == "(":
            self._open()
            inner = yield self.expression()
            self._close("an operator or )")
            return inner
        if token.kind == "word" and self._peek(1).kind == "(":
            return (yield self._call())
        return self._leaf()

    def _names_type(self, token: Token) -> bool:
        name = token.text.upper()
        if token.kind != "word" or not name.startswith("DT_"):
            return False
        # A column may be called DT_Something. It is a misspelt type only where nothing else could parse.
        after, operand = self._peek(2).kind, self._peek(3).kind
        return name in KINDS or after == "," or (after == ")" and operand in ("literal", "variable", "word", "("))

    def _type(self) -> DataType:
        self._take()
        name = self.expect("word", "a type such as DT_I4")
        arguments = []
        while self._accept(","):
            if self._peek().kind != "literal" or self._peek().value[0].kind not in INTEGERS:
                raise self._unexpected("a whole number")
            arguments.append(self._take().value[1])
        self.expect(")", "a comma or )")
        with ErrorLocation(self._text, name.position):
            return data_type(name.text, *arguments)

    def _call(self) -> _Rule:
        name = self._take()
        if name.text.upper() == "NULL":
            return nodes.Literal(name.position, (), self._type(), None)
        self._open()
        arguments = [] if self._peek().kind == ")" else [(yield self.expression())]
        while self._accept(","):
            arguments.append((yield self.expression()))
        self._close("an operator, a comma or )")
        return nodes.FunctionCall(name.position, tuple(arguments), name.text)

    def _leaf(self) -> SyntaxNode:
        if self._peek().kind not in ("literal", "variable", "column", "word"):
            raise self._unexpected("a value")
        kind, text, position, value = self._take()
        if kind == "literal":
            return nodes.Literal(position, (), *value)
        if kind == "variable":
            return nodes.VariableName(position, (), value)
        if text.upper() in ("TRUE", "FALSE"):
            return nodes.Literal(position, (), BOOL, text.upper() == "TRUE")
        if text.upper() == "NULL":
            raise ExpressionError("NULL needs a type, as in NULL(DT_I4); ISNULL(x) tests for it", self._text, position)
        return nodes.ColumnName(position, (), value)
