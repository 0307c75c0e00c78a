"""A .NET process, and the messages that pass to and from it."""

from __future__ import annotations

import os
import struct
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.steps.scripts import wire
from airflow_ssis_provider.steps.scripts.sdk import built, environment

_HEAD = struct.Struct("=ii")
_SHOWN = 2_000


class Channel:
    """:param program: the name of one of those that ``sdk.py`` builds"""

    def __init__(self, program: str, *arguments: object, env: Mapping[str, str] | None = None) -> None:
        sdk, folder = built()
        command = list(map(str, (sdk.dotnet, folder / f"{program}.dll", os.getpid(), *arguments)))
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipe, env = subprocess.PIPE, {**environment(), **(env or {})}
        # In a session of its own, a signal to the task's group cannot pass for a crash.
        self._process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._errors, env=env, start_new_session=True
        )
        self.closed = False

    def send(self, message: Sequence[Any], blob: bytes = b"") -> None:
        data = wire.encode(message)
        with suppress(BrokenPipeError):  # ``receive`` says why
            self._process.stdin.write(_HEAD.pack(len(data), len(blob)) + data)
            self._process.stdin.write(blob)
            self._process.stdin.flush()

    def receive(self) -> tuple[list[Any], bytes]:
        text, blob = _HEAD.unpack(self._read(_HEAD.size))
        return wire.decode(self._read(text)), self._read(blob)

    def kill(self) -> None:
        """Any thread may call it."""
        self._process.kill()

    def close(self) -> None:
        self.closed = True
        self.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._errors):
            with suppress(OSError):
                stream.close()

    def _read(self, size: int) -> bytes:
        data: bytes = self._process.stdout.read(size)
        if len(data) == size:
            return data
        code = self._process.wait()
        said = os.pread(self._errors.fileno(), _SHOWN, 0).decode(errors="replace").strip()
        ending = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        raise StepError(f"the .NET process {ending}" + (f": {said.splitlines()[0]}" if said else ""), detail=said)
