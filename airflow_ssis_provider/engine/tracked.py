"""
Lists, dicts and sets that note how to undo each change. Copying a large one before every step would be quadratic.

Each is a subclass of the real thing, so reading it costs nothing, and a copy of it is plain.
"""

from __future__ import annotations

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial, wraps
from itertools import count
from typing import Any, NamedTuple

_ABSENT = object()
_ranks = count()


class Edit(NamedTuple):
    """
    :param key: that of the variable which holds ``container``
    :param added: what was put in, with the index or key of each
    """

    key: str
    container: Tracked
    undo: Callable[[], object]
    added: Iterable[tuple[Any, Any]]


class Tracked:
    """:param edits: where it notes its changes; None while it belongs to no variable"""

    key = ""
    edits: list[Edit] | None = None

    def plain(self: Any) -> Any:
        """Make a shallow copy of the ordinary class."""
        return like(self, _base(self), self.items() if isinstance(self, dict) else self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return copy.copy, (self.plain(),)

    def __copy__(self) -> Any:
        return self.plain()

    def __repr__(self) -> str:
        return repr(self.plain())

    def put_back_in_order(self) -> None:
        """Finish undoing."""

    def _note(self, undo: Callable[..., object], *arguments: Any, added: Iterable[tuple[Any, Any]] = ()) -> None:
        if self.edits is not None:
            self.edits.append(Edit(self.key, self, partial(undo, *arguments), added))

    def _refill(self: Any, before: Any) -> None:
        _base(self).clear(self)
        fill(self, before.items() if isinstance(before, dict) else before)


def _copying(*names: str) -> Callable[[type], type]:
    """Have these methods, which take as long as a copy does, note a copy."""

    def noting(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def changed(self: Any, *args: Any, **kwargs: Any) -> Any:
            self._note(self._refill, self.plain(), added=[(None, self)])
            return method(self, *args, **kwargs)

        return changed

    def decorate(kind: type) -> type:
        for name in names:
            setattr(kind, name, noting(getattr(kind, name)))
        return kind

    return decorate


class _Sequence(Tracked):
    def append(self: Any, item: Any) -> None:
        self._add(item, len(self), _base(self).pop)
        _base(self).append(self, item)

    def extend(self: Any, items: Iterable[Any]) -> None:
        for item in list(items):
            self.append(item)

    def __iadd__(self: Any, items: Iterable[Any]) -> Any:
        self.extend(items)
        return self

    def __setitem__(self: Any, index: Any, item: Any) -> None:
        if isinstance(index, slice):
            self._note(self._refill, self.plain(), added=[(None, self)])
        else:
            self._note(_base(self).__setitem__, self, index, self[index], added=[(index, item)])
        _base(self).__setitem__(self, index, item)

    def __delitem__(self: Any, index: Any) -> None:
        if isinstance(index, slice):
            self._note(self._refill, self.plain())
        else:
            self._note(_base(self).insert, self, range(len(self))[index], self[index])
        _base(self).__delitem__(self, index)

    def insert(self: Any, index: int, item: Any) -> None:
        place = slice(index, None).indices(len(self))[0]
        _base(self).insert(self, place, item)
        self._note(_base(self).__delitem__, self, place, added=[(place, item)])

    def pop(self: Any, index: int = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def remove(self: Any, item: Any) -> None:
        del self[self.index(item)]

    def _add(self: Any, item: Any, index: int, undo: Callable[[Any], object]) -> None:
        self._note(undo, self, added=[(index, item)])


@_copying("clear", "reverse", "sort", "__imul__")
class _List(_Sequence, list[Any]):  # type: ignore[misc]
    pass


@_copying("clear", "reverse", "rotate", "__imul__")
class _Deque(_Sequence, deque[Any]):  # type: ignore[misc]
    def popleft(self) -> Any:
        return self.pop(0)

    def appendleft(self, item: Any) -> None:
        self._add(item, 0, deque.popleft)
        deque.appendleft(self, item)

    def extendleft(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.appendleft(item)

    def _add(self, item: Any, index: int, undo: Callable[[Any], object]) -> None:
        if len(self) != self.maxlen:
            super()._add(item, index, undo)
        elif self:  # the item at the other end drops out, and putting it back drops this one
            again, dropped = (deque.appendleft, self[0]) if index else (deque.append, self[-1])
            self._note(again, self, dropped, added=[(max(index - 1, 0), item)])


@_copying("clear", "intersection_update", "symmetric_difference_update", "__iand__", "__ixor__")
class _Set(Tracked, set[Any]):
    def add(self, item: Any) -> None:
        if item not in self:
            self._note(set.discard, self, item, added=[(item, item)])
            set.add(self, item)

    def discard(self, item: Any) -> None:
        if item in self:
            self.remove(item)

    def remove(self, item: Any) -> None:
        set.remove(self, item)
        self._note(set.add, self, item)

    def pop(self) -> Any:
        item = set.pop(self)
        self._note(set.add, self, item)
        return item

    def update(self, *others: Iterable[Any]) -> None:
        for item in set().union(*others):
            self.add(item)

    def difference_update(self, *others: Iterable[Any]) -> None:
        for item in set().union(*others):
            self.discard(item)

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def __isub__(self, other: Any) -> Any:  # type: ignore[misc]
        self.difference_update(other)
        return self


class _Mapping(Tracked):
    """:param _order: the rank of each key, kept from the first removal on, so that a key can go back to its place"""

    _order: dict[Any, int] | None = None

    def __setitem__(self: Any, key: Any, item: Any) -> None:
        self._note_key(key, [(key, item)])
        if self._order is not None and key not in self:
            self._order[key] = next(_ranks)
        _base(self).__setitem__(self, key, item)

    def __delitem__(self: Any, key: Any) -> None:
        if key in self:
            self._rank()
            self._note_key(key, ())
            del self._order[key]
        _base(self).__delitem__(self, key)

    def setdefault(self: Any, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self: Any, key: Any, default: Any = _ABSENT) -> Any:
        if key not in self:
            return {}.pop(key) if default is _ABSENT else default
        item = self[key]
        del self[key]
        return item

    def popitem(self: Any, last: bool = True) -> tuple[Any, Any]:
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        key = next(reversed(self) if last else iter(self))
        return key, self.pop(key)

    def clear(self: Any) -> None:
        for key in list(self):
            del self[key]

    def update(self: Any, *args: Any, **kwargs: Any) -> None:
        for key, item in dict(*args, **kwargs).items():
            self[key] = item

    def __ior__(self: Any, other: Any) -> Any:
        self.update(other)
        return self

    def put_back_in_order(self: Any) -> None:
        if (order := self._order) is not None:
            self._refill({key: self[key] for key in sorted(self, key=order.__getitem__)})

    def _rank(self: Any) -> None:
        if self._order is None:
            self._order = dict(zip(self, _ranks, strict=False))

    def _note_key(self: Any, key: Any, added: Iterable[tuple[Any, Any]]) -> None:
        self._note(self._put_back, key, dict.get(self, key, _ABSENT), self._order and self._order.get(key), added=added)

    def _put_back(self: Any, key: Any, item: Any, rank: int | None) -> None:
        if item is _ABSENT:
            _base(self).__delitem__(self, key)
            return
        _base(self).__setitem__(self, key, item)
        if isinstance(rank, int):
            self._order[key] = rank


class _Dict(_Mapping, dict[Any, Any]):
    pass


class _Defaults(_Mapping, defaultdict[Any, Any]):
    pass


class _Counter(_Mapping, Counter[Any]):
    __ior__ = Counter.__ior__

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, number in Counter(*args, **kwargs).items():
            self[key] += number


class _Ordered(_Mapping, OrderedDict[Any, Any]):
    def move_to_end(self, key: Any, last: bool = True) -> None:
        self[key] = self.pop(key)
        if not last:
            OrderedDict.move_to_end(self, key, last=False)
            self._order[key] = -next(_ranks)  # type: ignore[index]


TRACKED: dict[type, type] = {
    list: _List,
    deque: _Deque,
    set: _Set,
    dict: _Dict,
    defaultdict: _Defaults,
    Counter: _Counter,
    OrderedDict: _Ordered,
}
PLAIN: dict[type, Any] = {tracked: plain for plain, tracked in TRACKED.items()}


def _base(container: Any) -> Any:
    return PLAIN[type(container)]


def like(model: Any, kind: type, members: Iterable[Any]) -> Any:
    """Make a container with another's settings. A dict's members are pairs."""
    made = kind((), model.maxlen) if isinstance(model, deque) else kind()
    if isinstance(model, defaultdict):
        made.default_factory = model.default_factory
    return fill(made, members)


def fill(container: Any, members: Iterable[Any]) -> Any:
    """Add members with no note of it."""
    if isinstance(container, OrderedDict):
        for key, item in members:
            OrderedDict.__setitem__(container, key, item)
    elif isinstance(container, dict):
        dict.update(container, members)
    elif isinstance(container, set):
        set.update(container, members)
    else:
        PLAIN.get(type(container), type(container)).extend(container, members)
    return container
