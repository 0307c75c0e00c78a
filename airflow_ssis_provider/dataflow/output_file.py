"""A file that a flow writes. It changes only once the flow has succeeded, and changes back if that is rolled back."""

from __future__ import annotations

import fcntl
import io
import logging
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

from airflow_ssis_provider.steps.storage import UNFINISHED, Location, is_file, is_local, remove_file

log = logging.getLogger(__name__)


class OutputFile:
    """
    :param lead: given the file as it is, returns what to write before the rows: a header, or a missing line break
    :param revocable: a transaction around the flow may roll back, so keep what it takes to undo the change
    """

    def __init__(
        self, target: Location, resources: ExitStack, lead: Callable[[IO[bytes]], bytes], *, adds: bool, revocable: bool
    ) -> None:
        self._target, self._resources, self._lead = target, resources, lead
        self._adds, self._revocable = adds, revocable
        self._renames = is_local(target) and not adds
        self._unless_published = ExitStack()
        self._kept: Path | None = None  # the rows that were added, or the file that was replaced
        self.draft: IO[bytes]
        if not self._renames:
            self.draft = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            return
        self.draft = resources.enter_context(self._beside().open("xb"))
        resources.callback(remove_file, Path(self.draft.name))
        if target.exists():
            shutil.copymode(target, self.draft.name)
        self.draft.write(lead(io.BytesIO()))

    def settle(self) -> None:
        """Do every write that can fail. They are undone unless ``publish`` follows."""
        self.draft.flush()
        if self._revocable:
            self._keep()
        if not self._renames:
            self.draft.seek(0)
            self._append() if is_local(self._target) else self._upload()

    def publish(self) -> None:
        self._unless_published.pop_all()
        if self._renames:
            os.replace(self.draft.name, self._target)

    def conclude(self, committed: bool) -> None:
        """Undo the change unless the transaction has committed. It never raises."""
        try:
            if not committed:
                self._revoke()
        except OSError as error:
            log.error("%s keeps rows whose transaction was rolled back: %s", self._target, error)
        if self._kept:
            with suppress(OSError):
                remove_file(self._kept)

    def _beside(self) -> Path:
        folder = self._target.parent if is_local(self._target) else Path(tempfile.gettempdir())
        return Path(folder, f".{uuid4().hex}{UNFINISHED}")

    def _keep(self) -> None:
        appends = self._adds and is_local(self._target)
        if not (appends or is_file(self._target)):
            return
        self._kept = self._beside()
        self._resources.enter_context(self._unless_published).callback(remove_file, self._kept)
        self.draft.seek(0)
        with ExitStack() as stack, self._kept.open("xb") as kept:
            shutil.copyfileobj(self.draft if appends else stack.enter_context(self._target.open("rb")), kept)

    def _revoke(self) -> None:
        if self._kept is None:
            remove_file(self._target)
        elif self._adds and is_local(self._target):
            self._cut_out(self._kept.read_bytes())
        else:
            with self._kept.open("rb") as kept, self._target.open("wb") as file:
                shutil.copyfileobj(kept, file)

    def _cut_out(self, rows: bytes) -> None:
        """Parallel iterations may have added rows after these."""
        with self._target.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not rows:
                return
            with mmap.mmap(file.fileno(), 0) as content:
                if (start := content.rfind(rows)) < 0:
                    raise OSError("they are no longer in it as they were written")
                end = len(content) - len(rows)
                content.move(start, start + len(rows), end - start)
            file.truncate(end)

    def _append(self) -> None:
        """Add to the file, to be cut back if the flow then fails. Parallel iterations take turns."""
        file = self._resources.enter_context(self._target.open("a+b", buffering=0))
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        self._resources.enter_context(self._unless_published).callback(file.truncate, size)
        with open(file.fileno(), "ab", closefd=False) as writer:
            writer.write(self._lead(file))
            shutil.copyfileobj(self.draft, writer)

    def _upload(self) -> None:
        before = self._target.read_bytes() if self._adds and is_file(self._target) else b""
        lead = self._lead(io.BytesIO(before))
        self._resources.enter_context(self._unless_published).callback(self._put_back, before)
        with self._target.open("wb") as file:
            file.write(before + lead)
            shutil.copyfileobj(self.draft, file)

    def _put_back(self, before: bytes) -> None:
        """Another try would add the rows again, whereas it would simply replace a file that was replaced."""
        if self._adds:
            with suppress(OSError):
                self._target.write_bytes(before)
