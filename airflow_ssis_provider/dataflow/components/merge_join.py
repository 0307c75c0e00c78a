"""Joins two inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, Literal

from airflow_ssis_provider.dataflow.arrays import Array, joined, numbers
from airflow_ssis_provider.dataflow.base import (
    OUTPUT,
    Component,
    Given,
    Input,
    Shape,
    StageFactory,
    check_choice,
    require,
)
from airflow_ssis_provider.dataflow.blocking import BlockingStage, numbered, ranks
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.schema import (
    ONLY_NULLS,
    Columns,
    Schema,
    check_comparable,
    common_column_type,
    find,
    meet,
    pairs,
    renamed,
)
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import DefinitionError

MAX_JOINED_ROWS = 100_000_000


class MergeJoin(Component):
    """
    Joins two inputs, which need not be sorted.

    :param keys: the right column that each of these left columns must equal
    :param left_columns: the left column for each output column; by default all
    :param right_columns: likewise; by default all but keys that the left has under the same name
    :param left_rename: without ``left_columns``, a new name for each of these
    :param right_rename: likewise
    :param nulls_equal: a NULL key matches a NULL, as by default in SSIS
    """

    left: Input
    right: Input
    keys: Mapping[str, str] | Sequence[str]
    how: Literal["inner", "left", "full"] = "inner"
    left_columns: Mapping[str, str] | Sequence[str] | None = None
    right_columns: Mapping[str, str] | Sequence[str] | None = None
    left_rename: Mapping[str, str] = field(default_factory=dict)
    right_rename: Mapping[str, str] = field(default_factory=dict)
    nulls_equal: bool = False
    ignore_case: bool = False

    def check(self) -> None:
        super().check()
        require(self.keys, "keys is empty")
        check_choice("how", self.how, ("inner", "left", "full"))

    def input_names(self, previous: str | None) -> Sequence[Input]:
        return [self.left, self.right]

    def shape(self, given: Given) -> Shape:
        left, right = given.inputs
        keys = {find(a, left, "its left input"): find(b, right, "its right input") for a, b in pairs(self.keys).items()}
        for a, b in keys.items():
            check_comparable(a, left[a], ordered=False)
            check_comparable(b, right[b], ordered=False)
            common_column_type(left[a], right[b], a, given.variables.ssis_rules)
        ours = _picked(left, self.left_columns, self.left_rename, "its left input")
        theirs = _picked(right, self.right_columns, self.right_rename, "its right input")
        if self.right_columns is None and self.how != "full":
            # A key that both sides have under one name is given once.
            theirs = {name: source for name, source in theirs.items() if keys.get(ours.get(name, "")) != source}
        if clash := sorted(set(ours) & set(theirs)):
            raise DefinitionError(
                f"both inputs have a column {clash[0]!r}; rename or leave out one with right_columns="
            )
        output = {name: left[source] for name, source in ours.items()} | {n: right[s] for n, s in theirs.items()}
        return Shape({OUTPUT: output}, keys=[list(keys), list(keys.values())], picks=[ours, theirs])

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return MergeJoinStage


def _picked(schema: Schema, columns: Columns | None, renames: Mapping[str, str], owner: str) -> dict[str, str]:
    """Give the input column behind each output column of one side."""
    if columns is None:
        return renamed(schema, renames, owner)
    return {name: find(source, schema, owner) for name, source in pairs(columns).items()}


class MergeJoinStage(BlockingStage[MergeJoin]):
    def needed(self) -> Sequence[Sequence[str]]:
        return [[*keys, *picks.values()] for keys, picks in zip(self.shape.keys, self.shape.picks, strict=True)]

    def finish(self) -> None:
        sides, how, split = [self.whole(0), self.whole(1)], self.settings.how, self.sizes[0]
        keys = numbered([self._ranks(sides, names) for names in zip(*self.shape.keys, strict=True)])
        if not self.settings.nulls_equal:
            keys = {name: pc.if_else(pc.equal(rank, 0), None, rank) for name, rank in keys.items()}
        both = pa.table(keys)
        left = both.slice(0, split).append_column("left", numbers(0, split))
        right = both.slice(split).append_column("right", numbers(0, self.sizes[1]))
        self._check_size(left, right, list(keys))
        pairs = left.join(right, list(keys), join_type="inner" if how == "inner" else f"{how} outer")
        order = [pc.fill_null(pairs[name], 0) for name in keys] if how == "full" else []
        table = pa.table(numbered([*order, pairs["left"], pairs["right"]]))
        pairs = pairs.take(pc.sort_indices(table, [(name, "ascending") for name in table.column_names]))
        self.emit_picked(
            *(
                ({name: columns[source] for name, source in picks.items()}, pairs[side].combine_chunks())
                for side, columns, picks in zip(("left", "right"), sides, self.shape.picks, strict=True)
            )
        )

    def _ranks(self, sides: Sequence[Mapping[str, Array]], names: Sequence[str]) -> Array:
        types = [schema[name] for schema, name in zip(self.inputs, names, strict=True)]
        common, arrays = meet(types[0], types[1], self.ctx.ssis_rules) or ONLY_NULLS, []
        for columns, name, kind in zip(sides, names, types, strict=True):
            array, faults = self.cast(columns[name], kind, common)
            for error in faults.values():
                raise self.failure(f"key {name!r}: {error}")
            arrays.append(array)
        return ranks(joined(arrays), common, self.settings.ignore_case, ordered=self.settings.how == "full")

    def _check_size(self, left: Any, right: Any, keys: list[str]) -> None:
        if len(left) * len(right) <= MAX_JOINED_ROWS:
            return
        ours, theirs = (
            side.group_by(keys).aggregate([(name, "count")]) for side, name in ((left, "left"), (right, "right"))
        )
        counts = ours.join(theirs, keys, join_type="inner")
        if (size := pc.sum(pc.multiply(counts["left_count"], counts["right_count"])).as_py() or 0) > MAX_JOINED_ROWS:
            raise self.failure(f"it would give {size:,} rows, and the limit is {MAX_JOINED_ROWS:,}; is a key missing?")
