"""Keeps long texts in a temporary file, so that a large recordset takes little memory."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable


class Spill:
    """The file goes when the last text in it does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, text: str) -> Callable[[], str]:
        """Return a function that gives the text back."""
        start, length = self._file.tell(), self._file.write(text.encode())
        self._file.flush()
        return lambda: os.pread(self._file.fileno(), length, start).decode()
