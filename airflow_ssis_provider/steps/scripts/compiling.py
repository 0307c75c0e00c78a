"""Compiles a script, or finds it in the cache. Nothing of it is run."""

from __future__ import annotations

import atexit
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from airflow_ssis_provider.steps.scripts.channel import Channel
from airflow_ssis_provider.steps.scripts.sdk import SOURCE, built
from airflow_ssis_provider.steps.scripts.source import Source

_SHOWN = 5


class Compiled(NamedTuple):
    """
    :param path: that of its assembly, without the extension
    :param problems: why it cannot run, each with its line
    """

    path: str
    problems: list[str]
    has_statics: bool = False
    asks_types: bool = False

    @property
    def summary(self) -> str:
        more = len(self.problems) - _SHOWN
        return "; ".join(self.problems[:_SHOWN]) + (f"; and {more} more" if more > 0 else "")


class Compiler:
    """Its process takes seconds to warm up, so one serves many scripts. It starts with the first that is not cached."""

    def __init__(self) -> None:
        self._channel: Channel | None = None

    def compile(self, source: Source) -> Compiled:
        if faults := source.plain_faults():
            return Compiled("", faults)
        request = ["compile", source.language, source.files, source.options, source.entry]
        path = built()[1] / hashlib.blake2b(json.dumps(request).encode(), digest_size=16).hexdigest()
        if not (verdict := path.with_suffix(".json")).exists():
            problems, image, symbols, *facts = self._ask(request)
            if not problems:
                _store(path.with_suffix(".dll"), image)
                _store(path.with_suffix(".pdb"), symbols)
            listed = [f"{name} line {line}: {text}" if line else text for name, line, text in problems]
            _store(verdict, json.dumps([listed, *facts]).encode())
        return Compiled(str(path), *json.loads(verdict.read_bytes()))

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def _ask(self, request: list[Any]) -> Any:
        if not self._channel:
            sdk, folder = built()
            self._channel = Channel("Compiler", folder / "Ssis.dll", SOURCE / "compiler/allowed.txt", sdk.references)
        try:
            self._channel.send(request)
            return self._channel.receive()[0][1]
        except BaseException:
            self.close()
            raise

    def kill(self) -> None:
        if self._channel:
            self._channel.kill()


SHARED = Compiler()  # for the command line, which may check hundreds of scripts
atexit.register(SHARED.close)


def _store(path: Path, data: bytes) -> None:
    """Other tasks may be reading it, or writing the same."""
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(path)
