"""The list of functions, each with the number of arguments that it takes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from airflow_ssis_provider.sql.translation import moments
from airflow_ssis_provider.sql.translation.conversions import as_int, as_text, convert, exact, fitted, unified
from airflow_ssis_provider.sql.translation.moments import as_moment
from airflow_ssis_provider.sql.translation.operators import compared, computed, concatenated
from airflow_ssis_provider.sql.translation.types import (
    BIGINT,
    DATETIME,
    DATETIME2,
    EXACT,
    FLOAT,
    FLOATS,
    INT,
    MOMENTS,
    MONEY,
    NUMBER,
    TEXT,
    TEXTS,
    WHOLES,
    NotTranslated,
    Type,
)
from airflow_ssis_provider.sql.translation.writer import Value, Writer, whole

# Each takes the writer and its arguments. Those in BY_PART take the name of a date part first.
Function = Callable[..., Value]
_ZERO, _ONE = whole(0), whole(1)


def _length_argument(write: Writer, value: Value) -> str:
    value = as_int(write, value)
    sql = write.typed(value.sql, INT)
    return (
        sql
        if isinstance(value.constant, int) and value.constant >= 0
        else write.checked(sql, f"{sql} < 0", "invalid length")
    )


def _part_of(text: Value, sql: str, length: Value) -> Value:
    known = isinstance(length.constant, int) and length.constant > 0
    size = min(int(length.constant or 0), text.type.size or 8000) if known else text.type.size
    return Value(sql, text.type.varying(size))


def _left(write: Writer, text: Value, length: Value) -> Value:
    text = as_text(write, text)
    return _part_of(text, f"SUBSTR({text}, 1, {_length_argument(write, length)})", length)


def _right(write: Writer, text: Value, length: Value) -> Value:
    text = as_text(write, text)
    return _part_of(text, write("right", text, _length_argument(write, length)), length)


def _substring(write: Writer, text: Value, start: Value, length: Value) -> Value:
    """A start before 1 uses up some of the length."""
    text, count, first = (
        as_text(write, text),
        _length_argument(write, length),
        write.typed(as_int(write, start).sql, INT),
    )
    if not (isinstance(start.constant, int) and start.constant > 0):
        count = f"CASE WHEN {first} >= 1 THEN {count} WHEN {first} + {count} < 1 THEN 0 ELSE {first} + {count} - 1 END"
        first = f"CASE WHEN {first} < 1 THEN 1 ELSE {first} END"
    return _part_of(text, f"SUBSTR({text}, {first}, {count})", length)


def _of_text(template: str, write: Writer, text: Value) -> Value:
    text = as_text(write, text)
    sql = f"{template}({text})" if template.isupper() else write(template, text)
    return Value(sql, text.type.varying(text.type.size))


def _len(write: Writer, text: Value) -> Value:
    return Value(write("length", f"RTRIM({as_text(write, text)})"), INT)


def _charindex(write: Writer, wanted: Value, text: Value, start: Value = _ONE) -> Value:
    needle, first = write("folded", as_text(write, wanted)), write.typed(as_int(write, start).sql, INT)
    first = first if start is _ONE else f"CASE WHEN {first} < 1 THEN 1 ELSE {first} END"
    place = write("position", write("folded", f"SUBSTR({as_text(write, text)}, {first})"), needle)
    return Value(
        f"CASE WHEN {place} = 0 OR {write('length', needle)} = 0 THEN 0 * {place} ELSE {place} + {first} - 1 END", INT
    )


def _replace(write: Writer, *given: Value) -> Value:
    text, old, new = (as_text(write, each) for each in given)
    if old.constant and new.constant is not None and str(old.constant).lower() == str(old.constant).upper():
        sql = f"REPLACE({text}, {old}, {new})"
    elif old.constant:
        sql = write("replaced", text, old, new)
    else:
        unchanged = write.joined(text, f"SUBSTR({new}, 1, 0)")  # but for NULL
        sql = f"CASE WHEN {write('length', old)} = 0 THEN {unchanged} ELSE {write('replaced', text, old, new)} END"
    return Value(sql, concatenated(write, (text, old, new)).type._replace(size=None))


def _replicate(write: Writer, text: Value, times: Value) -> Value:
    text, count = as_text(write, text), write.typed(as_int(write, times).sql, INT)
    sql = f"CASE WHEN {count} >= 0 THEN {write('repeated', text, count)} END"
    limit = text.type.size and (4000 if text.type.is_national else 8000)
    if limit:
        sql = write.checked(sql, f"{write('length', text)} * {count} > {limit}", f"REPLICATE beyond {limit} characters")
    known = isinstance(times.constant, int) and times.constant > 0 and text.type.size
    return Value(sql, text.type.varying(int(times.constant or 0) * (text.type.size or 0) if known else limit))


def _stuff(write: Writer, text: Value, start: Value, length: Value, new: Value) -> Value:
    text, new = as_text(write, text), as_text(write, new)
    first, count = (write.typed(as_int(write, each).sql, INT) for each in (start, length))
    sql = write.joined(f"SUBSTR({text}, 1, {first} - 1)", f"COALESCE({new}, '')", f"SUBSTR({text}, {first} + {count})")
    valid = f"{first} BETWEEN 1 AND {write('length', text)} AND {count} >= 0"
    return Value(f"CASE WHEN {valid} THEN {sql} END", text.type.varying(None))


def _concat(write: Writer, *given: Value) -> Value:
    texts = [as_text(write, each) for each in given]
    return concatenated(write, [Value(f"COALESCE({each}, '')", each.type) for each in texts])


def _concat_ws(write: Writer, separator: Value, *given: Value) -> Value:
    between = f"COALESCE({as_text(write, separator)}, '')"
    texts = (f"COALESCE({write.joined(between, as_text(write, each))}, '')" for each in given)
    return Value(f"SUBSTR({write.joined(*texts)}, {write('length', between)} + 1)", TEXT)


def _char(write: Writer, code: Value) -> Value:
    if not (isinstance(code.constant, int) and 0 < code.constant < 128):
        raise NotTranslated("CHAR of anything but a number from 1 to 127")
    return Value(write("character", code), Type("varchar", 1))


def _isnull(write: Writer, value: Value, otherwise: Value) -> Value:
    """It has the type of its first argument, where COALESCE has the greater."""
    if value.kind in ("null", "unknown"):
        return _coalesce(write, value, otherwise)
    return Value(f"COALESCE({value}, {convert(write, otherwise, value.type, cut=True)})", value.type)


def _coalesce(write: Writer, *given: Value) -> Value:
    values = unified(write, given)
    return Value(f"COALESCE({', '.join(map(str, values))})", values[0].type)


def _nullif(write: Writer, value: Value, other: Value) -> Value:
    return Value(f"CASE WHEN {compared(write, value, '=', other)} THEN NULL ELSE {value} END", value.type)


def _number(write: Writer, value: Value) -> Value:
    """Give the operand of a numeric function, whose result has that type."""
    if value.kind in (*WHOLES, "null"):
        return value if value.type in (INT, BIGINT) else convert(write, value, INT)
    if value.kind in (*MONEY, "decimal"):
        return Value(value.sql, Type("money")) if value.kind in MONEY else value
    if value.kind not in (*FLOATS, *TEXTS):
        raise NotTranslated(f"a numeric function of a value of type {value.type}; CAST it")
    return convert(write, value, FLOAT)


def _numeric(template: str, write: Writer, value: Value) -> Value:
    value = _number(write, value)
    if value.kind in WHOLES and template in ("floor", "ceiling"):
        return Value(value.sql, value.type)
    sql, to = write(template, value), value.type
    to = to._replace(scale=0) if template in ("floor", "ceiling") and to.kind == "decimal" else to
    to = to._replace(size=to.scale + 1) if template == "sign" and to.size == to.scale else to
    return Value(write("float", sql) if to == FLOAT else fitted(write, sql, to, may_overflow=False), to)


def _round(write: Writer, value: Value, places: Value, truncates: Value = _ZERO) -> Value:
    value = _number(write, value)
    if truncates.constant is None:
        raise NotTranslated("ROUND with a third argument that is computed")
    template, count = "truncated" if truncates.constant else "rounded", write.typed(as_int(write, places).sql, INT)
    if value.type == FLOAT:
        return Value(write("float", write(template, exact(write, value), count)), FLOAT)
    return Value(fitted(write, write(template, value, count), value.type), value.type)


def _power(write: Writer, value: Value, exponent: Value) -> Value:
    value = _number(write, value)
    if value.type not in (INT, FLOAT):
        raise NotTranslated(f"POWER of a {value.kind}; CAST it to float")
    base, times = (convert(write, each, FLOAT) for each in (value, exponent))
    return convert(write, Value(write("power", base, times), FLOAT), value.type)


def _sqrt(write: Writer, value: Value) -> Value:
    value = convert(write, value, FLOAT)
    return Value(write("square root", write.checked(value, f"{value} < 0", "the root of a negative number")), FLOAT)


def _date_part(write: Writer, part: str, value: Value) -> Value:
    return Value(moments.date_part(write, part, as_moment(write, value)), INT)


def _format(write: Writer, value: Value, pattern: Value) -> Value:
    text = pattern.constant if isinstance(pattern.constant, str) else ""
    fields = [each[0] for each in re.finditer(r"([^-/:., _T])\1*", text)]
    listed = {*moments.FIELDS, *moments.NATIVE_FIELDS}
    if value.kind not in MOMENTS or not fields or not listed.issuperset(fields) or re.search("_[dh]", text):
        raise NotTranslated(f"FORMAT of a {value.kind} as {pattern}")
    return Value(moments.formatted(write, value, text), Type("nvarchar", 4000))


def _now(template: str, of: Type, write: Writer) -> Value:
    return Value(write(template), of)


BY_PART = ("DATEPART", "DATENAME", "DATEADD", "DATEDIFF")
FUNCTIONS: dict[str, tuple[int, int, Function]] = {
    "ISNULL": (2, 2, _isnull),
    "COALESCE": (2, 254, _coalesce),
    "NULLIF": (2, 2, _nullif),
    "LEN": (1, 1, _len),
    "LEFT": (2, 2, _left),
    "RIGHT": (2, 2, _right),
    "SUBSTRING": (3, 3, _substring),
    **{name: (1, 1, partial(_of_text, name)) for name in ("LTRIM", "RTRIM", "TRIM")},
    **{name: (1, 1, partial(_of_text, name.lower())) for name in ("UPPER", "LOWER", "REVERSE")},
    "CHARINDEX": (2, 3, _charindex),
    "REPLACE": (3, 3, _replace),
    "REPLICATE": (2, 2, _replicate),
    "SPACE": (1, 1, lambda write, times: _replicate(write, Value("' '", Type("varchar", 1)), times)),
    "STUFF": (4, 4, _stuff),
    "CONCAT": (2, 254, _concat),
    "CONCAT_WS": (3, 254, _concat_ws),
    "CHAR": (1, 1, _char),
    **{name: (1, 1, partial(_numeric, name.lower())) for name in ("ABS", "SIGN", "FLOOR", "CEILING")},
    "ROUND": (2, 3, _round),
    "POWER": (2, 2, _power),
    "SQRT": (1, 1, _sqrt),
    "NEWID": (0, 0, partial(_now, "new guid", Type("uniqueidentifier"))),
    "GETDATE": (0, 0, partial(_now, "now", DATETIME)),
    "GETUTCDATE": (0, 0, partial(_now, "now in UTC", DATETIME)),
    "SYSDATETIME": (0, 0, partial(_now, "now", DATETIME2._replace(scale=3))),
    "SYSUTCDATETIME": (0, 0, partial(_now, "now in UTC", DATETIME2._replace(scale=3))),
    "YEAR": (1, 1, lambda write, value: _date_part(write, "year", value)),
    "MONTH": (1, 1, lambda write, value: _date_part(write, "month", value)),
    "DAY": (1, 1, lambda write, value: _date_part(write, "day", value)),
    "DATEPART": (2, 2, _date_part),
    "DATENAME": (2, 2, lambda write, part, value: moments.date_name(write, part, as_moment(write, value))),
    "DATEADD": (
        3,
        3,
        lambda write, part, n, value: moments.date_add(
            write, part, as_int(write, n), as_moment(write, value, DATETIME)
        ),
    ),
    "DATEDIFF": (
        3,
        3,
        lambda write, part, *ends: moments.date_diff(write, part, *(as_moment(write, each) for each in ends)),
    ),
    "EOMONTH": (
        1,
        2,
        lambda write, value, n=_ZERO: moments.end_of_month(write, as_moment(write, value), as_int(write, n)),
    ),
    "DATEFROMPARTS": (
        3,
        3,
        lambda write, *parts: moments.date_from_parts(write, *(convert(write, each, INT) for each in parts)),
    ),
    "FORMAT": (2, 2, _format),
}


# These take the writer, "DISTINCT " or nothing, the OVER clause or nothing, and their arguments.
def _count(to: Type, write: Writer, distinct: str, over: str, value: Value) -> Value:
    return Value(write.typed(f"COUNT({distinct}{write.key(value) if distinct else value}){over}", to), to)


def _sum(write: Writer, distinct: str, over: str, value: Value) -> Value:
    if value.kind not in (*EXACT, *FLOATS):
        raise NotTranslated(f"SUM or AVG of a value of type {value.type}; CAST it")
    value = _number(write, value)
    to = value.type._replace(size=38) if value.kind == "decimal" and value.type != NUMBER else value.type
    sql = f"SUM({distinct}{value}){over}"
    return Value(sql if to == FLOAT else fitted(write, sql, to, may_overflow=False), to)


def _average(write: Writer, distinct: str, over: str, value: Value) -> Value:
    total, count = _sum(write, distinct, over, value), _count(BIGINT, write, distinct, over, value)
    to = total.type._replace(scale=max(total.type.scale, 6)) if total.type.size else total.type
    return Value(computed(write, total.sql, "/", Value(count.sql, BIGINT, constant=1), to), to)  # NULL / 0 is NULL


def _extreme(name: str, write: Writer, distinct: str, over: str, value: Value) -> Value:
    if value.kind in TEXTS:
        return Value(write("extreme text", name, value, write.sort_key(value), over), value.type)
    if value.kind == "bit":
        raise NotTranslated(f"{name} of a bit")
    operand = write.maybe("extreme moment", value) if value.kind in MOMENTS else write.sort_key(value)
    return Value(f"{name}({operand}){over}", value.type)


def _string_agg(write: Writer, distinct: str, order: str, value: Value, separator: Value) -> Value:
    value = as_text(write, value)
    return Value(write("STRING_AGG", value, as_text(write, separator), order), value.type.varying(None))


def _ranking(name: str, write: Writer, distinct: str, over: str, *given: Value) -> Value:
    return Value(write.typed(f"{name}({''.join(as_int(write, each).sql for each in given)}){over}", BIGINT), BIGINT)


def _neighbour(name: str, write: Writer, distinct: str, over: str, value: Value, *more: Value) -> Value:
    offset = more[0] if more else _ONE
    if not (isinstance(offset.constant, int) and offset.constant >= 0):
        raise NotTranslated(f"{name} with an offset that is not a number from 0")
    sql = f"{name}({value}, {offset}){over}"
    for default in more[1:]:
        sql = f"CASE WHEN {name}(1, {offset}){over} IS NULL THEN {convert(write, default, value.type)} ELSE {sql} END"
    return Value(sql, value.type)


AGGREGATES: dict[str, tuple[int, int, Function]] = {
    "COUNT": (1, 1, partial(_count, INT)),
    "COUNT_BIG": (1, 1, partial(_count, BIGINT)),
    "SUM": (1, 1, _sum),
    "AVG": (1, 1, _average),
    **{name: (1, 1, partial(_extreme, name)) for name in ("MIN", "MAX")},
    "STRING_AGG": (2, 2, _string_agg),
}
WINDOWED: dict[str, tuple[int, int, Function]] = {
    **{name: (0, 0, partial(_ranking, name)) for name in ("ROW_NUMBER", "RANK", "DENSE_RANK")},
    "NTILE": (1, 1, partial(_ranking, "NTILE")),
    **{name: (1, 3, partial(_neighbour, name)) for name in ("LAG", "LEAD")},
}
