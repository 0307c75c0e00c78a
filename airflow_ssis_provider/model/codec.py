"""Values as JSON text that keeps their types. Nothing is pickled."""

from __future__ import annotations

import base64
import datetime as dt
import json
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from pathlib import Path, PosixPath
from typing import Any, ClassVar, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

from airflow_ssis_provider.exceptions import RunError
from airflow_ssis_provider.expressions.dates import CLOCK, as_clock, is_clock
from airflow_ssis_provider.expressions.verbatim import Verbatim, verbatim
from airflow_ssis_provider.model.settings import field_names

T = TypeVar("T")

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

_TAG = "$"
_PLAIN: frozenset[type] = frozenset({str, int, float, bool, type(None)})
_TEXTUAL = frozenset({dt.datetime, dt.date, dt.time, Decimal, UUID, bytes})
ATOMS = _PLAIN | _TEXTUAL | {dt.timedelta}  # the usual kinds that hold nothing, and cannot change
_LONG = 16
_FACTORIES = {kind.__name__: kind for kind in (int, float, Decimal, str, list, set, dict, Counter)}
_OWN_KINDS = (Counter, OrderedDict, defaultdict, Verbatim)  # lists and dicts with more to them
_Form = tuple[str, Callable[[Any], Any], Callable[[Any], Any]]


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _write_moment(moment: dt.datetime) -> str:
    """Name the zone, as RFC 9557 does: an offset alone would give wrong sums across a change of the clocks."""
    if is_clock(moment):
        return f"{moment.isoformat()}[{CLOCK}]"
    zone = moment.tzinfo
    named = isinstance(zone, ZoneInfo) and zone.key not in (None, "UTC")
    return dt.datetime.isoformat(moment) + (f"[{zone.key}]" if named else "")  # type: ignore[union-attr]


def _read_moment(text: str) -> dt.datetime:
    fixed, _, zone = text.partition("[")
    moment = dt.datetime.fromisoformat(fixed)
    if not zone:
        return moment
    if zone[:-1] == CLOCK:
        return as_clock(moment)
    local = moment.replace(tzinfo=ZoneInfo(zone[:-1]))
    return local if local.utcoffset() == moment.utcoffset() else local.replace(fold=1)


def _write_defaults(items: defaultdict[Any, Any]) -> list[Any]:
    if items.default_factory not in _FACTORIES.values():
        raise RunError(f"a defaultdict can only be stored between tasks if its factory is {' or '.join(_FACTORIES)}")
    return [items.default_factory.__name__, dict(items)]  # type: ignore[union-attr]


