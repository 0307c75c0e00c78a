"""Runs SQL, and puts what it returns in variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext, Writer
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.ledger import MarkerError
from airflow_ssis_provider.engine.notes import UNCOUNTED
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.steps.loops.foreach import check_direction, column_position
from airflow_ssis_provider.steps.paths import PathMap
from airflow_ssis_provider.steps.sql.command import SqlCommand, no_count
from airflow_ssis_provider.steps.sql.runner import SqlResult

_ROWS_KEPT = {"none": 0, "single_row": 1, "full": None, "xml": None}


@dataclass(frozen=True, kw_only=True)
class ExecuteSQL:
    """
    Runs SQL from ``sql``, ``sql_file`` or ``sql_variable``. See ``ExecuteSQLOperator`` for the settings.

    :param parameters: variable names or ``Expr``s: a list for ``?``, or by name for ``@name``
    :param outputs: the variable for an output marker, by its position among all ``?`` from 0, or by its name
    :param return_value: the variable for the marker in ``EXEC ? = name``, or for a ``stored_procedure``'s result
    :param stored_procedure: the SQL is only the name of a procedure
    :param known_as: for ``translate``, the name that the connection's own database has in the SQL
    :param search_path: the folders in which a relative ``sql_file`` is looked for
    :param render_file: ``sql_file`` is a Jinja template
    """

    conn_id: str | Database
    database: str | None = None
    sql: str | None = None
    sql_file: str | None = None
    sql_variable: str | None = None
    parameters: Sequence[Any] | Mapping[Any, Any] = field(default=(), metadata={"each": True})
    result_set: str = "none"
    results: Mapping[int | str, str] | tuple[tuple[int | str, str], ...] = field(default_factory=dict)
    row_count: str | None = None
    outputs: Mapping[int | str, str] = field(default_factory=dict)
    return_value: str | None = None
    stored_procedure: bool = False
    translate: bool = False
    known_as: str | None = None
    encoding: str | None = None
    search_path: tuple[str, ...] = field(default=(), repr=False, compare=False)
    render_file: bool = False
    paths: PathMap | None = None

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        command = SqlCommand(self, ctx)
        binder = _Binder(self, ctx, len(command.signature.inputs))
        keep = _ROWS_KEPT[self.result_set]
        count = ctx.writer(self.row_count) if self.row_count else None
        ctx.reach = Reach.GUARDED
        ctx.dry_run = command.next_write if command.is_steady and keep == 0 and not count else None

        def execute(run: Run) -> Any:
            try:
                if keep == 0 and (changed := command.repeat_write(run, count)) is not None:
                    return changed
            except MarkerError:
                pass  # it has been rolled back, and the general path can do without a marker
            if keep == 1 and binder.columns and (found := command.repeat_read(run)):
                return binder.bind_row(run, *found)
            return command.start(run, keep).execute(lambda result: binder.bind(run, result))

        return execute


class _Binder:
    """Puts a result in variables, and makes the step's output of it."""

    def __init__(self, given: ExecuteSQL, ctx: CompileContext, first_output: int) -> None:
        self._ctx = ctx
        self.columns: tuple[str, ...] = ()  # those of the last single row
        self._places: list[tuple[int, Writer]] = []
        self._names: list[str] = []
        kind = self._kind = given.result_set
        if not isinstance(kind, str) or kind not in _ROWS_KEPT:
            raise ctx.refuse(f"result_set must be one of {', '.join(map(repr, _ROWS_KEPT))}, not {kind!r}")
        if not isinstance(given.results, Mapping | tuple):
            raise ctx.refuse(f"results must map columns to variables, as {{0: 'total'}}, not {given.results!r}")
        pairs = list(given.results.items() if isinstance(given.results, Mapping) else given.results)
        check_direction(ctx, "results", pairs)
        if pairs and kind == "none":
            raise ctx.refuse("results needs a result_set of 'single_row', 'full' or 'xml'")
        for column, name in pairs if kind != "single_row" else ():
            allowed = ("Object",) if kind == "full" else ("Object", "String")
            if column not in (0, "0") or ctx.variable(name).type.name not in allowed:
                raise ctx.refuse(f"a {kind} result goes to one {' or '.join(allowed)} variable, as results={{0: name}}")
        if any(isinstance(column, int) and column < 0 for column, _ in pairs):
            raise ctx.refuse("the columns in results are numbered from 0")
        self._results = [(column, ctx.writer(name)) for column, name in pairs]
        receivers = [*given.outputs.values(), *filter(None, [given.return_value])]
        self._outputs = [(slot, ctx.writer(name)) for slot, name in enumerate(receivers, first_output)]
        self._count = ctx.writer(given.row_count) if given.row_count else None

    def bind(self, run: Run, result: SqlResult) -> Any:
        values = run.values
        output: Any = result.count
        if output is None and self._kind == "none":
            UNCOUNTED.set(run, self._ctx, True)
        if self._count:
            if output is None:
                raise no_count()
            self._count(values, output)
        for slot, write in self._outputs:
            write(values, result.outputs[slot])
        if self._kind == "none":
            return output
        rows = result.result_set()
        if self._kind == "single_row":
            if rows and rows.columns != self.columns:
                self._locate(rows.columns)
            return self.bind_row(run, rows[0] if rows else None)
        whole = rows if self._kind == "full" else "".join(_text(row[0]) for row in rows)
        for _, write in self._results:
            write(values, whole)
        return output

    def bind_row(self, run: Run, row: Sequence[Any] | None, count: int | None = None) -> dict[str, Any] | None:
        if row is None:
            raise StepError("result_set='single_row', but the SQL returned no rows")
        if self._count and count is not None:
            self._count(run.values, count)
        for place, write in self._places:
            write(run.values, row[place])
        named = dict(zip(self._names, row, strict=True))
        return None if run.values.secrets.found_in(named) else named

    def _locate(self, columns: tuple[str, ...]) -> None:
        places = []
        for column, write in self._results:
            numbered = isinstance(column, str) and column.isdecimal() and column not in columns
            places.append((column_position(int(column) if numbered else column, columns, "results"), write))
        self._names = [
            name if name and name not in columns[:place] else str(place) for place, name in enumerate(columns)
        ]
        self.columns, self._places = columns, places


def _text(value: Any) -> str:
    """SQL Server sends a long document as many rows."""
    return value.decode() if isinstance(value, bytes) else "" if value is None else str(value)
