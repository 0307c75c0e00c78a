"""The part that steps and enumerators share: where the SQL comes from, and its parameters."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine.context import CompileContext, Writer
from airflow_ssis_provider.engine.databases import Database, survives_failure
from airflow_ssis_provider.engine.effects import Effect, effects_of
from airflow_ssis_provider.engine.pipelining import Write, send_write
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.staging import note_sql
from airflow_ssis_provider.exceptions import NullTemplateError, StepError, WrongSqlError
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.model.settings import Expr, Template
from airflow_ssis_provider.sql.functions import calls_writer, escapes_rollback
from airflow_ssis_provider.sql.markers import Signature, key
from airflow_ssis_provider.sql.script import SqlScript, TranslateFor, check_script, compile_script
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import Statement, Trait
from airflow_ssis_provider.steps.loops.foreach import check_direction
from airflow_ssis_provider.steps.options import is_computed, unicode_encoding
from airflow_ssis_provider.steps.paths import resolve
from airflow_ssis_provider.steps.sql.runner import Execution

if TYPE_CHECKING:
    from airflow_ssis_provider.steps.sql.execute import ExecuteSQL

MAX_FILE_BYTES = 64 << 20
_SELECTS_CALL = re.compile(r"\s*select\s+(?:\*\s*from\s+)?[\w.\"`]+\s*\(", re.IGNORECASE)  # run for what it does


class SqlCommand:
    """The SQL of a step, checked as far as it can be before it runs."""

    def __init__(self, given: ExecuteSQL, ctx: CompileContext) -> None:
        if sum(source is not None for source in (given.sql, given.sql_file, given.sql_variable)) != 1:
            raise ctx.refuse("give exactly one of sql=, sql_file= and sql_variable=")
        self._ctx = ctx
        self._must_join = isinstance(ctx.node, Loop) and ctx.transaction not in (None, ctx)
        database = Database.of(given.conn_id, given.database)
        self._session = database.prepare(ctx)
        self._text = _source(given, ctx)
        self._procedure = ctx.setting(given.stored_procedure, "stored_procedure", bool)
        self._translate = ctx.setting(given.translate, "translate", bool)
        self._known_as = given.known_as
        self._translated: TranslateFor | None = None
        names, parameters, ordered = _inputs(given.parameters, ctx)
        self._inputs = [_reader(parameter, ctx) for parameter in parameters]
        types = tuple(ctx.variable(each).type.name if isinstance(each, str) else None for each in parameters)
        if not isinstance(given.outputs, Mapping):
            raise ctx.refuse("outputs must map a marker's position or name to a variable, as {1: 'total'}")
        check_direction(ctx, "outputs", list(given.outputs.items()))
        outputs = tuple(
            (place if isinstance(place, int) else key(place), ctx.variable(name).type.name)
            for place, name in given.outputs.items()
        )
        returns = ctx.variable(given.return_value).type.name if given.return_value else None
        written = isinstance(given.sql, str) and not _names_file(given)
        self._fixed = written and isinstance(given.translate, bool)
        self._last: tuple[Session, Statement] | None = None
        self._last_query: tuple[Session, Statement] | None = None
        self._needs_count = bool(given.row_count)
        self._same_text = given.sql_variable is None and not any(map(is_computed, (given.sql, given.sql_file)))
        self._same_text &= not (given.render_file or _names_file(given))
        ctx.sends_sql(fixed=self._same_text)
        note_sql(ctx, f"call {given.sql}" if given.stored_procedure is True else given.sql)
        gives_no_rows = given.result_set == "none" and not isinstance(ctx.node, Loop)
        if given.sql is not None and not _names_file(given) and given.stored_procedure is False:
            effects = effects_of(given.sql.value if isinstance(given.sql, Template) else given.sql)
            hidden = gives_no_rows and (is_computed(given.sql) or _SELECTS_CALL.match(str(given.sql)))
            ctx.may(effects | Effect.STORES | Effect.REMOVES if hidden and not effects & Effect.CHANGES else effects)
        elif gives_no_rows:
            ctx.may(Effect.STORES | Effect.REMOVES)  # its text is not known
        ctx.may(Effect.WRITES if gives_no_rows else Effect.NONE)
        self._only_comments = ctx.ssis_rules and gives_no_rows  # it is how people turn a task off in SSIS
        self.is_steady = self._fixed and not database.changes
        self.signature = Signature(names, ordered, outputs, returns, types)
        if written and isinstance(given.sql, str) and isinstance(given.stored_procedure, bool):
            try:
                check_script(given.sql, self.signature, given.stored_procedure, self._only_comments)
            except StepError as error:
                raise ctx.refuse(str(error)) from None

    def next_write(self, run: Run) -> Write | None:
        """Give the last iteration's statement with its new values, if it was a fixed, plain write."""
        if self._last and self._is_current(run, session := self._last[0]):
            statement, inputs = self._last[1], self._inputs
            return Write(session, statement, [inputs[slot](run) for slot in statement.slots])
        return None

    def _is_current(self, run: Run, session: Session) -> bool:
        translated = self._translated
        return self._session(run) is session and not (translated and translated.definitions != session.definitions)

    def repeat_write(self, run: Run, use: Writer | None) -> int | None:
        """Send that write in the quickest way, and give ``use`` its row count. Return None if there is no such way."""
        if run.error_ahead and run.error_ahead[0] is self._ctx:
            error, run.error_ahead = run.error_ahead[1], None
            raise error
        if (write := self.next_write(run)) is None:
            return None
        session, ledger, ctx = write.session, run.ledger, self._ctx

        def send() -> int | None:
            if (count := session.write(write.statement, write.values)) is not None and use:
                use(run.values, count)
            return count

        if session.depth or not (ledger and ctx.marks):
            return send()
        if run.atomic or not ledger.row(session) or session.left_open:
            return None
        if session.driver.pipelines:
            return send_write(run, ledger, ctx, write, use)
        return ledger.atomically(session, ctx, send)

    def repeat_read(self, run: Run) -> tuple[Any, int] | None:
        """Give the first row of the last iteration's query, and its count, if there is a quick way to."""
        if self._last_query and self._is_current(run, session := self._last_query[0]):
            if session.depth or run.owed or run.databases.is_retaining:
                return None
            query, inputs = self._last_query[1], self._inputs
            return session.first_row(query, [inputs[slot](run) for slot in query.slots])
        return None

    def start(self, run: Run, keep: int | None) -> Execution:
        text = self._text(run)
        if not isinstance(text, str):
            raise StepError(f"the SQL must be text, not {type(text).__name__}", permanent=True)
        values = [read(run) for read in self._inputs]
        session, procedure = self._session(run), self._procedure(run)
        by_name = procedure and not self.signature.ordered
        order = session.dialect.parameter_order(session, text) if by_name else ()
        target = TranslateFor(session, self._known_as, session.definitions) if self._translate(run) else None
        self._translated = target
        signature = self.signature.typed_by(values) if target else self.signature
        how = session.dialect, session.style, procedure, target, order, self._only_comments
        try:
            script = compile_script(text, signature, *how)
            if signature.outputs and (declared := _output_types(session, script)):
                script = compile_script(text, replace(signature, declared=declared), *how)
        except StepError as error:
            error.detail = error.detail or run.values.secrets.mask(text)[:1000]
            error.fatal |= self._same_text and not isinstance(error, WrongSqlError)
            raise
        if Trait.CALLS in script.traits:
            self._ctx.sends_sql(fixed=False)  # a procedure may make its own SQL from the item
        if self._needs_count:
            _check_count(script.traits)
        if self._must_join and script.writes and not session.depth:
            raise StepError("its query writes to a database outside the transaction; use a step", permanent=True)
        fixed = self._fixed and not (target and {None, "Object"} & set(self.signature.types))
        if fixed and script.plain_write and session.driver.quick_writes:
            needs_savepoint = self._ctx.transaction and survives_failure(self._ctx)
            needs_care = needs_savepoint or (run.ledger and escapes_rollback(session, script.plain_write))
            self._last = None if needs_care else (session, script.plain_write)
        if fixed and session.driver.pipelines and (query := script.plain_query):
            self._last_query = None if session.depth or calls_writer(session, query) else (session, query)
        return Execution(run, self._ctx, session, script, values, keep)