class Codec:
    """Writes and reads values. A front that can store more kinds overrides ``dump_other`` and ``load_other``."""

    # A subclass must come before its base: a datetime is a date.
    _forms: ClassVar[dict[type, _Form]] = {
        Verbatim: ("verbatim", lambda v: [v.plain(), v.text, v.is_json], lambda parts: verbatim(*parts)),
        dt.datetime: ("datetime", _write_moment, _read_moment),
        dt.date: ("date", dt.date.isoformat, dt.date.fromisoformat),
        dt.time: ("time", dt.time.isoformat, dt.time.fromisoformat),
        dt.timedelta: ("timedelta", lambda v: dt.timedelta.__reduce__(v)[1], lambda parts: dt.timedelta(*parts)),
        Decimal: ("decimal", str, Decimal),
        UUID: ("uuid", str, UUID),
        bytes: ("bytes", _base64, base64.b64decode),
        bytearray: ("bytes", _base64, base64.b64decode),
        memoryview: ("bytes", _base64, base64.b64decode),
        tuple: ("tuple", list, tuple),
        set: ("set", lambda items: sorted(items, key=repr), set),
        frozenset: ("frozenset", lambda items: sorted(items, key=repr), frozenset),
        PosixPath: ("path", str, Path),
        deque: ("deque", lambda items: [list(items), items.maxlen], lambda parts: deque(*parts)),
        Counter: ("counter", dict, Counter),
        OrderedDict: ("ordered", dict, OrderedDict),
        defaultdict: ("defaults", _write_defaults, lambda parts: defaultdict(_FACTORIES[parts[0]], parts[1])),
        dict: ("dict", lambda items: [list(pair) for pair in items.items()], dict),
    }
    _readers: ClassVar[dict[str, Callable[[Any], Any]]] = {tag: read for tag, _, read in _forms.values()}
    _readers["tuples"] = lambda columns: list(zip(*columns, strict=True))
    _readers["rows"] = lambda columns: list(map(list, zip(*columns, strict=True)))

    @classmethod
    def register(cls, tag: str) -> Callable[[type[T]], type[T]]:
        """Let a dataclass or an enum be stored. The tag and the fields' names are part of the stored format."""

        def decorate(kind: Any) -> Any:
            form: _Form
            if issubclass(kind, Enum):
                form = (tag, lambda member: member.value, kind)
            else:
                names = field_names(kind)
                form = (tag, lambda record: {name: getattr(record, name) for name in names}, lambda got: kind(**got))
            cls._forms[kind], cls._readers[tag] = form, form[2]
            return kind

        return decorate

    @classmethod
    def knows(cls, value: Any) -> bool:
        """Whether it is of a kind that can be stored, whatever it may hold."""
        return isinstance(value, (*_PLAIN, list, *cls._forms))

    def dumps(self, value: Any) -> str:
        return to_json(self.tagged(value))

    def loads(self, text: str) -> Any:
        return json.loads(text, object_hook=self._untagged)

    def dump_other(self, value: Any) -> tuple[str, Any]:
        raise RunError(
            f"a {type(value).__name__} cannot be stored between tasks; "
            "use numbers, text, dates, bytes, UUIDs, lists and dicts"
        )

    def load_other(self, tag: str, payload: Any) -> Any:
        raise RunError(f"a stored value of kind {tag!r} cannot be read; it may come from a newer release")

    def tagged(self, value: Any) -> Any:
        """Give a value as plain JSON data, for ``loads`` to read once it is text."""
        kind = type(value)
        if kind in _PLAIN:
            return value
        if not isinstance(value, _OWN_KINDS):
            if isinstance(value, list):
                return self._tagged_list(value)
            if isinstance(value, dict) and _TAG not in value and set(map(type, value)) <= {str}:
                return self._tagged_dict(value)
        form = self._forms.get(kind) or next((f for base, f in self._forms.items() if isinstance(value, base)), None)
        if form is None and isinstance(value, str | int | float):
            return value
        tag, payload = (form[0], form[1](value)) if form else self.dump_other(value)
        return {_TAG: [tag, self.tagged(payload)]}

    def _tagged_dict(self, items: dict[str, Any]) -> Any:
        tagged = {}
        try:
            for key, item in items.items():
                tagged[key] = self.tagged(item)
        except RunError as error:
            if "::" in key:
                raise RunError(f"variable {key.rpartition('::')[2]!r}: {error}") from None
            raise
        return tagged

    def _tagged_list(self, items: list[Any]) -> Any:
        """A long list of one kind is tagged once, and rows column by column: that is several times faster."""
        kinds = set(map(type, items))
        if kinds <= _PLAIN:
            return items
        if len(items) >= _LONG and kinds in ({list}, {tuple}) and len(set(map(len, items))) == 1 and items[0]:
            columns = [self._tagged_list(list(column)) for column in zip(*items, strict=True)]
            return {_TAG: ["rows" if list in kinds else "tuples", columns]}
        kinds.discard(type(None))
        if len(items) >= _LONG and len(kinds) == 1 and kinds <= _TEXTUAL:
            tag, write, _ = self._forms[kinds.pop()]
            return {_TAG: ["column", [tag, [None if item is None else write(item) for item in items]]]}
        return [self.tagged(item) for item in items]

    def _untagged(self, found: dict[str, Any]) -> Any:
        if _TAG not in found:
            return found
        tag, payload = found[_TAG]
        if tag == "column":
            read = self._readers[payload[0]]
            return [None if item is None else read(item) for item in payload[1]]
        return self._readers[tag](payload) if tag in self._readers else self.load_other(tag, payload)
