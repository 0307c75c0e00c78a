"""A position, told by how it differs from the last one saved. That keeps a commit marker small and quick to make."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.position import Frame, Position
from airflow_ssis_provider.model.nodes import Status
from airflow_ssis_provider.model.recordset import Recordset

_ABSENT = object()
_SUCCESS = Outcome(Status.SUCCESS)


class _SavedFrame(NamedTuple):
    """
    :param lengths: of its ``recordsets``, which only grow
    :param history: the keys of a DoWhile's history that are no iteration's number, and then the last of all
    """

    frame: Frame
    state: dict[str, Any]
    lengths: list[int]
    history: list[str]


_NEW = _SavedFrame(Frame(), {}, [0] * len(Frame().recordsets), [])


class Baseline:
    """
    What a position held when it was saved. A part has changed if it is another object, or has been edited.

    :param tag: makes JSON data of a value; the rest of the changes is that already, which halves the time
    """

    def __init__(self, position: Position, tag: Callable[[Any], Any]) -> None:
        self._tag = tag
        self._values, self._outputs = dict(position.values), dict(position.outputs)
        self._written = set(position.written)
        self._frames: dict[int, _SavedFrame] = {}
        self._note(position.frames.values())

    def changes(self, now: Position, edited: Mapping[str, dict[Any, None] | None]) -> list[Any]:
        """:param edited: for each value that was changed in place, the places that were set, or None if not known"""
        tag, values, parts = self._tag, self._differences(now.values, self._values), {}
        for key, places in edited.items():
            if key in now.values and key not in values[0]:
                if places is None:
                    values[0][key] = tag(now.values[key])
                else:
                    parts[key] = tag(_part(now.values[key], places))
        frames = {name: self._frame(frame) for name, frame in now.frames.items()}
        outputs = self._differences(now.outputs, self._outputs)
        return [frames, values, parts, list(now.written ^ self._written), outputs, now.notes and tag(now.notes)]

    def _note(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            history = list(frame.state.get("history", ()))
            keys = [key for key in history if not key.isdigit()] + history[-1:]
            self._frames[id(frame)] = _SavedFrame(frame, dict(frame.state), list(map(len, frame.recordsets)), keys)
            self._note(frame.children.values())

    def _frame(self, frame: Frame) -> Any:
        tag, saved = self._tag, self._frames.get(id(frame), _NEW)
        if saved is _NEW and frame.earlier:
            return tag(frame)
        grown = zip(frame.recordsets, saved.lengths, strict=True)
        return [
            saved is _NEW,
            [frame.started, frame.index, frame.inside, frame.errors, frame.stopped, *frame.admitted],
            {name: None if outcome == _SUCCESS else tag(outcome) for name, outcome in frame.outcomes.items()},
            {name: self._frame(child) for name, child in frame.children.items()},
            self._differences(frame.state, saved.state),
            [len(rows) > length and [rows.columns, tag(rows[length:])] for rows, length in grown],
            saved.history and tag(_new_history(frame.state["history"], saved.history)),
            frame.earlier and tag([frame.earlier.done, frame.earlier.changed]),
        ]

    def _differences(self, now: Mapping[str, Any], saved: Mapping[str, Any]) -> list[Any]:
        changed = {key: self._tag(value) for key, value in now.items() if saved.get(key, _ABSENT) is not value}
        return [changed, *(saved.keys() - now.keys())]


def apply(position: Position, changes: list[Any]) -> None:
    """Bring a saved position to where it was when the changes were taken."""
    frames, values, parts, written, outputs, position.notes = changes
    position.frames, position.outcome = _frames(position.frames, frames), None
    _update(position.values, *values)
    _update(position.outputs, *outputs)
    position.written ^= set(written)
    for key, part in parts.items():
        _put(position.values[key], part)


def _frames(saved: dict[str, Frame], changes: dict[str, Any]) -> dict[str, Frame]:
    return {name: each if isinstance(each, Frame) else _changed(saved, name, each) for name, each in changes.items()}


def _changed(saved: dict[str, Frame], name: str, changes: list[Any]) -> Frame:
    is_new, fields, outcomes, children, state, grown, history, earlier = changes
    frame = Frame() if is_new else saved[name]
    frame.started, frame.index, frame.inside, frame.errors, frame.stopped, *admitted = fields
    frame.admitted, frame.children = set(admitted), _frames(frame.children, children)
    frame.outcomes = {name: outcome or Outcome(Status.SUCCESS) for name, outcome in outcomes.items()}
    _update(frame.state, *state)
    rows: Recordset
    for rows, more in zip(frame.recordsets, grown, strict=False):  # an earlier release knew of fewer
        if more:
            rows.columns = tuple(more[0])
            rows.extend(more[1])
    if history:
        _extend_history(frame.state["history"], *history)
    if frame.earlier:
        frame.earlier.done, frame.earlier.changed = earlier
    return frame


def _update(saved: dict[str, Any], changed: Mapping[str, Any], *removed: str) -> None:
    saved.update(changed)
    for key in removed:
        del saved[key]


def _part(value: Any, places: Iterable[Any]) -> list[Any]:
    if isinstance(value, list):
        return [first := min(places), value[first:]]
    return list(places) if isinstance(value, set) else [[place, value[place]] for place in places]


def _put(value: Any, part: list[Any]) -> None:
    if isinstance(value, list):
        value[part[0] :] = part[1]
    elif isinstance(value, set):
        value.update(part)
    else:
        for place, item in part:
            value[place] = item


def _new_history(history: dict[str, Any], saved: list[str]) -> list[Any]:
    added = list(takewhile(lambda key: key != saved[-1], reversed(history)))
    return [{key: history[key] for key in (*saved[:-1], *reversed(added))}, len(history)]


def _extend_history(history: dict[str, Any], changed: Mapping[str, Any], length: int) -> None:
    history.update(changed)
    for key in list(filter(str.isdigit, history))[: len(history) - length]:  # those that keep_last has dropped
        del history[key]
