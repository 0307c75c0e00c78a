"""The parts of a reply, and their tokens."""

import datetime as dt
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

COLLATION = bytes.fromhex("0904d00034")  # SQL_Latin1_General_CP1_CI_AS
_TYPE = re.compile(r"(\w+)(?:\((\d+)(?:, ?(\d+))?\))?")
# Each has its code in a column, its code in a sql_variant, and its layout.
_FIXED = {
    "tinyint": (0x26, 0x30, "<B"),
    "int": (0x26, 0x38, "<i"),
    "bigint": (0x26, 0x7F, "<q"),
    "bit": (0x68, 0x32, "<?"),
    "float": (0x6D, 0x3E, "<d"),
}
_TIMES = {"time": 0x29, "datetime2": 0x2A, "datetimeoffset": 0x2B}
_STRINGS = {"nvarchar": (0xE7, "utf-16-le"), "varchar": (0xA7, "cp1252"), "varbinary": (0xA5, None)}


class Result(NamedTuple):
    """
    :param columns: each as ``name type``
    :param rows: a time is ISO text, and a sql_variant is a type and a value. An Error or a Pause may be among them.
    """

    columns: Sequence[str]
    rows: Iterable[Any] = ()


class Count(NamedTuple):
    """What a write reports unless NOCOUNT is on."""

    rows: int


class Error(NamedTuple):
    number: int
    text: str
    severity: int = 16


class Message(NamedTuple):
    """What PRINT sends."""

    text: str


class Pause:
    """Send what there is so far, and wait for a cancel."""


class Drop:
    """Close the connection."""


def text(value: str, size: str = "B") -> bytes:
    data = value.encode("utf-16-le")
    return struct.pack(f"<{size}", len(data) // 2) + data


def token(code: int, body: bytes) -> bytes:
    return struct.pack("<BH", code, len(body)) + body


def notice(number: int, words: str, severity: int) -> bytes:
    body = struct.pack("<iBB", number, 1, severity) + text(words, "H") + text("scripted") + text("") + b"\1\0\0\0"
    return token(0xAA if severity > 10 else 0xAB, body)


def result_tokens(result: Result) -> Iterator[Any]:
    """Yield those of the columns and of each row, and any other part as it is."""
    names, _, types = zip(*(column.partition(" ") for column in result.columns), strict=True)
    columns = (b"\0\0\0\0\1\0" + _type_info(kind) + text(name) for name, kind in zip(names, types, strict=True))
    yield struct.pack("<BH", 0x81, len(names)) + b"".join(columns)
    for row in result.rows:
        is_row = not isinstance(row, Error | Pause | Drop)
        yield b"\xd1" + b"".join(_cell(*each) for each in zip(types, row, strict=True)) if is_row else row


def _parsed(kind: str) -> tuple[str, int, int]:
    name, size, scale = _TYPE.fullmatch(kind).groups()
    return name, int(size or 7), int(scale or 0)


def _type_info(kind: str) -> bytes:
    name, size, scale = _parsed(kind)
    if name in _FIXED:
        return bytes([_FIXED[name][0], struct.calcsize(_FIXED[name][2])])
    if name in _TIMES:
        return bytes([_TIMES[name], size])
    if name in _STRINGS:
        code, encoding = _STRINGS[name]
        return struct.pack("<BH", code, 8000) + (COLLATION if encoding else b"")
    return {
        "date": b"\x28",
        "datetime": b"\x6f\x08",
        "decimal": bytes([0x6A, 17, size, scale]),
        "uniqueidentifier": b"\x24\x10",
        "sql_variant": struct.pack("<Bi", 0x62, 8009),
    }[name]


def _cell(kind: str, value: Any) -> bytes:
    data = b"" if value is None else _variant(*value) if kind == "sql_variant" else _value(kind, value)
    if kind in _STRINGS:
        return struct.pack("<h", -1 if value is None else len(data)) + data
    return struct.pack("<i" if kind == "sql_variant" else "<B", len(data)) + data


def _variant(kind: str, value: Any) -> bytes:
    info = _type_info(kind)
    code, properties = info[0], info[2:] if kind.startswith("decimal") else info[1:]
    if kind in _STRINGS:
        properties = info[3:] + info[1:3]
    elif kind in (*_FIXED, "datetime", "uniqueidentifier"):
        code, properties = _FIXED[kind][1] if kind in _FIXED else 0x3D if kind == "datetime" else code, b""
    return bytes([code, len(properties)]) + properties + _value(kind, value)


def _value(kind: str, value: Any) -> bytes:
    name, size, scale = _parsed(kind)
    if name in _FIXED:
        return struct.pack(_FIXED[name][2], value)
    if name in _STRINGS:
        return value.encode(_STRINGS[name][1]) if _STRINGS[name][1] else value
    if name == "decimal":
        return bytes([Decimal(value) >= 0]) + int(abs(Decimal(value)).scaleb(scale)).to_bytes(16, "little")
    return value.bytes_le if name == "uniqueidentifier" else _time(name, size, value)


def _time(name: str, scale: int, written: str) -> bytes:
    moment = dt.datetime.fromisoformat(f"2000-01-01 {written}" if name == "time" else written)
    offset = moment.utcoffset() or dt.timedelta()
    moment -= offset  # it is sent in UTC
    fraction = Decimal("".join(re.findall(r"\.\d+", written)) or 0)
    seconds = moment.hour * 3600 + moment.minute * 60 + moment.second + fraction
    if name == "datetime":
        return struct.pack("<iI", moment.toordinal() - dt.date(1900, 1, 1).toordinal(), round(seconds * 300))
    time = int(seconds.scaleb(scale)).to_bytes(3 + (scale > 2) + (scale > 4), "little")
    date = (moment.toordinal() - 1).to_bytes(3, "little")
    zone = struct.pack("<h", offset // dt.timedelta(minutes=1))
    return {"date": date, "time": time, "datetime2": time + date, "datetimeoffset": time + date + zone}[name]
