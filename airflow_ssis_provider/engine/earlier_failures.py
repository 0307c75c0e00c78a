"""Recognises the items that have failed in earlier runs, and tells when an iteration has made up for one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_ssis_provider.engine.position import item_digest
from airflow_ssis_provider.engine.values import Values
from airflow_ssis_provider.model.codec import Codec


@Codec.register("EarlierFailures")
@dataclass
class EarlierFailures:
    """
    The same item can stand for other work under another watermark, as a store does for its sales since then.

    :param by_item: for each ``item_digest``, the ids of its failures
    :param variables: for each id, what ``Values.window`` gave when it failed
    :param rerun: in a rerun, the id that goes with each iteration
    :param done: the ids that this run has made up for, or has met and listed anew
    :param changed: for each id of the current item, the variables that now have another value
    """

    by_item: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    rerun: list[str] = field(default_factory=list)
    done: set[str] = field(default_factory=set)
    changed: dict[str, set[str]] = field(default_factory=dict)

    def is_done(self, index: int) -> bool:
        return bool(self.rerun) and self.rerun[index] in self.done

    def begin(self, values: Values, index: int, item: Any) -> None:
        if self.rerun:
            values.update(self.variables[self.rerun[index]])
        now = values.window()
        self.changed = {
            each: {key for key, then in self.variables[each].items() if now.get(key, then) != then}
            for each in self.by_item.get(item_digest(item), ())
        }

    def end(self, values: Values, reads: Callable[[], set[str]] | None) -> None:
        """:param reads: if the iteration has succeeded, gives the keys of the variables that its steps read"""
        for each, changed in self.changed.items():
            if changed.isdisjoint(values.persisted) or (reads and changed.isdisjoint(reads())):
                self.done.add(each)
        self.changed = {}