def _output_types(session: Session, script: SqlScript) -> tuple[tuple[int, str], ...]:
    return tuple(each for statement in script.statements for each in session.dialect.output_types(session, statement))


def _check_count(traits: frozenset[Trait]) -> None:
    if Trait.CALLS in traits:
        raise no_count("a procedure, DO or TRUNCATE", "have it give the count in an output (outputs=) or a result")
    if Trait.HIDES in traits:
        raise no_count("a write within another statement", "end with SELECT count(*) over the rows that it returns")
    if Trait.FILLS in traits and Trait.CHANGES not in traits:
        raise no_count("CREATE TABLE AS", "follow it with SELECT count(*) from the new table")


def no_count(what: str = "this SQL, as for DDL", remedy: str = "select the count") -> StepError:
    return StepError(
        f"the database gives no row count for {what}; {remedy}, and read that with result_set='single_row'",
        permanent=True,
        fatal=True,
    )


def _inputs(parameters: Any, ctx: CompileContext) -> tuple[tuple[str, ...], list[Any], bool]:
    """Give the names that the parameters answer to, the parameters, and whether their order counts."""
    if isinstance(parameters, Mapping) and set(parameters) == set(range(len(parameters))):
        parameters = [parameters[place] for place in range(len(parameters))]
    if isinstance(parameters, Mapping) and all(isinstance(name, str) for name in parameters):
        return tuple(map(key, parameters)), list(parameters.values()), False
    if parameters is None or isinstance(parameters, list | tuple):
        names = tuple(key(value) if isinstance(value, str) else "" for value in parameters or ())
        return names, list(parameters or ()), True
    raise ctx.refuse(f"parameters must be a list of variable names, or map @names to them, not {parameters!r}")


