"""Decodes a batch or a remote procedure call."""

import re
import struct
from io import BytesIO
from typing import Any, NamedTuple

_PROCEDURES = {10: "sp_executesql", 11: "sp_prepare", 12: "sp_execute", 13: "sp_prepexec", 15: "sp_unprepare"}
_DECLARED = re.compile(r"(@\w+) ([a-z]\w*(?:\([^)]*\))?)", re.IGNORECASE)
_NESTED = re.compile(r"EXEC sp_executesql((?: +(?:@\w+|NULL|N''|0x) *,?)+)")
_CONSTANTS = {"NULL": None, "N''": "", "0x": b""}  # pymssql binds no empty value
_INT, _BIT, _FLOAT = 0x26, 0x68, 0x6D
_SHORT = {0xE7: "utf-16-le", 0xA7: "cp1252", 0xA5: None}  # nvarchar, varchar and varbinary
_LONG = {0x63: "utf-16-le", 0x23: "cp1252", 0x22: None}  # ntext, text and image


class Request(NamedTuple):
    """
    :param text: the T-SQL that would run, from within any calls of sp_executesql; else the name of the procedure
    :param parameters: the declared type and the value of each
    :param connection: its number, from 0
    """

    text: str
    parameters: tuple[tuple[str, Any], ...] = ()
    connection: int = 0


class _Reader(BytesIO):
    def number(self, code: str) -> int:
        return struct.unpack(f"<{code}", self.read(struct.calcsize(f"<{code}")))[0]

    def sized(self, code: str) -> bytes | None:
        return None if (size := self.number(code)) == -1 else self.read(size)

    def parameter(self) -> Any:
        self.read(2 * self.number("B") + 1)  # its name and its flags
        kind = self.number("B")
        if kind in (_INT, _BIT, _FLOAT):
            self.read(1)
            if not (data := self.sized("B")):
                return None
            return struct.unpack("<d", data)[0] if kind == _FLOAT else int.from_bytes(data, "little", signed=True)
        encoding = (_SHORT | _LONG)[kind]
        size = self.number("h" if kind in _SHORT else "i")
        self.read(5 if encoding else 0)  # the collation
        if kind in _SHORT and size == -1:  # a max type comes in chunks
            data = None if self.number("q") == -1 else b"".join(iter(lambda: self.sized("i"), b""))
        else:
            data = self.sized("h" if kind in _SHORT else "i")
        return data.decode(encoding) if encoding and data is not None else data


def _past_headers(data: bytes) -> _Reader:
    return _Reader(data[int.from_bytes(data[:4], "little") :])


def read_batch(data: bytes) -> str:
    return _past_headers(data).read().decode("utf-16-le")


def read_transaction(data: bytes) -> int:
    """Give the code of what the transaction manager is asked to do."""
    return _past_headers(data).number("H")


def read_call(data: bytes) -> tuple[str, list[Any]]:
    """Give the procedure's name and its arguments."""
    reader = _past_headers(data)
    length = reader.number("h")
    name = _PROCEDURES[reader.number("H")] if length == -1 else reader.read(2 * length).decode("utf-16-le")
    reader.read(2)  # the options
    arguments = []
    while reader.tell() < len(reader.getbuffer()):
        arguments.append(reader.parameter())
    return name, arguments


def unwrapped(text: str, declarations: str | None = "", *values: Any) -> Request:
    """Take the arguments of sp_executesql."""
    declared = _DECLARED.findall(declarations or "")
    if nested := _NESTED.fullmatch(text):
        named = {name: value for (name, _), value in zip(declared, values, strict=True)} | _CONSTANTS
        return unwrapped(*(named[name.strip()] for name in nested[1].split(",")))
    return Request(text, tuple((kind, value) for (_, kind), value in zip(declared, values, strict=True)))
