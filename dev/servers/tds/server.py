"""Accepts logins, and answers each request as a script says."""

import select
import socket
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Self

from dev.servers.process import LOOPBACK
from dev.servers.sql_server import connection_json
from dev.servers.tds.replies import (
    COLLATION,
    Count,
    Drop,
    Error,
    Message,
    Pause,
    Result,
    notice,
    result_tokens,
    text,
    token,
)
from dev.servers.tds.requests import Request, read_batch, read_call, read_transaction, unwrapped

_BATCH, _CALL, _REPLY, _ATTENTION, _TRANSACTION, _LOGIN, _PRELOGIN = 1, 3, 4, 6, 14, 16, 18  # kinds of packet
_DATABASE_FIELD = 68  # in a login, where the offset and the length of the database's name are
_DONE, _DONE_PROCEDURE, _DONE_IN_PROCEDURE = 0xFD, 0xFE, 0xFF
_MORE, _FAILED, _COUNTED, _CANCELLED = 1, 2, 0x10, 0x20  # flags of those three
_SELECT, _UPDATE = 0xC1, 0xC5
_HEADER = struct.Struct(">BBHxxxx")
_PAYLOAD = 4096 - _HEADER.size
_VERSION = bytes([16, 0, 16, 0])  # SQL Server 2022
_OPTIONS = bytes.fromhex("00000b0006 0100110001 ff") + _VERSION + b"\0\0\2"  # the version, and no encryption
_HANDLE = b"\xac\0\0\0\1\0\0\0\0\1\0\x26\4\4\1\0\0\0"  # an output parameter: the number of a prepared statement
_TRANSACTION_CHANGES = {
    5: b"\x08\x08ssistran\0",
    7: b"\x09\0\x08ssistran",
    8: b"\x0a\0\x08ssistran",
}  # begin, commit, undo
_SIZES = {12: 8000, -9: 4000, -3: 8000, 93: 27}  # of the types that pyodbc asks about, by ODBC's codes


class TdsServer:
    """
    Listens on loopback, and takes any login.

    :param script: gives the parts of the reply to a request. It is called in the connection's thread.
    :param product: the name that ODBC reports
    """

    def __init__(self, script: Callable[[Request], Iterable[Any]], product: str = "Microsoft SQL Server") -> None:
        self.script, self.product = script, product
        self.heeds_cancels = True  # if not, a reply goes on, and a Pause lasts until the client leaves
        self.requests: list[Request] = []
        self.databases: list[str] = []  # the one that each login has asked for
        self.cancelled: list[Request] = []  # those during which a cancel arrived
        self._open: list[tuple[socket.socket, threading.Thread]] = []
        self._faults: list[Exception] = []

    def __enter__(self) -> Self:
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        _stop(self._listener, self._accepting)
        for each in self._open:
            _stop(*each)
        if self._faults:  # a driver would show it only as a lost connection
            raise self._faults[0]

    def uri(self, driver: str) -> str:
        return connection_json(driver, LOOPBACK, self.port, login="user", password="secret", schema="scripted")

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                thread = threading.Thread(target=self._serve, args=(client, len(self._open)), daemon=True)
                self._open.append((client, thread))
                thread.start()

    def _serve(self, client: socket.socket, number: int) -> None:
        try:
            with client, suppress(OSError):
                _Connection(self, client, number).serve()
        except Exception as error:
            self._faults.append(error)


def _stop(end: socket.socket, thread: threading.Thread) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    thread.join()
    end.close()


def _done(code: int, flags: int = 0, command: int = 0, rows: int = 0) -> bytes:
    return struct.pack("<BHHQ", code, flags, command, rows)


