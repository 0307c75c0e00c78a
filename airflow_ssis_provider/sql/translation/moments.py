"""Dates and times: their parts, their arithmetic and their styles, as under the language us_english."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Sequence

from airflow_ssis_provider.sql.templates import HALF_MINUTE, MINUTE, TICK, rounded_moment
from airflow_ssis_provider.sql.translation.types import (
    DATE,
    DATETIME,
    DATETIME2,
    INT,
    MOMENTS,
    TEXT,
    TEXTS,
    WHOLES,
    NotTranslated,
    Type,
)
from airflow_ssis_provider.sql.translation.writer import Value, Writer

# The list of date parts, with their other names.
PARTS = {
    "year": "yy yyyy", "quarter": "qq q", "month": "mm m", "dayofyear": "dy y", "day": "dd d", "week": "wk ww",
    "weekday": "dw w", "hour": "hh", "minute": "mi n", "second": "ss s", "millisecond": "ms",
    "iso_week": "isowk isoww",
}  # fmt: skip
# The list of CONVERT's styles. In a pattern, _ pads with a space.
STYLES = {
    1: "MM/dd/yy", 3: "dd/MM/yy", 4: "dd.MM.yy", 8: "HH:mm:ss", 12: "yyMMdd", 20: "yyyy-MM-dd HH:mm:ss",
    21: "yyyy-MM-dd HH:mm:ss.fff", 23: "yyyy-MM-dd", 24: "HH:mm:ss", 100: "MMM _d yyyy _h:mmtt", 101: "MM/dd/yyyy",
    102: "yyyy.MM.dd", 103: "dd/MM/yyyy", 104: "dd.MM.yyyy", 105: "dd-MM-yyyy", 106: "dd MMM yyyy",
    107: "MMM dd, yyyy", 108: "HH:mm:ss", 110: "MM-dd-yyyy", 111: "yyyy/MM/dd", 112: "yyyyMMdd",
    120: "yyyy-MM-dd HH:mm:ss", 121: "yyyy-MM-dd HH:mm:ss.fff", 126: "yyyy-MM-ddTHH:mm:ss.fff",
}  # fmt: skip
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"
_IN_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_IN_DAYS = {"week": 7, "day": 1, "dayofyear": 1, "weekday": 1}
_IN_MILLISECONDS = {"hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
_RANGES = {"datetime": ("1753-01-01", "9999-12-31"), "smalldatetime": ("1900-01-01", "2079-06-06")}
_ROUNDABLE = {
    "datetime": ("1753-01-01", "9999-12-31 23:59:59.998333"),
    "smalldatetime": ("1900-01-01", "2079-06-06 23:59:29.998333"),
}
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,%d})?)?"
_LITERAL = re.compile(
    r" *(?:(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d)))?"
    r"(?:(?:^| +|T)(\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d{1,9}))?)?)? *"
)


def part_named(name: str) -> str:
    for part, others in PARTS.items():
        if name.lower() in (part, *others.split()):
            return part
    raise NotTranslated(f"the date part {name}")


def as_moment(write: Writer, value: Value, text_as: Type = DATETIME2) -> Value:
    """Give the operand of a date function."""
    if value.kind in MOMENTS:
        return value
    to = DATETIME if value.kind in WHOLES else text_as if value.kind in TEXTS else DATETIME2
    if not (sql := write.typed("NULL", to) if value.kind == "null" else to_moment(write, value, to)):
        raise NotTranslated(f"a date function of a value of type {value.type}")
    return Value(sql, to)


def to_moment(write: Writer, value: Value, to: Type, style: int | None = None) -> str | None:
    if isinstance(value.constant, str) and style is None:
        return _literal(write, value.constant, to)
    if value.kind in TEXTS:
        value = Value(_parsed(write, value, to, style), DATETIME2)
    elif value.kind in WHOLES and to.kind in _RANGES:
        start = _literal(write, "", to)
        return start if value.constant == 0 else _within(write, write("plus days", start, value), to, value)
    elif value.kind == "unknown" and to.kind == "time":
        return write.typed(value.sql, to)
    elif value.kind in ("unknown", "instant"):
        value = Value(write("moment", value), DATETIME2)
    elif value.kind == "time" and to.kind != "date":
        value = Value(write("time as moment", value), DATETIME2._replace(scale=value.type.scale))
    if value.kind not in MOMENTS:
        return None
    if to.kind == "date":
        return write("today") if write.has("today") and value.sql == write("now") else write("date", value)
    sql = _rounded(write, value, to)
    if to.kind in _RANGES and value.kind not in (to.kind, "smalldatetime"):
        first, last = (_literal(write, each, DATETIME2) for each in _ROUNDABLE[to.kind])
        return write.checked(sql, f"{write.key(value)} NOT BETWEEN {first} AND {last}", _outside(to))
    return write("time", sql) if to.kind == "time" else sql


def _rounded(write: Writer, value: Value, to: Type) -> str:
    if value.kind == "date":
        return write("moment", value)
    unit = _unit(to)
    if to.kind not in _RANGES and to.scale >= (value.type.scale if value.kind == "datetime2" else 3):
        return value.sql
    if write.has("rounded moment"):
        return write("rounded moment", value, unit)
    micro = write("microsecond", value)
    if unit == TICK:
        wanted = f"{_over(write, _over(write, f'{micro} * 3 + 5000', 10_000) + ' * 10 + 1', 3)} * 1000"
    elif unit == MINUTE:
        micro = f"({write('part', value, 'SECOND')} * 1000000 + {micro})"
        wanted = f"{_over(write, f'{micro} + {HALF_MINUTE}', unit)} * {unit}"
    else:
        wanted = f"{_over(write, f'{micro} + {unit // 2}', unit)} * {unit}"
    return write("plus microseconds", value, f"({wanted} - {micro})")


def _over(write: Writer, sql: str, divisor: int) -> str:
    return write("whole quotient", f"({sql})", divisor)


def _outside(of: Type) -> str:
    return f"a value is outside the range of {of.kind}"


def _within(write: Writer, sql: str, of: Type, *operands: object) -> str:
    """Beyond its own range a database may give NULL."""
    first, last = (_literal(write, day, DATE) for day in _RANGES.get(of.kind, ("0001-01-01", "9999-12-31")))
    fault = _outside(of)
    if write.has("within"):
        return write("within", sql, first, last, write.text(fault))
    wrong = [f"{each} IS NOT NULL" for each in operands]
    wrong.append(f"({write('date', sql)} BETWEEN {first} AND {last}) IS NOT TRUE")
    return write.checked(sql, " AND ".join(wrong), fault)


def _literal(write: Writer, text: str, to: Type) -> str:
    try:
        if not (found := _LITERAL.fullmatch(text)) or (to.kind in _RANGES and len(found[9] or "") > 3):
            raise ValueError
        day = dt.date(int(found[1] or 1900), int(found[2] or found[4] or 1), int(found[3] or found[5] or 1))
        hour, minute, second = (int(each or 0) for each in found.group(6, 7, 8))
        clock = dt.time(hour, minute, second, int((found[9] or "").ljust(6, "0")[:6]))
        moment = rounded_moment(dt.datetime.combine(day, clock), _unit(to))
        first, last = _RANGES.get(to.kind, ("0", ":"))
        if not first <= str(moment.date()) <= last:
            raise ValueError
    except (ValueError, OverflowError):
        raise NotTranslated(f"a literal {to.kind} that is not a valid yyyy-mm-dd hh:mm:ss or yyyymmdd") from None
    shown = moment.date() if to.kind == "date" else moment.time() if to.kind == "time" else moment
    return write("moment literal", write.text(str(shown)), write.type_name(to))


def _unit(of: Type) -> int:
    return {"smalldatetime": MINUTE, "datetime": TICK, "date": 1}.get(of.kind) or int(10 ** (6 - of.scale))


def _parsed(write: Writer, value: Value, to: Type, style: int | None) -> str:
    """Read the forms that have one meaning, and fail on any other."""
    own = re.match(r"(?:(?:yyyy|MM|dd)[-/.]?){3}", _pattern(style or 23))
    if not own:
        raise NotTranslated(f"style {style} from text")
    clock, text, whens = _CLOCK % (3 if to.kind in _RANGES else 9), f"TRIM({value})", []
    for form in dict.fromkeys((own[0], "yyyyMMdd")):
        year, month, day = (f"SUBSTR({text}, {form.index(each) + 1}, {len(each)})" for each in ("yyyy", "MM", "dd"))
        iso = write.joined(year, "'-'", month, "'-'", day, f"SUBSTR({text}, {len(form) + 1}, 16)")
        pattern = form.replace(".", r"\.").replace("yyyy", "[0-9]{4}").replace("MM", "(0[1-9]|1[0-2])")
        pattern = pattern.replace("dd", "(0[1-9]|[12][0-9]|3[01])")
        whens.append(f"WHEN {write.matches(text, f'{pattern}([ T]{clock})?')} THEN {iso}")
    on_first_day = write.joined("'1900-01-01 '", f"SUBSTR({text}, 1, 15)")
    whens.append(f"WHEN {write.matches(text, f'({clock})?')} THEN RTRIM({on_first_day})")
    otherwise = write.checked(text, f"{value} IS NOT NULL", f"a text cannot be converted to {to.kind}")
    sql = write("moment", f"CASE {' '.join(whens)} ELSE {otherwise} END")
    return write.checked(sql, f"{value} IS NOT NULL AND {sql} IS NULL", "no such day")


def _pattern(style: int) -> str:
    if style not in STYLES:
        raise NotTranslated(f"style {style} of CONVERT")
    return STYLES[style]


def moment_as_text(write: Writer, value: Value, style: int | None, size: int | None) -> Value:
    """A column of the target may stand for a datetime or a datetime2, so only what the two write alike is given."""
    pattern = _pattern(style or (100 if value.kind in _RANGES else 121))
    if value.kind == "date":
        pattern = re.sub(r"[ T]?(HH|_h).*", "", pattern)
    shown = min(size or 99, len(pattern))
    differs = not style or ("f" in pattern and shown > 19 and (value.type.scale < 3 or (size or 99) > 23))
    if not pattern or (value.kind == "datetime2" and differs) or (value.kind == "time" and pattern[0] != "H"):
        named = f"in style {style}" if style else "with no style"
        raise NotTranslated(f"a {value.kind} as text {named}; CAST it to datetime or date first")
    sql = formatted(write, as_moment(write, value), pattern)
    return Value(f"REPLACE({sql}, '.000', '')" if style == 126 else sql, TEXT._replace(size=len(pattern)))


def _spaced(write: Writer, number: str) -> str:
    return write("right", write.joined("' '", write("text", number)), 2)


def _named(number: str, names: Sequence[str]) -> str:
    whens = " ".join(f"WHEN {place} THEN '{name}'" for place, name in enumerate(names, 1))
    return f"CASE {number} {whens} END"


# The list of FORMAT's fields, beside those that the target writes itself.
FIELDS: dict[str, Callable[[Writer, Value], str]] = {
    "MMMM": lambda write, value: _named(date_part(write, "month", value), _MONTHS.split()),
    "MMM": lambda write, value: _named(date_part(write, "month", value), [each[:3] for each in _MONTHS.split()]),
    "dddd": lambda write, value: _named(date_part(write, "weekday", value), _WEEKDAYS.split()),
    "fff": lambda write, value: write("right", write("text", f"({date_part(write, 'millisecond', value)} + 1000)"), 3),
    "tt": lambda write, value: _named(_over(write, f"{date_part(write, 'hour', value)} + 12", 12), ["AM", "PM"]),
    "_d": lambda write, value: _spaced(write, date_part(write, "day", value)),
    "_h": lambda write, value: _spaced(write, f"(({date_part(write, 'hour', value)} + 11) % 12 + 1)"),
}
NATIVE_FIELDS = ("yyyy", "yy", "MM", "dd", "HH", "mm", "ss")


def formatted(write: Writer, value: Value, pattern: str) -> str:
    pieces = []
    for number, piece in enumerate(re.split(f"({'|'.join(FIELDS)}|T)", pattern)):
        if number % 2 and piece != "T":
            pieces.append(FIELDS[piece](write, value))
        elif (own := re.sub("|".join(NATIVE_FIELDS), lambda field: write(field[0]), piece)) and re.search(
            "[yMdHms]", piece
        ):
            pieces.append(write("formatted", value, write.text(own)))
        elif piece:
            pieces.append(write.text(piece))
    return write.joined(*pieces)


def date_part(write: Writer, part: str, value: Value) -> str:
    if part == "weekday":
        return f"(({write('day number', value)} + 1) % 7 + 1)"
    if part == "week":
        return _over(write, f"{write('dayofyear', value)} - {date_part(write, 'weekday', value)} + 13", 7)
    if part == "quarter":
        return _over(write, f"{date_part(write, 'month', value)} + 2", 3)
    if part == "millisecond":
        return _over(write, write("microsecond", value), 1000)
    if part in ("dayofyear", "iso_week"):
        return write(part, value)
    return write("part", write("moment", value) if value.kind == "date" else value, part.upper())


def date_name(write: Writer, part: str, value: Value) -> Value:
    field = {"month": "MMMM", "weekday": "dddd"}.get(part)
    sql = FIELDS[field](write, value) if field else write("text", date_part(write, part, value))
    return Value(sql, Type("nvarchar", 30))


def date_add(write: Writer, part: str, number: Value, value: Value) -> Value:
    count = write.typed(number.sql, Type("bigint"))
    if part in _IN_MONTHS:
        sql = write("plus months", value, f"({count} * {_IN_MONTHS[part]})")
    elif part in _IN_DAYS:
        sql = write("plus days", value, f"({count} * {_IN_DAYS[part]})")
    elif part in _IN_MILLISECONDS and value.kind != "date":
        sql = write("plus microseconds", value, f"({count} * {_IN_MILLISECONDS[part] * 1000})")
        if part == "millisecond" or value.kind == "smalldatetime":
            sql = _rounded(write, Value(sql, DATETIME2), value.type)
    else:
        raise NotTranslated(f"DATEADD({part}) of a {value.kind}")
    sql = write("date", sql) if value.kind == "date" else sql
    return Value(_within(write, sql, value.type, value, number), value.type)


def _boundaries(write: Writer, part: str, value: Value) -> str:
    """Count the boundaries of a part from the start of time."""
    if part in _IN_MONTHS:
        months = f"{date_part(write, 'year', value)} * 12 + {date_part(write, 'month', value)} - 1"
        return _over(write, months, _IN_MONTHS[part])
    days = write.typed(write("day number", value), Type("bigint"))
    if part in _IN_DAYS:
        return _over(write, f"{days} + 1", 7) if part == "week" else days
    for unit, factor in zip(_IN_MILLISECONDS, (24, 60, 60, 1000), strict=True):
        days = f"({days} * {factor} + {date_part(write, unit, value)})"
        if unit == part:
            return days
    raise NotTranslated(f"DATEDIFF({part})")


def date_diff(write: Writer, part: str, start: Value, end: Value) -> Value:
    start, end = (Value(write.key(each), DATETIME2) if each.kind != "date" else each for each in (start, end))
    return Value(write("int", f"({_boundaries(write, part, end)} - {_boundaries(write, part, start)})"), INT)


def end_of_month(write: Writer, value: Value, months: Value) -> Value:
    """Count from a 31st, since the month after December 9999 does not exist."""
    count = Value(f"({_boundaries(write, 'month', value)} + {months} - {2000 * 12})", INT)
    return date_add(write, "month", count, Value(_literal(write, "2000-01-31", DATE), DATE))


def date_from_parts(write: Writer, year: Value, month: Value, day: Value) -> Value:
    first = write("plus months", _literal(write, "0001-01-01", DATE), f"({year} * 12 + {month} - 13)")
    made = Value(write("date", write("plus days", first, f"({day} - 1)")), DATE)
    wrong = f"{year} NOT BETWEEN 1 AND 9999 OR {month} NOT BETWEEN 1 AND 12 OR {day} NOT BETWEEN 1 AND 31"
    return Value(write.checked(made, f"{wrong} OR {date_part(write, 'day', made)} <> {day}", "no such date"), DATE)
