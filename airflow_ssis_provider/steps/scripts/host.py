"""The process that runs all the scripts of one run, and the conversation with it."""

from __future__ import annotations

import datetime as dt
import importlib.util
import itertools
import zoneinfo
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.steps.scripts.channel import Channel
from airflow_ssis_provider.steps.scripts.compiling import Compiled, Compiler
from airflow_ssis_provider.steps.scripts.source import Source

T = TypeVar("T")
Services = Mapping[str, Callable[..., Any]]  # by the verb that asks for each


class CatchableError(Exception):
    """Raised by a service, to become an exception in the script. Any other fails the step, whatever the script does."""

    def __init__(self, message: str, number: int = 0) -> None:
        super().__init__(message)
        self.number = number


class ScriptHost:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._compiler = Compiler()
        self._compiled: dict[int, tuple[Source, Compiled]] = {}
        self._channel: Channel | None = None
        self.blob = b""  # the raw bytes of the request that is being served
        self.numbers = itertools.count()  # for the components that are running

    @classmethod
    def of(cls, run: Run) -> ScriptHost:
        if cls not in run.helpers:
            run.helpers[cls] = cls(run)
        host: ScriptHost = run.helpers[cls]
        return host

    def compiled(self, source: Source) -> Compiled:
        if id(source) not in self._compiled:
            try:
                found = self._waiting(lambda: self._compiler.compile(source), self._compiler.kill)
            finally:
                self._compiler.close()  # it takes far more memory than a script
            if found.problems:
                raise StepError(f"the script cannot run: {found.summary}", permanent=True, fatal=True)
            self._compiled[id(source)] = source, found
        return self._compiled[id(source)][1]

    def channel(self) -> Channel:
        """Give the process. After one has been stopped or has crashed, the next script gets another."""
        if not self._channel or self._channel.closed:
            self._channel = Channel("Ssis", env={"TZ": _zone_file(self._run.host.time_zone)})
        return self._channel

    def call(self, channel: Channel, message: Sequence[Any], services: Services, blob: bytes = b"") -> Any:
        """Send a request, and serve those of the script until it answers."""
        try:
            verb, *answer = self._converse(channel, message, services, blob)
        except BaseException:
            channel.close()  # it is left in the middle of the script
            raise
        if verb == "failed":
            raise StepError(answer[0], detail=answer[1])
        return answer[0]

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def _converse(self, channel: Channel, message: Sequence[Any], services: Services, blob: bytes) -> list[Any]:
        while True:
            if channel.closed:
                raise StepError("its .NET process has been ended by another script")
            channel.send(message, blob)
            request, self.blob = self._waiting(channel.receive, channel.kill)
            verb, blob = request[0], b""
            if verb in ("done", "failed"):
                return request
            if verb == "refused":
                raise StepError(request[1], permanent=True)
            try:
                message = ["done", services[verb](*request[1:])]
            except CatchableError as error:
                message = ["error", str(error), error.number]

    def _waiting(self, wait: Callable[[], T], cancel: Callable[[], None]) -> T:
        run = self._run
        if run.interrupts.pending and run.shielded:  # a handler must be able to report the stop
            return wait()
        return run.interrupts.call(wait, cancel=cancel)


def _zone_file(zone: dt.tzinfo) -> str:
    """Name the file itself, since .NET would take UTC for a zone that it cannot find."""
    name, offset = getattr(zone, "key", None), zone.utcoffset(None)
    if offset == dt.timedelta(0):
        return "UTC"
    if not name and offset is not None:
        name = f"Etc/GMT{-offset / dt.timedelta(hours=1):+g}"
    package = importlib.util.find_spec("tzdata")
    folders = [*zoneinfo.TZPATH, *([f"{Path(package.origin).parent}/zoneinfo"] if package and package.origin else [])]
    for folder in folders:
        if (path := Path(folder, str(name))).is_file():
            return str(path)
    raise StepError(f"a script cannot run in the time zone {zone}; give the DAG one such as Europe/Paris", fatal=True)
