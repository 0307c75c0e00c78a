"""Lets the lines of some iterations through, each in a fold, and holds the rest back until it is known they matter."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import structlog

log = structlog.get_logger("airflow_ssis_provider.loop")

Write = Callable[[], object]


def defuse(text: str) -> str:
    """Airflow's log view takes these for a fold wherever they stand, so a zero-width space breaks them."""
    return text.replace("::group::", ":\u200b:group::").replace("::endgroup::", ":\u200b:endgroup::")


@dataclass(slots=True)
class Fold:
    """
    :param title: is only called if the fold gets a line
    :param shown: its lines go straight to the log
    :param mark: where its lines begin among those that are held
    """

    title: Callable[[], str]
    shown: bool
    mark: int
    began: float
    opened: bool = False


class HeldLines:
    """Any thread may log. ``folds`` are the iterations under way, from the outermost inward."""

    def __init__(self) -> None:
        self.folds: list[Fold] = []
        self.dropped = 0
        self._held: list[Write] = []
        self._lock = threading.RLock()
        self._verbatim = False
        self._process = os.getpid()

    def open(self, title: Callable[[], str], shown: bool) -> None:
        folds = self.folds
        folds.append(Fold(title, shown and (not folds or folds[-1].shown), len(self._held), time.time()))

    def close(self, *, keep: bool = False) -> None:
        """:param keep: leave its lines to the fate of the fold around it"""
        if not self.folds[-1].opened:
            self.folds.pop()
            return
        with self._lock:
            fold = self.folds.pop()
            if fold.shown:
                self._mark("::endgroup::", time.time())
            elif keep:
                self._held.append(partial(self._mark, "::endgroup::", time.time()))
            else:
                self.dropped += len(self._held) - fold.mark - 1
                del self._held[fold.mark :]

    def take(self, text: str, write: Callable[[str], object]) -> None:
        """Deal with a line that is on its way to the log."""
        if os.getpid() != self._process:
            write(text)
            return
        with self._lock:
            if self._verbatim:
                write(text)
                return
            for fold in self.folds:
                if not fold.opened:
                    fold.opened, fold.mark = True, len(self._held)
                    self._send(fold, partial(self._mark, f"::group::{defuse(fold.title())}", fold.began))
            self._send(self.folds[-1] if self.folds else None, partial(write, defuse(text)))

    def release(self, older_than: float = 0) -> None:
        """Show what is held, and the rest of the iterations under way that began at least so many seconds ago."""
        with self._lock:
            folds, now = list(self.folds), time.time()
            young = [fold for fold in folds if older_than and now - fold.began < older_than and not fold.shown]
            count = young[0].mark if young and young[0].opened else len(self._held)
            ready, self._held = self._held[:count], self._held[count:]
            for fold in folds:
                fold.shown, fold.mark = not any(fold is each for each in young), max(fold.mark - count, 0)
            for write in ready:
                write()

    def say(self, level: int, text: str) -> None:
        """Log a line at once, whatever is held."""
        self._mark(defuse(text), time.time(), level)

    def _send(self, fold: Fold | None, write: Write) -> None:
        if fold is None or fold.shown:
            write()
        else:
            self._held.append(write)

    def _mark(self, text: str, moment: float, level: int = 20) -> None:
        # Airflow sorts a log by time, so a fold is stamped with the start of its iteration.
        stamp = datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        with self._lock:
            self._verbatim = True
            try:
                log.log(level, "%s", text, timestamp=stamp)
            finally:
                self._verbatim = False
