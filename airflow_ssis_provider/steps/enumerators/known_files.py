"""The files that a loop has finished or begun, in bounded space."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import starmap
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from airflow_ssis_provider.engine.passes import Pass
from airflow_ssis_provider.exceptions import StepError

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.run import Run

MOST_FILES = 400_000  # with 20 characters each, what one Airflow Variable holds on any database
MOST_GONE = 20_000  # for each folder, since a file that has been archived may be delivered again
_KEY, _STAMP = 12, 8


class Seen(NamedTuple):
    """
    Digests of a file's folder, of its name, and of its size and time.

    :param begun: if its iteration has not succeeded, how far it has come
    :param moved_from: if its own steps have taken it away by then, its folders below the loop's, and its name
    """

    folder: str
    name: str
    stamp: str
    begun: Pass | None = None
    moved_from: tuple[str, ...] = ()


def key_of(text: str, length: int = _KEY) -> str:
    return base64.b64encode(hashlib.blake2b(os.fsencode(text), digest_size=length * 3 // 4).digest()).decode()


def stamp_of(size: int, time: int) -> str:
    return key_of(f"{size} {time}", _STAMP)


@dataclass
class KnownFiles:
    """
    :param done: for each folder, the stamp of each finished file; the latest come last
    :param listed: when each folder was last listed
    :param horizon: folders that were last listed up to this time have been forgotten
    """

    done: dict[str, dict[str, str]] = field(default_factory=dict)
    begun: dict[str, Seen] = field(default_factory=dict)
    listed: dict[str, float] = field(default_factory=dict)
    horizon: float = 0

    def has_done(self, file: Seen) -> bool:
        return self.done.get(file.folder, {}).get(file.name) == file.stamp

    def progress_of(self, file: Seen) -> Pass | None:
        known = self.begun.get(file.folder + file.name)
        return known.begun if known and known.stamp == file.stamp and not known.moved_from else None

    def add(self, files: Iterable[Seen]) -> None:
        for file in starmap(Seen, files):
            self.begun.pop(file.folder + file.name, None)
            if file.begun is None:
                names = self.done.setdefault(file.folder, {})
                names.pop(file.name, None)
                names[file.name] = file.stamp
            elif (file.begun.has_begun or file.moved_from) and not self.has_done(file):
                self.begun[file.folder + file.name] = file

    def prune(self, present: Mapping[str, Collection[str]], more: int, now: float) -> None:
        """
        Make room for more files, by forgetting those that have long gone.

        :param present: the names in each folder that has just been listed and is not empty, as a lost mount is
        """
        for folder, names in present.items():
            self.listed[folder] = now
            gone = [name for name in self.done.get(folder, ()) if name not in names]
            for name in gone[:-MOST_GONE]:
                del self.done[folder][name]
        excess = more + sum(map(len, self.done.values())) + len(self.listed) - MOST_FILES
        for folder in sorted(self.listed.keys() - present.keys(), key=self.listed.__getitem__) if excess > 0 else ():
            self.horizon = self.listed.pop(folder)
            if (excess := excess - len(self.done.pop(folder, ())) - 1) <= 0:
                break
        if excess > 0:
            message = f"only_new can remember {MOST_FILES:,} files, and the folder has more; move finished ones away"
            raise StepError(message, permanent=True, fatal=True)
        self.begun = {
            key: file
            for key, file in self.begun.items()
            if file.folder in self.listed and (file.moved_from or file.name in present.get(file.folder, [file.name]))
        }

    def packed(self) -> dict[str, Any]:
        done = {folder: "".join(name + stamp for name, stamp in names.items()) for folder, names in self.done.items()}
        return {"horizon": self.horizon, "listed": self.listed, "begun": list(self.begun.values()), "done": done}

    @classmethod
    def unpack(cls, record: Mapping[str, Any]) -> KnownFiles:
        known, width = cls(listed=record["listed"], horizon=record["horizon"]), _KEY + _STAMP
        for folder, text in record["done"].items():
            entries = (text[start : start + width] for start in range(0, len(text), width))
            known.done[folder] = {entry[:_KEY]: entry[_KEY:] for entry in entries}
        known.add(record["begun"])
        return known


class FileRecords(Protocol):
    """Where a loop's known files are kept between runs."""

    place: str  # for messages

    def take_over(self, run: Run) -> KnownFiles:
        """Give all that earlier runs have done, of which none may then go on."""

    def store(self, known: KnownFiles) -> None: ...

    def claim(self) -> None:
        """Note that this task is about to work on files, in case it is killed."""

    def release(self, files: Iterable[Seen]) -> None:
        """Add what it has done."""
