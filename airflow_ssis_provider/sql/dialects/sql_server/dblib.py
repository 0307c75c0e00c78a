"""Asks DB-Library, the C library under pymssql, what pymssql leaves out: a column's true type, and a seventh digit."""

from __future__ import annotations

import ctypes
import sys
import threading
from contextlib import suppress
from ctypes import POINTER, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any

TIMES, VARIANT = (41, 42, 43), 98  # its codes for time, datetime2 and datetimeoffset, and for sql_variant
_Handler = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_int, c_void_p, c_void_p, c_void_p, c_int)
_finding = threading.Lock()


class _Library:
    """The copy that pymssql is linked with."""

    def __init__(self) -> None:
        self.calls = calls = ctypes.PyDLL(sys.modules["pymssql._mssql"].__file__)
        calls.dbgetuserdata.restype, calls.dbmsghandle.restype = c_void_p, _Handler
        calls.dbcoltypeinfo.restype = POINTER(c_int)  # the precision and the scale
        calls.dbdata.restype = POINTER(c_uint64)  # a time begins with its 100 ns since midnight
        self._ours = _Handler(self._note)  # kept, as another thread may be about to call it
        self._handles: dict[int, c_void_p] = {}

    def handle(self, connection: Any) -> c_void_p | None:
        """pymssql does not show it, but DB-Library passes it with each message, and knows whose it is."""
        self._handles.clear()
        self._theirs = self.calls.dbmsghandle(self._ours)
        try:
            connection.execute_non_query("PRINT 'airflow-provider-ssis'")
        finally:
            self.calls.dbmsghandle(self._theirs)
        return self._handles.get(id(connection))

    def _note(self, handle: int | None, *message: Any) -> int:
        if handle:
            self._handles[self.calls.dbgetuserdata(c_void_p(handle))] = c_void_p(handle)
        return int(self._theirs(handle, *message))


_library = cache(_Library)


class CurrentResult:
    """Whichever result a connection is reading. Use it only while that connection is open."""

    def __init__(self, handle: c_void_p) -> None:
        self._calls, self._handle = _library().calls, handle

    @classmethod
    def of(cls, connection: Any) -> CurrentResult | None:
        """Give None for a build of pymssql that hides its library, or a server that does not answer a PRINT."""
        with _finding, suppress(AttributeError, OSError):
            if handle := _library().handle(connection):
                return cls(handle)
        return None

    def type_code(self, place: int) -> int:
        return int(self._calls.dbcoltype(self._handle, place + 1))

    def has_seven_digits(self, place: int) -> bool:
        """Ask only of a column whose code is in ``TIMES``."""
        return bool(self._calls.dbcoltypeinfo(self._handle, place + 1)[1] == 7)

    def ticks(self, place: int) -> int:
        """Give the time of day in the row that was last fetched, in units of 100 ns. It must not be NULL."""
        return int(self._calls.dbdata(self._handle, place + 1)[0])
