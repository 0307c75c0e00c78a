"""Writes a flat file, which appears or changes only once the whole flow has succeeded."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from typing import IO, Literal

from airflow_ssis_provider.dataflow.arrays import Array, Batch, every, numbers, repeated, true_rows
from airflow_ssis_provider.dataflow.base import Destination, Given, Localised, Shape, StageFactory, check_choice
from airflow_ssis_provider.dataflow.flat_text import LINE_BREAKS, FlatFile, LayoutError, Scanner, codec_name
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.output_file import OutputFile
from airflow_ssis_provider.dataflow.schema import Column, fold, listed
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.engine.built_path import PATH
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.files import FILES, file_key
from airflow_ssis_provider.engine.staging import note_file
from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError, StepError
from airflow_ssis_provider.expressions import WSTR, TruncationError
from airflow_ssis_provider.model.settings import AnyComputed, Expr, Template
from airflow_ssis_provider.steps.paths import resolve
from airflow_ssis_provider.steps.storage import is_file, is_local

_TAIL = 256  # bytes enough to hold any row delimiter
# The codecs that start a file with a mark, and the ones in which the text then goes on.
_MARKED = {"utf-16": "utf-16-le", "utf-8-sig": "utf-8"}


class FlatFileDestination(Destination, FlatFile, Localised):
    """
    Writes a delimited, fixed-width or ragged-right file.

    :param overwrite: True replaces the file each time, False adds to it, and ``"once"`` replaces only what was there
        before this run. By default rejected rows are written ``"once"``, and it is an error to write others twice.
    :param preamble: text to write before the header
    """

    computable = (*FlatFile.computable, "overwrite", "preamble")

    path: str | AnyComputed = field(metadata=PATH)
    overwrite: bool | Literal["once"] | AnyComputed | None = None
    preamble: str | AnyComputed = ""

    def check(self) -> None:
        super().check()
        if not isinstance(self.overwrite, Expr | Template | None):
            check_choice("overwrite", self.overwrite, (True, False, "once"))

    def shape(self, given: Given) -> Shape:
        return self.mapped(given.inputs[0], self.fields or None, "the file", self.fields)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        if not ctx.ssis_rules:
            self._check_writers(ctx)
        note_file(ctx, self.path, emptied=self.overwrite is True, fresh=self.overwrite is not False)
        return FlatFileDestinationStage

    def _check_writers(self, ctx: CompileContext) -> None:
        """Parallel iterations cannot tell which of them is the first to write a file."""
        for above in ctx.outward():
            above.writes.add(FILES)
        loop = next((above for above in ctx.outward() if above.parallel), None)
        if loop is None or self.overwrite not in (None, "once"):
            return
        path: object = self.path
        if isinstance(path, Expr):
            varies = any(map(loop.owns, ctx.expression(path.text, "path").reads))
        elif isinstance(path, Template) and isinstance(path.value, str):
            found = filter(None, map(ctx.scope.find, re.findall(r"\w+", path.value)))
            varies = "xcom_pull" in path.value or any(loop.owns(symbol.key) for symbol in found)
        else:
            varies = isinstance(path, Template)
        if not varies:
            raise DefinitionError(
                f"the iterations of {loop.title} run in parallel, and would replace each other's file; "
                "set overwrite=False to add to it, or put a variable of the loop's own in its path"
            )


class FlatFileDestinationStage(Stage[FlatFileDestination]):
    def begin(self) -> None:
        settings = self.settings
        self._fields = list(settings.fields or self.shape.columns)
        self._ending = "\n" if settings.row_delimiter is None else settings.row_delimiter
        codec = codec_name(settings.encoding)
        self._codec = _MARKED.get(codec, codec)
        self._marked = codec in _MARKED
        self._path = resolve(self.run, settings.path, settings.paths, settings.conn_id, new=True)
        local = is_local(self._path)
        self._target = self._path.resolve() if local else self._path
        if (other := self.flow.written.setdefault(str(self._target), settings.name)) != settings.name:
            raise self.failure(f"{other} writes {self._path} too; join their rows with a UnionAll")
        self._key = file_key(self._target)
        self._revocable = bool(self.ctx.databases) or self.flow.follows_container
        with self._writing():
            if local and self._target.exists() and not self._target.is_file():
                raise self.failure(f"{self._path} is not a file")
            self._seen = self._version()
            adds = self._adds()
            if adds and not local and any(above.parallel for above in self.ctx.outward()):
                raise StepError(
                    f"{settings.name}: parallel iterations cannot add to {self._path}, since object storage would keep "
                    "only one of two writes; put a variable of the loop's own in its path, with overwrite=True",
                    fatal=True,
                )
            self._file = OutputFile(self._target, self.resources, self._after, adds=adds, revocable=self._revocable)
        self._replaces_unasked = not adds and settings.overwrite is not True

    def receive(self, port: int, batch: Batch) -> None:
        columns = {}
        for name, array in self.convert_all(batch, self.inputs[0]).items():
            columns[name], faults = self.cast(array, self.shape.columns[name].type, WSTR, self.settings.rules(Column()))
            self.mark_faults(batch, faults, name)
            if self.ctx.ssis_rules and self.shape.columns[name].type.kind == "DT_CY":  # SSIS writes 7.5000 as 7.5
                columns[name] = pc.replace_substring_regex(columns[name], r"([.,]\d*[1-9])0+$|[.,]0+$", r"\1")
        data = self._encoded(batch.only(columns))
        with self._writing():
            self._file.draft.write(data)
        self.emit(batch)

    def settle(self) -> None:
        with self._writing():
            if self._replaces_unasked and self._version() != self._seen:
                raise self._second_writer("has been written by something else meanwhile")
            self._file.settle()

    def publish(self) -> None:
        values, ctx = self.run.values, self.ctx
        with self._writing():
            self._file.publish()
        first = self._key not in values
        if not ctx.ssis_rules:
            values.set(self._key, self._replaces_unasked or bool(values.get(self._key)))

        def conclude(committed: bool) -> None:
            self._file.conclude(committed)
            if first and not committed:
                values.erase(self._key)

        if self._revocable:
            self.flow.followers.append(conclude)

    def _adds(self) -> bool:
        run, overwrite = self.run, self.settings.overwrite
        if isinstance(overwrite, bool):
            return not overwrite
        if not is_file(self._target):
            return False
        written = self._key in run.values or self._key in run.values.conflicts or run.host.has_written(self._key)
        if overwrite == "once" or self.prepared.carries_rejects:
            return written or run.host.is_rerun
        if written:
            raise self._second_writer("has been written by this run already")
        return False

    def _version(self) -> object:
        return self._target.stat().st_mtime_ns if is_local(self._target) and self._target.exists() else None

    def _second_writer(self, what: str) -> StepError:
        ways = 'overwrite="once" to keep all the rows of a run, False to keep those of earlier runs too, or True'
        return StepError(f"{self.settings.name}: {self._path} {what}; set {ways} to replace it each time", fatal=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.failure(f"{self._path} cannot be written: {error.strerror or error}") from error

    def _after(self, file: IO[bytes]) -> bytes:
        """Give what must come between the file as it is and the new rows."""
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
        if not (tail := file.read()):
            return self._start()
        if self.settings.header and not self.ctx.ssis_rules:
            self._check_header(file)
        ending = self._ending.encode(self._codec)
        return b"" if tail.endswith((ending, "\n".encode(self._codec))) else ending

    def _check_header(self, file: IO[bytes]) -> None:
        """Rows are added by position, so under another header their values would be taken for other columns."""
        start = self._start()
        file.seek(0)
        if file.read(len(start)) == start:
            return
        file.seek(0)
        try:
            ours, theirs = (self._header_of(stream) for stream in (io.BytesIO(start), file))
        except LayoutError as error:
            raise self.failure(f"{self._path} cannot be added to: {error}") from None
        if list(map(fold, ours)) != list(map(fold, theirs)):
            raise self.failure(
                f"{self._path} has the header {listed(theirs)}, but the rows to add have {listed(ours)}; "
                "list the file's columns, in its order, in columns=, or write another file"
            )

    def _header_of(self, stream: IO[bytes]) -> list[str]:
        scanner, preamble = Scanner(stream, self.settings), self.settings.preamble
        by_lines = self.settings.row_delimiter in (*LINE_BREAKS, "")
        lines = preamble.splitlines() if by_lines else preamble.removesuffix(self._ending).split(self._ending)
        scanner.skip(len(lines) if preamble else 0, lines=True)
        return [name for row in scanner.peek(1) for name in row.fields]

    def _start(self) -> bytes:
        settings = self.settings
        preamble = settings.preamble
        preamble += self._ending if preamble and not preamble.endswith(("\n", self._ending)) else ""
        data = (codecs.BOM_UTF8.decode() * self._marked + preamble).encode(self._codec)
        if not (settings.header and self._fields):
            return data
        widths = settings.widths or [0] * len(self._fields)
        codec, pairs = settings.counted_codec(), zip(self._fields, widths, strict=True)
        names = {name: pa.array([_cut(name, width or None, codec)]) for name, width in pairs}
        return data + self._encoded(Batch(names, "the header", numbers(1, 1)))

    def _encoded(self, batch: Batch) -> bytes:
        empty = repeated("", WSTR, len(batch))
        columns = {name: batch.columns[name].fill_null("") if name in batch.columns else empty for name in self._fields}
        fields = self._padded(batch, columns) if self.settings.widths else self._delimited(batch, columns)
        self.route_faults(batch)
        lines = pc.binary_join_element_wise(*fields, "" if self.settings.widths else self.settings.delimiter)
        text: str = self._ending.join(lines.to_pylist()) + self._ending
        try:
            return text.encode(self._codec)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            fault = TruncationError(f"{self._codec} has no character {character!r}; write the file in another encoding")
            for name, array in columns.items():
                self.mark_faults(batch, dict.fromkeys(true_rows(pc.match_substring(array, character)), fault), name)
            self.route_faults(batch)
            raise

    def _padded(self, batch: Batch, columns: Mapping[str, Array]) -> list[Array]:
        fields, codec = [], self.settings.counted_codec()
        for (name, array), width in zip(columns.items(), self.settings.widths, strict=True):
            if self._ending:
                self._check_unquoted(batch, name, array)
            sizes = pc.utf8_length(array)
            if codec and not every(pc.string_is_ascii(array)):
                sizes = pa.array([len(text.encode(codec, "replace")) for text in array.to_pylist()])
            if width:
                unit = "bytes" if codec else "characters"
                fault = TruncationError(f"truncation: the value is wider than the field's {width} {unit}")
                self.mark_faults(batch, dict.fromkeys(true_rows(pc.greater(sizes, width)), fault), name)
            spaces = pc.binary_repeat(" ", pc.max_element_wise(pc.subtract(width, sizes), 0))
            fields.append(pc.binary_join_element_wise(array, spaces, ""))
        return fields

    def _delimited(self, batch: Batch, columns: Mapping[str, Array]) -> list[Array]:
        quote, fields = self.settings.qualifier, []
        for name, array in columns.items():
            if quote and name not in self.settings.unqualified:
                array = pc.binary_join_element_wise(quote, pc.replace_substring(array, quote, quote * 2), quote, "")
            else:
                self._check_unquoted(batch, name, array, self.settings.delimiter)
            fields.append(array)
        return fields

    def _check_unquoted(self, batch: Batch, name: str, array: Array, delimiter: str = "") -> None:
        """Refuse a value that a reader of the file would take for several fields or rows."""
        marks = [delimiter, self._ending]
        if not self.ctx.ssis_rules:
            marks += ["\r", "\n"]
        elif self._holds_whole_lines(name):
            return
        if rows := true_rows(pc.match_substring_regex(array, "|".join(map(re.escape, filter(None, marks))))):
            way = "replace it in a derived column" if self.settings.widths else "write the file with a text qualifier"
            fault = ExpressionError(f"it has a delimiter or a line break in it, which would shift the columns; {way}")
            self.mark_faults(batch, dict.fromkeys(rows, fault), name)

    def _holds_whole_lines(self, name: str) -> bool:
        """Packages write ready-made lines on purpose: as a file's only field, or as a source's rejected rows."""
        column = self.shape.columns.get(name)
        return len(self._fields) == 1 or bool(column and column.source in self.flow.error_row_columns)


def _cut(text: str, width: int | None, codec: str | None) -> str:
    return text.encode(codec, "replace")[:width].decode(codec, "ignore") if codec else text[:width]
