"""
The values of a run's variables, and the taking back of what a piece of work has done to them.

Python code never gets a list or a dict that could not be put back. It is lent a copy of a small one, and a large one
is tracked.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from numbers import Number
from typing import Any

from airflow_ssis_provider.engine.copies import (
    UntrackableError,
    differs,
    is_mutable,
    is_small,
    plain_copy,
    track_added,
    tracked_copy,
)
from airflow_ssis_provider.engine.secrets import Secrets
from airflow_ssis_provider.engine.system import RUN_DATES
from airflow_ssis_provider.engine.tracked import Edit, Tracked
from airflow_ssis_provider.exceptions import ExpressionError, RunError, StepError
from airflow_ssis_provider.expressions import TIME_ZONE
from airflow_ssis_provider.model.codec import ATOMS
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.variables import Scope, Variable, shorten

Undo = dict[str, Any]  # by key, [the value before], or [] if there was none


@dataclass(slots=True)
class _Savepoint:
    """
    :param edits: how many there were when it was set
    :param unwritten: the keys that had not been written until then
    :param stands: what has been written since outlasts a failure, until the work is tried again
    """

    edits: int
    before: Undo = field(default_factory=dict)
    unwritten: list[str] = field(default_factory=list)
    stands: bool = False


class Values(dict[str, Any]):
    """Values by key. One that was never set comes from its declaration on first use."""

    def __init__(self, declared: Mapping[str, Variable], reveal: Callable[[str], str]) -> None:
        super().__init__()
        self.declared = declared
        self.written: set[str] = set()
        self.conflicts: dict[str, str] = {}
        self.secrets = Secrets()
        self.tracks = False  # whether a value may be lent often enough for tracking to pay
        # For each tracked value that has changed since the last save, the places that were set, if that is all.
        self.edited: dict[str, dict[Any, None] | None] = {}
        self.altered: set[str] = set()  # the keys of those that Python code has changed in place, until a step asks
        self.watchers: list[Callable[[str], None]] = []  # each is given a key before its value may change
        self._reveal = reveal
        self._savepoints: list[_Savepoint] = []
        self._edits: list[Edit] = []
        self._taken_in = 0  # how many of the edits have been dealt with
        self._lent: dict[str, Any] = {}  # for each value that Python code holds, what it was before
        self._changed: set[str] = set()

    def __missing__(self, key: str) -> Any:
        if key in self.conflicts:
            raise RunError(self.conflicts[key])
        variable = self.declared[key]
        if not variable.declaration.sensitive:
            return self.setdefault(key, copy.deepcopy(variable.initial))
        # Secrets stay out of the dict itself, so nothing that stores it can leak them.
        if key not in self.secrets:
            text = self._secret(variable)
            try:
                self.secrets.add(key, variable.coerce(text))
            except ExpressionError:
                name = shorten(variable.symbol.name)
                raise RunError(f"the value of sensitive variable {name!r} is not a {variable.type.name}") from None
        return self.secrets[key]

    def learn_secrets(self) -> None:
        """Fetch every secret, so that one is recognised even in a process that never reads its variable."""
        for key in [key for key, variable in self.declared.items() if variable.declaration.sensitive]:
            with suppress(Exception):  # an error only for what reads it
                self[key]

    def set(self, key: str, value: Any) -> None:
        if self.secrets and self.secrets.found_in(value):
            raise RunError(
                f"{shorten(key)} would hold a sensitive value, and variables are stored between tasks; "
                "use PackageVariable(expression=...) to build on a sensitive variable"
            )
        for watcher in self.watchers:
            watcher(key)
        if self._savepoints:
            self._remember(key)
        if self._lent:
            self._lent.pop(key, None)
        if type(value) not in ATOMS and self._savepoints and is_mutable(value):
            if any(value is self.get(other) for other in self._lent):
                value = plain_copy(value)  # two variables could only share it until the next task
            self._lent[key] = value.copy() if isinstance(value, Recordset) else None  # its owner may go on changing it
        elif isinstance(value, Tracked):
            value = plain_copy(value)
        if key not in self.written:
            self._mark_written(key)
        self[key] = value

    def lend(self, key: str, *, copied: bool = False) -> Any:
        """
        Read a value for Python code, which may change it in place.

        :param copied: the code may get round a tracked container's methods
        """
        value = self[key]
        if type(value) in ATOMS or key in self._lent or not is_mutable(value):
            return value
        for watcher in self.watchers:
            watcher(key)
        if self._savepoints:
            self._remember(key)
        lent = self[key] = self._own_copy(key, value, copied=copied)
        self._lent[key] = lent if isinstance(lent, Tracked) else value
        return lent

    def was_just_set(self, key: str) -> bool:
        return bool(self._savepoints) and key in self._savepoints[-1].before

    def copies(self, keys: Iterable[str]) -> Undo:
        """Give what ``restore`` needs to bring these values back."""
        return {key: [plain_copy(self[key])] if key in self else [] for key in keys}

    def forget(self, keys: Iterable[str]) -> None:
        """Go back to the declarations."""
        for key in keys:
            self.pop(key, None)
            self._lent.pop(key, None)

    def show(self, key: str, value: Any) -> None:
        """Give Python code this very value until it is erased. It is not checked, copied or undone."""
        self[key] = self._lent[key] = value

    def erase(self, key: str) -> None:
        """Leave no trace of a value."""
        self.forget([key])
        self.written.discard(key)
        for savepoint in self._savepoints:
            savepoint.before.pop(key, None)

    def begin(self) -> None:
        """Set a savepoint. One of ``keep``, ``take_back`` and ``abandon`` ends the latest."""
        if self._lent:
            self._take_in()
        self._savepoints.append(_Savepoint(len(self._edits)))

    def review(self) -> None:
        """Find what Python code has changed in place, which no assignment shows, and refuse a secret in it."""
        for key, was in self._lent.items():
            value = self[key]
            if value is not was and (was is None or _differs(value, was)):
                self._accept(key, value[len(was) :] if isinstance(was, Recordset) else value)
        for edit in self._edits[self._taken_in :]:
            self._accept(edit.key, [pair if pair[0] is not None else edit.container.plain() for pair in edit.added])
            self._note_places(edit)

    def keep(self) -> None:
        """If this raises, ``take_back`` must follow."""
        if self._lent or self._edits:
            self._take_in()
        ended = self._savepoints.pop()
        if self._savepoints:
            outer = self._savepoints[-1]
            for key, before in ended.before.items():
                outer.before.setdefault(key, before)
            outer.unwritten += ended.unwritten
        elif self._edits:
            self._edits.clear()
            self._taken_in = 0

    def take_back(self) -> None:
        ended = self._savepoints.pop()
        undone = self._edits[ended.edits :]
        for edit in reversed(undone):
            edit.undo()
            self.edited[edit.key] = None
        for container in {id(edit.container): edit.container for edit in undone}.values():
            container.put_back_in_order()
        del self._edits[ended.edits :]
        self._taken_in = ended.edits
        self._lent.clear()
        self.restore(ended.before)
        self.written.difference_update(ended.unwritten)
        self._changed.difference_update(ended.unwritten)

    def let_stand(self) -> None:
        """Have what the running step has written outlast its failure, for the steps that report on it."""
        self._savepoints[-1].stands = True

    def abandon(self) -> Undo:
        """End failed work, and return what is left to ``restore`` before it is tried again."""
        savepoint, after = self._savepoints[-1], {}
        with suppress(RunError):  # what holds a secret cannot stand
            if savepoint.stands:
                self.review()
                keys = self.written.intersection(savepoint.before).intersection(self)
                after = {key: plain_copy(self[key]) for key in keys}
        self.take_back()
        undo = self.copies(after)
        for key, value in after.items():
            self.set(key, value)
        return undo

    def restore(self, undo: Mapping[str, Any]) -> None:
        for key, before in undo.items():
            if isinstance(before, int):
                self._shorten(key, before)
            elif before:
                self[key] = before[0]
            else:
                self.pop(key, None)

    def changed(self) -> list[str]:
        """Name the values that Python code has changed in place."""
        self.review()
        return sorted(self._changed)

    @cached_property
    def persisted(self) -> frozenset[str]:
        return frozenset(key for key, variable in self.declared.items() if variable.declaration.persist)

    def window(self) -> dict[str, Any]:
        """Give what can bound an incremental load: watermarks, the run's dates, and inherited dates and numbers."""
        marks = {key: self.get(key, self.declared[key].initial) for key in self.persisted}
        kinds = ("User::", *RUN_DATES)
        inherited = (pair for pair in self.items() if pair[0].startswith(kinds) and pair[0] not in self.written)
        bounds = {key: value for key, value in inherited if isinstance(value, date | Number)} if marks else {}
        return bounds | {key: plain_copy(value) for key, value in marks.items() if is_small(value)}

    def stored(self) -> dict[str, Any]:
        self.review()
        return {key: value for key, value in self.items() if key != TIME_ZONE}

    def scratch(self) -> Values:
        """Copy, for a trial run that must leave no trace."""
        twin = Values(self.declared, self._reveal)
        twin.update(self)
        twin.conflicts, twin.secrets = self.conflicts, self.secrets
        return twin

    def visible(self, scope: Scope) -> dict[str, Any]:
        """Name the user's variables in a scope with their values, less any that is sensitive or cannot be read."""
        found = {}
        for name in dict.fromkeys(scope.names()):
            if name.startswith(("System::", "$", "Input::")):
                continue
            symbol = scope.require(name).symbol
            if not scope.is_sensitive(symbol):
                try:
                    found[shorten(name)] = symbol.compute.run(self) if symbol.compute else self[symbol.key]
                except (ExpressionError, RunError):
                    continue
        return found

    def _remember(self, key: str) -> None:
        if key not in (before := self._savepoints[-1].before):
            before[key] = [self[key]] if key in self else []

    def _mark_written(self, key: str) -> None:
        self.written.add(key)
        if self._savepoints:
            self._savepoints[-1].unwritten.append(key)

    def _accept(self, key: str, added: Any) -> None:
        self.secrets.refuse(added, f"{shorten(key)}, which is stored between tasks, would hold")
        self.altered.add(key)
        if key not in self.written:
            self._mark_written(key)
            self._changed.add(key)

    def _note_places(self, edit: Edit) -> None:
        value, places = edit.container, [place for place, _ in edit.added]
        at_top = value is self.get(edit.key) and bool(places) and None not in places
        simple = at_top and (min(places) >= 0 if isinstance(value, list) else isinstance(value, dict | set))
        if simple and (known := self.edited.setdefault(edit.key, {})) is not None:
            known.update(dict.fromkeys(places))
        else:
            self.edited[edit.key] = None

    def _take_in(self) -> None:
        """Once Python code has returned, track what it has put into tracked containers, and share none of them."""
        self.review()
        untrackable = set()
        for edit in self._edits[self._taken_in :]:
            try:
                track_added(edit, self._edits)
            except UntrackableError:
                untrackable.add(edit.key)
        self._taken_in = len(self._edits)
        for key in untrackable.intersection(self):
            self[key] = plain_copy(self[key])
        for key in self._lent.keys() - untrackable:
            if self[key] is not self._lent[key] and (self._lent[key] is None or key in self.written):
                self[key] = self._own_copy(key, self[key])
        self._lent.clear()

    def _own_copy(self, key: str, value: Any, *, copied: bool = False) -> Any:
        if self.tracks and not copied and (isinstance(value, Tracked) or not is_small(value)):
            with suppress(UntrackableError):
                return tracked_copy(value, key, self._edits)
        return plain_copy(value)

    def _shorten(self, key: str, length: int) -> None:
        """Format 1 may hold only the length that a large list or dict had."""
        value = self.get(key)
        self.edited[key] = None
        while isinstance(value, list | dict) and len(value) > length:
            value.pop() if isinstance(value, list) else value.popitem()
        if key in self and len(self[key]) != length:
            del self[key]
            self.conflicts[key] = f"variable {shorten(key)!r} was changed by a step that failed; start the loop again"

    def _secret(self, variable: Variable) -> str:
        given = variable.declaration.value
        try:
            return self._reveal(given if given and isinstance(given, str) else variable.symbol.name.partition("::")[2])
        except LookupError:
            # The reference is not quoted, in case someone has put the secret itself there.
            raise StepError(
                f"sensitive variable {shorten(variable.symbol.name)!r} refers to nothing: its value must be "
                "the key of an Airflow Variable, or conn.<id>.<field> for a field of an Airflow Connection",
                fatal=True,
            ) from None


def _differs(value: Any, was: Any) -> bool:
    return len(value) != len(was) if isinstance(value, Recordset) else differs(value, was)  # rows can only be added
