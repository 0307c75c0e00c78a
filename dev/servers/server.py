"""What all the servers share: a temporary folder, a free port and an orderly end."""

import os
import shutil
import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from dev.servers.process import LOOPBACK, Process, free_port, wait_until


class NotInstalledError(Exception):
    """A server's programs or its Python driver are missing."""


def find_program(name: str, *folders: str | Path) -> Path:
    """Look on PATH, and then in ``folders``."""
    found = shutil.which(name, path=os.pathsep.join(map(str, [*os.get_exec_path(), *folders])))
    if not found:
        raise NotInstalledError(f"{name} is not installed")
    return Path(found)


class Server(ABC):
    """A context manager that starts a server, and on exit ends its processes and removes its folder."""

    folder: Path
    port: int

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        try:
            prefix = f"{type(self).__name__.lower()}-"
            self.folder = Path(self._cleanup.enter_context(TemporaryDirectory(prefix=prefix)))
            self.port = free_port()
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    @abstractmethod
    def _start(self) -> None:
        """Return once the server answers."""

    def _spawn(
        self, command: Sequence[str | Path], log: Path, stop_signal: int = signal.SIGKILL, **options: Any
    ) -> Process:
        process = Process(command, log, **options)
        self._cleanup.callback(process.stop, stop_signal)
        return process

    def _wait_until(self, ready: Callable[[], object], *processes: Process) -> None:
        def check() -> object:
            for process in processes:
                process.check()
            return ready()

        wait_until(check, f"{type(self).__name__} to start", timeout=360)

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0
