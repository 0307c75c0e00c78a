"""Looks rows up in a reference table or query."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, Literal

from airflow_ssis_provider.dataflow.arrays import (
    Array,
    Batch,
    has_offsets,
    joined,
    native,
    to_array,
    to_parameters,
    to_values,
    true_rows,
)
from airflow_ssis_provider.dataflow.base import (
    ERROR,
    NO_MATCH,
    OUTPUT,
    Fallible,
    Given,
    Receiver,
    Shape,
    StageFactory,
    check_choice,
    require,
)
from airflow_ssis_provider.dataflow.blocking import MAX_BYTES
from airflow_ssis_provider.dataflow.convert import convert, map_distinct
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.query import Query, SqlStage
from airflow_ssis_provider.dataflow.schema import (
    ONLY_NULLS,
    Column,
    Columns,
    FallbackText,
    Schema,
    check_comparable,
    external_columns,
    find,
    long_form,
    match,
    meet,
    pairs,
    types_of,
    unlimited,
)
from airflow_ssis_provider.dataflow.spool import typed, widened
from airflow_ssis_provider.dataflow.stage import NoMatchError
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions import DataType
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.types import (
    DECIMALS,
    I8,
    INSTANT,
    NAIVE_TIMESTAMPS,
    TEXTS,
    TIMESTAMP,
    WIDE_DECIMAL,
)
from airflow_ssis_provider.sql.rows import Rows
from airflow_ssis_provider.sql.tables import describe

MAX_CACHED_ROWS = 20_000_000
_NO_CACHE = "select fewer rows or columns, or turn its cache off"
_NUMERAL = re.compile(r"\s*[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity)\s*", re.ASCII | re.IGNORECASE)
_AMBIGUOUS = -1  # in place of a reference row's number, for a key whose rows differ

# The columns of some reference rows, each with its type.
Reference = dict[str, tuple[Array, DataType]]


class Lookup(Receiver, Query, Fallible):
    """
    Adds columns from the matching row of a reference table or query.

    :param keys: the reference column that each of these input columns must equal
    :param columns: the reference column for each column to add or replace
    :param no_match: ``"redirect"`` sends a row with no match to the output ``no_match``; otherwise it is an error
    :param cache: read the reference once, and compare exactly; otherwise the database compares, one key at a time
    :param parameters: without a cache, the input column for each ``?`` in ``sql``, if that does its own matching
    :param unique: True refuses any two reference rows with one key, and False takes the first. By default they are an
        error if an input row matches them and they differ in ``columns``.
    :param nulls_equal: with the cache, a NULL key matches a NULL, as in SSIS
    """

    keys: Mapping[str, str] | Sequence[str]
    columns: Columns = ()
    no_match: Literal["error", "redirect"] = "error"
    cache: bool = True
    unique: bool | None = None
    nulls_equal: bool = False

    def declared(self) -> dict[str, Column]:
        return long_form(self.columns, "source")

    def check(self) -> None:
        super().check()
        require(self.keys, "keys is empty")
        check_choice("no_match", self.no_match, ("error", "redirect"))
        require(self.cache or not self.nulls_equal, "nulls_equal=True needs the cache")
        if self.parameters:
            require(not self.cache, "parameters= needs cache=False")
            all_typed = all(column.type for column in self.declared().values())
            require(all_typed, "with parameters=, each column needs a type, as in Column(int, source=...)")

    def output_names(self) -> list[str]:
        return [OUTPUT, NO_MATCH, ERROR]

    def redirects(self) -> list[str]:
        return super().redirects() + [NO_MATCH] * (self.no_match == "redirect")

    def shape(self, given: Given) -> Shape | None:
        schema, keys = given.inputs[0], pairs(self.keys)
        own = [find(name, schema) for name in self.parameters or keys]
        columns = external_columns(self.declared(), given.found, "the reference")
        if columns is None:
            return None
        found = given.found if self.cache and given.found else {}
        theirs = [find(name, found, "the reference") for name in keys.values() if found]
        for a, b in zip(own, theirs, strict=False):
            if {schema[a].kind, found[b].kind} <= TEXTS:
                check_comparable(a, schema[a], ordered=False)
                check_comparable(b, found[b], ordered=False)
        return Shape({OUTPUT: schema | types_of(columns), NO_MATCH: schema}, columns, keys=[own, theirs])

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return partial(LookupStage, self.prepare_database(ctx, self.sql, self.table, writes=False))


class LookupStage(SqlStage[Lookup]):
    def open(self) -> Schema | None:
        settings = self.settings
        self._statements = self.selection(settings, len(settings.parameters))
        if not settings.cache and all(column.type for column in settings.declared().values()):
            return None
        self._spool = self.spooled(self._statements)
        return self._spool.schema

    def begin(self) -> None:
        # The driver's code for the type of each of the reference's keys, where that is known.
        self._codes: list[object] = [None] * len(self.shape.keys[0])
        self._compared: list[str] = []  # the reference's keys, if the test on them is ours
        if self.settings.cache:
            self._fill_cache()
        elif not self.settings.parameters:
            *before, last = self._statements
            inner = f"({last.plain}\n) reference"
            names = describe(self.session, inner)
            keys = self._compared = [match(name, names) or name for name in pairs(self.settings.keys).values()]
            self._codes = [names[key][1] if key in names else None for key in keys]
            tests = " AND ".join(f"reference.{self.session.quote(key)} = ?" for key in keys)
            self._statements = [*before, self.session.statement(f"SELECT * FROM {inner} WHERE {tests}")]

    def receive(self, port: int, batch: Batch) -> None:
        reference, matches = (self._reference, self._cached(batch)) if self.settings.cache else self._asked(batch)
        for row in true_rows(pc.equal(matches, _AMBIGUOUS)):
            (key,) = batch.take([row]).tuples(self.shape.keys[0], self.inputs[0])
            raise self.failure(
                f"{batch.place(row)}: its reference has differing rows for {self._describe(key)}; add a key that tells "
                "them apart, select one row for each key, or order the query and set unique=False to take the first"
            )
        missing = matches.is_null()
        if self.settings.no_match == "redirect":
            self.emit(batch.filter(missing), NO_MATCH)
            batch, matches = batch.filter(matches.is_valid()), matches.drop_null()
        elif rows := true_rows(missing):
            keys = batch.take(rows).tuples(self.shape.keys[0], self.inputs[0])
            self.mark_faults(
                batch,
                {row: NoMatchError(f"no match for {self._describe(key)}") for row, key in zip(rows, keys, strict=True)},
            )
        added = {}
        for name, source in self.shape.sources.items():
            array, kind = reference[source]
            added[name] = self.convert(batch, name, array.take(matches), kind)
        self.emit(self.route_faults(batch.plus(added), lambda: batch))

    def _describe(self, key: Sequence[Any]) -> str:
        shown = ("NULL" if value is None else show(value) if isinstance(value, str) else str(value) for value in key)
        return ", ".join(f"{name} = {value}" for name, value in zip(self.shape.keys[0], shown, strict=True))

    def _fill_cache(self) -> None:
        (ours, theirs), found = self.shape.keys, self._spool.schema
        types_of_keys = ((self.inputs[0][a], found[b]) for a, b in zip(ours, theirs, strict=True))
        self._key_types = [_key_type(*each, self.ctx.ssis_rules) for each in types_of_keys]
        wanted = set(self.shape.sources.values())
        held = {name: [to_array([], found[name])] for name in wanted}
        self._instants = [False] * len(theirs)  # for each key, whether the reference has times with an offset
        self._indexes: dict[tuple[bool, ...], dict[Any, int]] = {}
        count = size = 0
        for batch, types in self._spool:
            for place, (name, kind) in enumerate(zip(theirs, self._key_types, strict=True)):
                if kind.kind in NAIVE_TIMESTAMPS and not self.ctx.ssis_rules:
                    self._instants[place] |= has_offsets(self.cast(batch.columns[name], types[name], kind)[0], kind)
            for name, arrays in held.items():
                array, faults = convert(*widened(batch.columns[name], types[name], found[name]), found[name])
                for row, error in faults.items():
                    raise self.failure(f"{batch.place(row)}, column {name!r}: {error}")
                arrays.append(array)
                size += array.nbytes
            if (count := count + len(batch)) > MAX_CACHED_ROWS or size > MAX_BYTES:
                raise self.failure(f"its reference is past the limit of {MAX_CACHED_ROWS:,} rows or 2 GiB; {_NO_CACHE}")
        self._reference = {name: (joined(arrays), found[name]) for name, arrays in held.items()}
        self._index(tuple(self._instants))

    def _index(self, instants: tuple[bool, ...]) -> dict[Any, int]:
        """Give the first reference row of each key, in which the marked times are instants and the rest wall times."""
        if instants in self._indexes:
            return self._indexes[instants]
        index = self._indexes[instants] = {}
        keys = (key for batch, types in self._spool for key in self._keys(batch, self.shape.keys[1], types, instants))
        repeats, firsts = [], []
        for row, key in enumerate(keys):
            if key and (first := index.setdefault(key, row)) != row:
                if self.settings.unique:
                    raise self._repeated(key)
                if self.settings.unique is None:
                    repeats.append(row)
                    firsts.append(first)
        if repeats and (ambiguous := self._differing(pa.array(firsts), pa.array(repeats))):
            index.update({key: _AMBIGUOUS for key, row in index.items() if row in ambiguous})
        return index

    def _differing(self, firsts: Array, repeats: Array) -> set[int]:
        """Give those of ``firsts`` that differ, in a column that is taken, from the row beside them in ``repeats``."""
        found: set[int] = set()
        for array, _ in self._reference.values():
            codes = array.dictionary_encode("encode").indices  # so that NULL equals NULL, and NaN equals NaN
            found.update(firsts.filter(pc.not_equal(codes.take(firsts), codes.take(repeats))).unique().to_pylist())
        return found

    def _repeated(self, key: Sequence[Any]) -> StepError:
        return self.failure(f"its reference has more than one row for {self._describe(key)}")

    def _keys(self, batch: Batch, names: Sequence[str], schema: Schema, instants: Sequence[bool]) -> list[Any]:
        """Give each row's key, or None if it has a value that nothing on the other side could equal."""
        columns, unfit = [], set[int]()
        for name, kind, instant in zip(names, self._key_types, instants, strict=True):
            array, faults = self.cast(batch.columns[name], schema[name], kind)
            columns.append(to_values(array if instant else native(array, kind), kind))
            unfit.update(faults, () if self.settings.nulls_equal else true_rows(array.is_null()))
        keys = list(zip(*columns, strict=True))
        return [None if row in unfit else key for row, key in enumerate(keys)] if unfit else keys

    def _cached(self, batch: Batch) -> Array:
        names = self.shape.keys[0]
        find_row: Callable[[Any], int | None] = self._index(tuple(self._instants)).get
        if any(self._instants):
            find_row = self._find_by_times
        elif len(names) == 1:
            array, faults = self.cast(batch.columns[names[0]], self.inputs[0][names[0]], self._key_types[0])
            if not faults:
                array = native(array, self._key_types[0])
                return map_distinct(array, self._key_types[0], I8, lambda value: find_row((value,)), nulls=True)[0]
        return pa.array(list(map(find_row, self._keys(batch, names, self.inputs[0], self._instants))), pa.int64())

    def _find_by_times(self, key: Any) -> int | None:
        """Two instants compare as instants. Beside a wall time, an instant counts as the time that it shows."""
        if key is None:
            return None
        both = (marked and bool(each is None or each.tzinfo) for marked, each in zip(self._instants, key, strict=True))
        return self._index(tuple(both)).get(key)

    def _asked(self, batch: Batch) -> tuple[Reference, Array]:
        given = (to_parameters(batch.columns[name], self.inputs[0][name]) for name in self.shape.keys[0])
        keys = list(zip(*map(self.as_instants, given, self._codes), strict=True))
        wanted = list(self.shape.sources.values())
        found: list[list[Any]] = []
        index: dict[tuple[Any, ...], int] = {}
        unique = self.settings.unique

        def read(rows: Rows) -> None:
            if key in index:  # from an earlier result of the same SQL
                return
            places = [rows.columns.index(find(name, rows.columns, "the reference")) for name in self._compared]
            equal = (row for row in rows if not any(map(_is_coerced, key, (row[place] for place in places))))
            for row in islice(equal, None if unique or (unique is None and wanted) else 1):
                taken = [row[rows.columns.index(find(name, rows.columns, "the reference"))] for name in wanted]
                if key not in index:
                    index[key] = len(found)
                    found.append(taken)
                elif unique:
                    raise self._repeated(key)
                elif taken != found[-1] and repr(taken) != repr(found[-1]):  # NaN is unequal to itself
                    index[key] = _AMBIGUOUS
                    break

        for key in dict.fromkeys(keys):
            self.send(self._statements, key, read)
        reference = {name: typed([row[place] for row in found]) for place, name in enumerate(wanted)}
        return reference, pa.array(list(map(index.get, keys)), pa.int64())


def _is_coerced(ours: Any, theirs: Any) -> bool:
    """Beside a number, MySQL reads the text ``7up`` as 7 and ``abc`` as 0."""
    text, other = (ours, theirs) if isinstance(ours, str) else (theirs, ours)
    return isinstance(text, str) and type(other) in (int, float, Decimal) and not _NUMERAL.fullmatch(text)


def _key_type(ours: DataType, theirs: DataType, ssis_rules: bool) -> DataType:
    """The type in which keys are compared. SQLite gives dates as text, and has no Booleans or short floats."""
    if ours.kind == "DT_R4" and theirs != ONLY_NULLS:
        return ours
    if "DT_GUID" in (kinds := {ours.kind, theirs.kind}) and kinds & TEXTS:  # it has several spellings
        return DataType("DT_GUID")
    if common := meet(ours, theirs, ssis_rules):
        return unlimited(common)
    kind = theirs if isinstance(ours, FallbackText) else ours
    if kind.kind in DECIMALS and not ssis_rules:
        return WIDE_DECIMAL  # read with a fixed scale, the other side's text could be cut until it matched
    return unlimited(kind) if ssis_rules or kind.kind != INSTANT else TIMESTAMP
