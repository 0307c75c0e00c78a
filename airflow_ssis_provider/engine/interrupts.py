"""Stops a run at a safe point, on a signal or when a time limit passes."""

from __future__ import annotations

import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType
from typing import Any, TypeVar

from airflow_ssis_provider.engine.ticking import ticking

T = TypeVar("T")

_NUDGE = signal.SIGURG  # ignored by default, so one that comes late does no harm
_NUDGE_AGAIN = 0.05
_WATCH_INTERVAL = 0.2


class Interrupted(BaseException):
    """The run must stop. It is not an Exception, so that a step's catch-all cannot swallow it."""


class TimedOut(Interrupted):
    """A time limit has passed; whoever set it turns this into a failure."""


class SaveFailed(Interrupted):
    """Work that cannot be recorded must not go on."""


@contextmanager
def saving() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SaveFailed(f"the position could not be saved: {error}") from error


class Interrupts:
    """
    A request only sets a flag and cancels the running step, so the engine's own state is never left half changed.

    :param is_fragile: says whether a step is just now doing something that must not be broken into either
    """

    def __init__(self, is_fragile: Callable[[], bool] = bool) -> None:
        self.pending: Interrupted | None = None
        self.cancel: Callable[[], Any] | None = None  # a step that blocks sets this while it does; any thread calls it
        self._is_fragile = is_fragile
        self._exposed = False

    def request(self, reason: Interrupted) -> None:
        if self.pending is None or not isinstance(reason, TimedOut):
            self.pending = reason
        cancel = self.cancel
        try:
            if cancel:
                cancel()
        finally:
            self._nudge()

    def monotonic(self) -> float:
        """The clock by which time limits are kept."""
        return time.monotonic()

    def check(self) -> None:
        if self.pending:
            raise self.pending

    def call(self, function: Callable[..., T], *args: Any, cancel: Callable[[], Any] | None = None) -> T:
        """Call code that is not the engine's; a request breaks into it wherever it is."""
        self.cancel, self._exposed = cancel, True
        try:
            self.check()
            return function(*args)
        finally:
            self.cancel, self._exposed = None, False

    @contextmanager
    def after(self, seconds: float, reason: Interrupted) -> Iterator[None]:
        timer = threading.Timer(seconds, self.request, [reason])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            if self.pending is reason:
                self.pending = None

    @contextmanager
    def suspended(self, seconds: float) -> Iterator[None]:
        """Do what must be done even when stopping, but for no longer than this."""
        pending, self.pending = self.pending, None
        try:
            with self.after(seconds, TimedOut()):
                yield
        finally:
            self.pending = self.pending or pending

    def watching(self, happened: Callable[[], bool], reason: Interrupted) -> AbstractContextManager[None]:
        """Turn something that sends no signal into a request."""
        return ticking(_WATCH_INTERVAL, lambda: self.request(reason) if not self.pending and happened() else None)

    @contextmanager
    def listening(self, reasons: Mapping[int, Interrupted]) -> Iterator[None]:
        """Turn these signals into requests."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        # Python's handlers wait while a driver blocks in C, so a thread hears of the signal through the wake-up socket.
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        listener = threading.Thread(target=self._listen, args=(reader, reasons), daemon=True)
        listener.start()
        with reader, ExitStack() as stack:
            stack.callback(listener.join)
            stack.enter_context(writer)
            stack.callback(writer.shutdown, socket.SHUT_WR)
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
            stack.callback(signal.signal, _NUDGE, signal.signal(_NUDGE, self._break_in))
            for number in reasons:
                stack.callback(signal.signal, number, signal.signal(number, lambda n, _: self._flag(reasons[n])))
            yield

    def _flag(self, reason: Interrupted) -> None:
        self.pending = reason

    def _listen(self, reader: socket.socket, reasons: Mapping[int, Interrupted]) -> None:
        while signals := reader.recv(1):
            if signals[0] in reasons:
                self.request(reasons[signals[0]])

    def _nudge(self) -> None:
        if self._exposed:
            signal.pthread_kill(threading.main_thread().ident or 0, _NUDGE)

    def _break_in(self, number: int, frame: FrameType | None) -> None:
        if not (self._exposed and self.pending):
            return
        if self._is_fragile():
            threading.Timer(_NUDGE_AGAIN, self._nudge).start()
        else:
            self._exposed = False
            raise self.pending