class _Connection:
    def __init__(self, server: TdsServer, client: socket.socket, number: int) -> None:
        self._server, self._client, self._number = server, client, number
        self._unsent = bytearray()
        self._prepared = "", ""  # the text and the declarations of the last such statement

    def serve(self) -> None:
        while True:
            kind, data = self._receive()
            if kind == _PRELOGIN:
                self._finish(_OPTIONS)
            elif kind == _LOGIN:
                start, length = struct.unpack_from("<HH", data, _DATABASE_FIELD)
                self._server.databases.append(bytes(data[start : start + 2 * length]).decode("utf-16-le"))
                self._log_in()
            elif kind == _ATTENTION:  # it has crossed the end of the reply
                self._finish(_done(_DONE, _CANCELLED))
            elif kind == _TRANSACTION:  # ODBC's own, outside autocommit
                self._finish(token(0xE3, _TRANSACTION_CHANGES[read_transaction(data)]) + _done(_DONE))
            elif kind == _BATCH:
                self._answer(Request(read_batch(data)), None)
            elif kind == _CALL:
                self._call(*read_call(data))
            else:
                raise ValueError(f"a packet of kind {kind} is not understood")

    def _log_in(self) -> None:
        self._finish(
            token(0xE3, b"\1" + text("scripted") + text("master"))
            + token(0xE3, b"\7\5" + COLLATION + b"\0")
            + token(0xAD, b"\1\x74\0\0\4" + text(self._server.product) + _VERSION)
            + token(0xE3, b"\4" + text("4096") * 2)
            + _done(_DONE)
        )

    def _call(self, name: str, arguments: list[Any]) -> None:
        if name == "sp_executesql":
            self._answer(unwrapped(*arguments), b"")
        elif name == "sp_prepare":
            self._prepared = arguments[2], arguments[1]
            self._finish(b"".join(_tokens([], _HANDLE)))
        elif name == "sp_prepexec":
            self._prepared = arguments[2], arguments[1]
            self._answer(unwrapped(*self._prepared, *arguments[3:]), _HANDLE)
        elif name == "sp_execute":
            self._answer(unwrapped(*self._prepared, *arguments[1:]), b"")
        elif "sp_datatype_info" in name:
            columns = ["TYPE_NAME nvarchar", "DATA_TYPE int", "COLUMN_SIZE int"]
            row = ("", arguments[0], _SIZES.get(arguments[0]))
            self._finish(b"".join(_tokens([Result(columns, [row])], b"")))
        elif name == "sp_unprepare":
            self._finish(_done(_DONE_PROCEDURE))
        else:
            self._answer(Request(name, tuple(("", each) for each in arguments)), b"")

    def _answer(self, request: Request, outputs: bytes | None) -> None:
        request = request._replace(connection=self._number)
        self._server.requests.append(request)
        for part in _tokens(self._server.script(request), outputs):
            if isinstance(part, bytes):
                self._unsent += part
                if len(self._unsent) <= _PAYLOAD:
                    continue
                self._send_full_packets()
                if not select.select([self._client], [], [], 0)[0]:
                    continue
            elif self._unsent:
                self._send(len(self._unsent), last=False)
            if isinstance(part, Drop):
                raise ConnectionAbortedError
            self._receive()  # nothing but a cancel may come during a reply
            self._server.cancelled.append(request)
            if self._server.heeds_cancels:
                self._unsent += _done(_DONE, _CANCELLED)
                break
            while isinstance(part, Pause):
                self._receive()
        self._finish(b"")

    def _finish(self, data: bytes) -> None:
        self._unsent += data
        self._send_full_packets()
        self._send(len(self._unsent), last=True)

    def _send_full_packets(self) -> None:
        while len(self._unsent) > _PAYLOAD:
            self._send(_PAYLOAD, last=False)

    def _send(self, size: int, last: bool) -> None:
        self._client.sendall(_HEADER.pack(_REPLY, last, size + _HEADER.size) + self._unsent[:size])
        del self._unsent[:size]

    def _receive(self) -> tuple[int, bytes]:
        parts, flags = [], 0
        while not flags & 1:
            kind, flags, size = _HEADER.unpack(self._read(_HEADER.size))
            parts.append(self._read(size - _HEADER.size))
        return kind, b"".join(parts)

    def _read(self, size: int) -> bytes:
        if len(data := self._client.recv(size, socket.MSG_WAITALL) if size else b"") < size:
            raise ConnectionResetError
        return data


def _tokens(parts: Iterable[Any], outputs: bytes | None) -> Iterator[Any]:
    """
    Yield the tokens of a reply, and each Pause and Drop as it is.

    :param outputs: those of a procedure's output parameters; None for a batch
    """
    code = _DONE if outputs is None else _DONE_IN_PROCEDURE
    ending: tuple[int, ...] = ()  # of the last statement, held until it is known whether more follow
    for part in parts:
        if ending:
            yield _done(code, ending[0] | _MORE, *ending[1:])
        ending = (0, _SELECT) if isinstance(part, Result) else ()
        for each in result_tokens(part) if isinstance(part, Result) else [part]:
            if isinstance(each, Count):
                ending = (_COUNTED, _UPDATE, each.rows)
            elif isinstance(each, Error):
                ending = (_FAILED, *ending[1:])
                yield notice(*each)
            else:
                yield notice(0, each.text, 0) if isinstance(each, Message) else each
    if outputs is None:
        yield _done(code, *ending)
    else:
        yield _done(code, ending[0] | _MORE, *ending[1:]) if ending else b""
        yield b"\x79\0\0\0\0" + outputs + _done(_DONE_PROCEDURE)