def _reader(parameter: Any, ctx: CompileContext) -> Callable[[Run], Any]:
    if isinstance(parameter, str):
        read = ctx.reader(parameter)
        return lambda run: read(run.values)
    current = ctx.setting(parameter, "a parameter")

    def render(run: Run) -> Any:
        try:
            return current(run)
        except NullTemplateError as error:
            if error.alone and isinstance(parameter.value, str):
                return None
            raise

    return render if isinstance(parameter, Template) else current


def _names_file(given: ExecuteSQL) -> bool:
    """As in Airflow, sql= may name a template. Imported SQL, which comes with ``paths``, never does."""
    name = given.sql.value if isinstance(given.sql, Template) else given.sql
    if given.paths is not None:
        return False
    return isinstance(name, str) and name.lower().endswith(".sql") and "\n" not in name and "--" not in name


def _source(given: ExecuteSQL, ctx: CompileContext) -> Callable[[Run], Any]:
    if given.sql_variable is not None:
        if not isinstance(given.sql_variable, str):
            raise ctx.refuse("sql_variable must be a variable's name; to compute the SQL, put an expression on sql")
        declared = ctx.variable(given.sql_variable).declaration
        note_sql(ctx, declared.expression or declared.value)
        return _reader(given.sql_variable, ctx)
    as_template = _names_file(given)
    if given.sql_file is None and not as_template:
        if not isinstance(given.sql, str | Expr | Template):
            raise ctx.refuse(f"sql must be text, with ; or GO between statements, not {type(given.sql).__name__}")
        return ctx.setting(given.sql, "sql", str)
    name = given.sql if as_template else given.sql_file
    location = ctx.setting(name, "sql_file", str)
    encoding = ctx.setting(given.encoding, "encoding", str)
    if isinstance(name, str | Path) and given.paths is None:
        with suppress(OSError, StepError, StopIteration):  # only the worker need have the file
            file = next(filter(Path.is_file, (Path(folder, name) for folder in given.search_path or ["."])))
            note_sql(ctx, text := _read(file, given.encoding if isinstance(given.encoding, str) else None))
            ctx.check_template(text if as_template else "", str(name))

    def read(run: Run) -> Any:
        where = os.fspath(location(run))
        mapped = where if given.paths is None else str(resolve(run, where, given.paths))
        text = _read(_find(run, mapped, given.search_path, fixed=not is_computed(name)), encoding(run))
        jinja = (as_template or given.render_file) and ("{{" in text or "{%" in text)
        return run.host.render(text, ctx, run) if jinja else text

    return read


def _find(run: Run, location: str, folders: tuple[str, ...], *, fixed: bool) -> Path:
    path = run.host.path(location)
    relative = "://" not in location and not path.is_absolute()
    places = [Path(folder, location) for folder in folders] if relative and folders else [path]
    for place in places:
        if place.is_file():
            return place
    raise StepError(f"there is no SQL file {' or '.join(map(str, places))}", fatal=fixed)


def _read(path: Path, encoding: str | None) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise StepError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB; load data with a Data Flow", permanent=True)
    data = path.read_bytes()
    encoding = encoding or unicode_encoding(data)
    try:
        text = data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise StepError(f"{path} cannot be read as {encoding} ({error}); set encoding=", permanent=True) from None
    if "\0" in text:
        raise StepError(f"{path} is not {encoding} text, as it holds NUL characters; set encoding=", permanent=True)
    return text.replace("\r\n", "\n")
