"""Arithmetic, comparisons and LIKE."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from airflow_ssis_provider.sql.translation.conversions import as_text, convert, fitted, meeting_type
from airflow_ssis_provider.sql.translation.moments import date_add
from airflow_ssis_provider.sql.translation.types import (
    DATETIME2,
    EXACT,
    FLOAT,
    INT,
    MOMENTS,
    MONEY,
    NULL,
    NUMBER,
    TEXTS,
    WHOLES,
    NotTranslated,
    Type,
    common,
    decimal_result,
)
from airflow_ssis_provider.sql.translation.writer import Value, Writer

_LIKE_PIECE = r"(?s){escape}(.)|\[(\^?)([^]]*)(]?)|(.)"
_FREE_SCALE = 20  # of a quotient, if an operand is a decimal with no declared precision
_LETTERS = [char for char in map(chr, range(0x180)) if char.isalnum() and char == char.lower()]


def arithmetic(write: Writer, left: Value, sign: str, right: Value) -> Value:
    top = common((left.type, right.type))
    if top.kind in TEXTS and sign == "+":
        return concatenated(write, [as_text(write, left), as_text(write, right)])
    if top.kind in MOMENTS and sign in "+-":
        return _plus_days(write, left, sign, right)
    if "unknown" in (left.kind, right.kind) and (sign in "/%" or (sign == "+" and top.kind == "unknown")):
        raise NotTranslated(f"{sign} on a value whose type is not known; CAST it")
    top = {"null": INT, "unknown": NUMBER}.get(top.kind, top)
    if top.kind not in (*EXACT, "float") or (top == FLOAT and sign == "%"):
        raise NotTranslated(f"{left.type} {sign} {right.type}")
    if top.kind == "decimal":
        left, right = (_as_decimal(write, each, top) for each in (left, right))
        top = decimal_result(left.type, sign, right.type)
    elif top.kind not in WHOLES or left.kind not in WHOLES or right.kind not in WHOLES:
        left, right = (convert(write, each, top) for each in (left, right))
    return Value(computed(write, left.sql, sign, right, top), top)


def computed(write: Writer, left: str, sign: str, right: Value, to: Type) -> str:
    operand = right.sql
    if sign in "/%" and not right.constant:
        operand = write.checked(right, f"{right} = 0 AND {left} IS NOT NULL", "division by zero")
    if to == FLOAT:
        return write.maybe("finite", f"({left} {sign} {operand})")
    if to.kind in WHOLES:
        return write(to.kind, write("whole quotient", left, operand) if sign == "/" else f"({left} {sign} {operand})")
    if sign == "/":  # T-SQL drops the digits that do not fit
        sql = write("quotient", left, operand, _FREE_SCALE if to == NUMBER else to.as_decimal().scale)
    else:
        sql = write("exact", left, sign, operand)
        if to.kind == "decimal" and to.size != 38:  # it has room for every digit
            return sql
    # A check repeats its operand, so a long sum goes without one. Its value is right even if T-SQL could not hold it.
    risky = to.kind == "smallmoney" or (sign in "*/" and (to.kind in MONEY or to.size == 38))
    return fitted(write, sql, to, may_overflow=risky)


def _as_decimal(write: Writer, value: Value, other: Type) -> Value:
    if isinstance(value.constant, int):  # a literal has only the digits that it needs
        return replace(value, type=Type("decimal", len(str(abs(value.constant)))))
    if value.kind in EXACT:
        return replace(value, type=value.type.as_decimal())
    return convert(write, value, value.type.as_decimal() if value.kind == "bit" else other)


def _plus_days(write: Writer, left: Value, sign: str, right: Value) -> Value:
    moment, days = (right, left) if sign == "+" and right.kind in MOMENTS else (left, right)
    if moment.kind not in MOMENTS or days.kind not in WHOLES:
        raise NotTranslated(f"{left.type} {sign} {right.type}; use DATEADD or DATEDIFF")
    return date_add(write, "day", Value(f"(0 {sign} {days})", INT), moment)


def concatenated(write: Writer, parts: Sequence[Value]) -> Value:
    sizes = [meeting_type(each).size for each in parts]
    sql, of = write.joined(*parts), common(each.type for each in parts)
    most, size = 4000 if of.is_national else 8000, sum(filter(None, sizes)) or 1
    if any(each is None or each > most for each in sizes):
        return Value(sql, of.varying(None))
    return Value(f"SUBSTR({sql}, 1, {most})" if size > most else sql, of.varying(min(size, most)))


def comparable(write: Writer, values: Sequence[Value]) -> list[Value]:
    """Convert only what the database would not compare as T-SQL does, so that it can still use an index."""
    top = common(each.type for each in values)
    if top.kind == "other" and any(each.kind in TEXTS for each in values):
        raise NotTranslated("a comparison of text with a column whose type is not on the list")
    if top.kind == "unknown" and not write.has("key of unknown"):
        raise NotTranslated("a comparison of values whose types are not known; CAST one")
    top = top.varying(None) if top.kind in TEXTS else DATETIME2 if top.kind == "datetime2" else top
    alike = next((kinds for kinds in (TEXTS, (*EXACT, "float"), MOMENTS) if top.kind in kinds), ())
    found = []
    for value in values:
        if value.kind == "unknown" and top.kind in EXACT:
            value = Value(write("unknown in a comparison", value), top)
        elif value.kind == "unknown" and top.kind in MOMENTS:
            value = convert(write, value, DATETIME2 if top.kind == "date" else top)
        elif value.kind not in alike:
            value = convert(write, value, top)
        found.append(value)
    return found


def compared(write: Writer, left: Value, sign: str, right: Value) -> str:
    left, right = comparable(write, (left, right))
    if sign not in ("=", "<>"):
        return f"({write.sort_key(left)} {sign} {write.sort_key(right)})"
    sql = f"({write.key(left)} {sign} {write.key(right)})"
    plain = all(each.native or each.is_fixed for each in (left, right))
    return f"({left} = {right} AND {sql})" if sign == "=" and plain and (left.native or right.native) else sql


def among(write: Writer, value: Value, choices: Sequence[Value]) -> str:
    if value.kind in TEXTS and len({each.kind in TEXTS for each in choices if each.type != NULL}) > 1:
        raise NotTranslated("IN with a list of texts and other types")
    first, *keys = map(write.key, comparable(write, (value, *choices)))
    return f"({first} IN ({', '.join(keys)}))"


def like(write: Writer, value: Value, pattern: Value, escape: str) -> str:
    """Spaces at the end of the value are passed over, unless either side is Unicode."""
    value, pattern = as_text(write, value), as_text(write, pattern)
    tail = "" if value.type.is_national or pattern.type.is_national else " *"
    folded = write("folded", value)
    if isinstance(pattern.constant, str):
        pieces = _LIKE_PIECE.format(escape=re.escape(escape) if escape else "(?!)")
        return write.matches(folded, re.sub(pieces, _like_piece, pattern.constant).lower() + tail)
    if escape:
        raise NotTranslated("ESCAPE with a pattern that is computed")
    plain = write.checked(pattern, f"{write('position', pattern, write.text('['))} > 0", "[ in a computed LIKE pattern")
    own = f"REPLACE({write('folded', plain)}, '!', '!!')"
    ways = (folded, f"RTRIM({folded})") if tail else (folded,)
    return f"({' OR '.join(f'{each} LIKE {own} ESCAPE {write.text(chr(33))}' for each in ways)})"


def _like_piece(found: re.Match[str]) -> str:
    escaped, negation, members, closing, plain = found.groups()
    if members is None:
        return {"%": ".*", "_": "."}.get(plain) or _itself(escaped or plain)
    if not (members and closing):
        raise NotTranslated("an empty or unclosed [ in a LIKE pattern")
    return f"[{negation}{re.sub(r'(?s)(.)-(.)|(.)', _like_members, members.lower())}]"


def _like_members(found: re.Match[str]) -> str:
    """A range follows the collation, in which é lies between e and f."""
    first, last, single = found.groups()
    if single:
        return _itself(single)
    if not re.fullmatch("[a-z]{2}|[0-9]{2}", first + last) or first > last:
        raise NotTranslated(f"the range [{found[0]}] in a LIKE pattern")
    return "".join(char for char in _LETTERS if first <= unicodedata.normalize("NFD", char) <= last)


def _itself(char: str) -> str:
    return f"\\{char}" if char in "\\^$.|?*+()[]{}-&~" else char
