"""Splits an expression into tokens, and reads the values of its literals."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any, NamedTuple

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.errors import ErrorLocation
from airflow_ssis_provider.expressions.numbers import to_double, to_single
from airflow_ssis_provider.expressions.strings import from_units
from airflow_ssis_provider.expressions.types import MAX_PRECISION, R4, R8, RANGES, WSTR, DataType, numeric

_NAME = r"[^\W\d][\w@$\#]*"
_PART = rf"(?:{_NAME}|\[[^\[\]]+\])"
_TOKEN = re.compile(
    rf"""
      (?P<space>\s+)
    | (?P<number>0[xX]\w*|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\w*)
    | (?P<string>"(?:[^"\\]|\\.)*+")
    | (?P<variable>@{_NAME}(?!::\w)(?![\w@$\#])|@\[[^\[\]]+\]|\[@[^\[\]]+\])
    | (?P<column>\#[0-9]+|\#\{{[^{{}}]+\}}|{_PART}(?:\.{_PART})+|\[[^\[\]]+\])
    | (?P<word>{_NAME})
    | (?P<operator>&&|\|\||[=!<>]=|(?!<>|<<|>>|\*\*|![<>]|=[<>]|[-+*/]=)[-+*/%<>!~&|^?:(),=])
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
_INTEGER_SUFFIXES = {"": "DT_I4", "u": "DT_UI4", "l": "DT_I8", "ul": "DT_UI8", "lu": "DT_UI8"}

# Why the text at some point is no token, by how it starts. The first match wins.
_MISTAKES = {
    "<>": "there is no <>; write != for not equal",
    r"![<>]|=[<>]": "there is no such comparison; write <= or >=",
    r"\*\*": "there is no **; write POWER(x, y)",
    "<<|>>": "there are no shift operators; multiply or divide by a power of 2",
    r"[-+*/]=": "there is no compound assignment; write it out, as in @x = @x + 1",
    "['\u2018\u2019\u201c\u201d]": 'strings take straight double quotes, as in "text"',
    '"': r"this string has no closing quote; a backslash at its end is written \\",
    r"@\$?\w+::": "a name with a namespace needs brackets, as in @[User::Name]",
    r"@?\[": "expected a name and a closing ]",
    "@": "expected a variable's name directly after @, as in @Name or @[User::Name]",
    r"\{\{": "an expression is not a template; write a variable as @Name and a DAG param as @[$Package::name]",
    r"\$\.": 'unexpected $; a JavaScript condition needs language="javascript"',
}


class Token(NamedTuple):
    """``kind`` is literal, variable, column, word, end, or the operator itself. A literal's value is (type, value)."""

    kind: str
    text: str
    position: int
    value: Any = None


def tokenize(text: str) -> list[Token]:
    tokens, position = [], 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            hints = (hint for start, hint in _MISTAKES.items() if re.match(start, text[position:]))
            raise ExpressionError(next(hints, f"unexpected character {text[position]!r}"), text, position)
        if match.lastgroup != "space":
            with ErrorLocation(text, position):
                tokens.append(_token(match))
        position = match.end()
    return [*tokens, Token("end", "", len(text.rstrip()))]


def _token(match: re.Match[str]) -> Token:
    kind, text, position = match.lastgroup, match[0], match.start()
    if kind == "number":
        return Token("literal", text, position, _number(text))
    if kind == "string":
        return Token("literal", text, position, (WSTR, _string(match)))
    if kind == "variable":
        return Token(kind, text, position, text[2:-1] if text.endswith("]") else text[1:])
    if kind == "column":
        return Token(kind, text, position, text if text[0] == "#" else text.replace("[", "").replace("]", ""))
    return Token("word" if kind == "word" else text, text, position, text)


def _string(literal: re.Match[str]) -> str:
    def unescape(escape: re.Match[str]) -> str:
        code = escape[1]
        if code in _ESCAPES:
            return _ESCAPES[code]
        if len(code) > 1 and code != "x0000":
            return chr(int(code[1:], 16))
        message = rf"\{code} is not an allowed escape; a backslash is written \\"
        raise ExpressionError(message, literal.string, literal.start() + 1 + escape.start())

    return from_units(_ESCAPE.sub(unescape, literal[0][1:-1]))


def _number(text: str) -> tuple[DataType, Any]:
    lower = text.lower()
    if match := re.fullmatch(r"0x([0-9a-f]+)(u?)", lower):
        return _integer(int(match[1], 16), match[2])
    if match := re.fullmatch(r"([0-9]+)(u?l?|lu)", lower):
        return _integer(Decimal(match[1]), match[2])
    if match := re.fullmatch(r"0*+([0-9]*)\.([0-9]*)", lower):
        scale = len(match[2])
        if (precision := len(match[1]) + scale) > MAX_PRECISION:
            raise ExpressionError(f"a decimal has at most {MAX_PRECISION} digits; the suffix L makes it a DT_R8")
        return numeric(max(precision, 1), scale), Decimal(lower)
    if match := re.fullmatch(r"([0-9.]+(?:e[+-]?[0-9]+)?)([fl]?)", lower):
        return (R4, to_single(float(match[1]))) if match[2] == "f" else (R8, to_double(float(match[1])))
    raise ExpressionError("this is not a number; the suffixes are U, L, UL and F, and hexadecimal takes only U")


def _integer(value: int | Decimal, suffix: str) -> tuple[DataType, int]:
    kind = _INTEGER_SUFFIXES[suffix]
    if value > RANGES[kind][1]:
        advice = "a trailing point makes it a DT_NUMERIC" if "l" in suffix else "the suffix L makes a 64-bit integer"
        raise ExpressionError(f"this number is too large for {kind}; {advice}")
    return DataType(kind), int(value)
