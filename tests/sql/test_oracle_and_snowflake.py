"""Neither server can run in a test, so these check what is sent to connections that only record it."""

import datetime as dt
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest

from airflow_ssis_provider.model.nodes import Isolation, Status, Transaction
from airflow_ssis_provider.runtime.connector import HookConnector
from airflow_ssis_provider.sql.tables import find_table
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.engine.databases.test_pool import INSERT, each, open_session, sql
from tests.sql.test_script import sent
from tests.steps.sql.test_execute import attempt, execute
from tests.support import package, run_package, step

TYPES = ["NUMBER", "CLOB", "NCLOB", "BLOB", "LONG", "LONG_RAW", "TIMESTAMP", "TIMESTAMP_TZ", "TIMESTAMP_LTZ"]
ORACLEDB = SimpleNamespace(**{f"DB_TYPE_{name}": name for name in TYPES})
NOON = dt.datetime(2024, 1, 2, 12)


class Cursor:
    arraysize = 100

    def __init__(self, server):
        self.server, self.sizes = server, ()

    def execute(self, text, values=()):
        self.description, self.rows, self.rowcount = self.server.answer(text, values)
        if "TRANSACTION_ID" not in text and "CURRENT_TRANSACTION" not in text:
            self.server.sent.append(text)
            self.server.bound = (values, self.sizes)

    executemany = execute

    def setinputsizes(self, *sizes):
        self.sizes = sizes

    def var(self, kind, outconverter=None, arraysize=1):
        return SimpleNamespace(kind=kind, convert=outconverter, getvalue=lambda: self.server.transaction)

    def fetchmany(self, count=None):
        return self.rows

    fetchall = fetchmany

    def close(self):
        pass


class Server:
    """A procedure named ``commits`` ends the transaction."""

    def __init__(self):
        self.sent, self.transaction, self.column = [], "1", None

    def cursor(self):
        return Cursor(self)

    def close(self):
        pass


class Oracle(Server):
    __module__ = "oracledb.connection"

    def answer(self, text, values):
        self.transaction += "1" * ("commits" in text)
        return ([self.column], [(NOON,)], 1) if text.startswith("select") else (None, [], 3)

    def commit(self):
        self.sent.append("commit()")

    def rollback(self):
        self.sent.append("rollback()")


class Snowflake(Server):
    __module__ = "snowflake.connector.connection"
    is_pyformat = True

    def autocommit(self, value):
        assert value

    def answer(self, text, values):
        if text == "BEGIN TRANSACTION":
            self.transaction = "2"
        elif text in ("COMMIT", "ROLLBACK") or "commits" in text or self.transaction == "1":
            self.transaction = None
        if text.upper().startswith("SELECT"):
            return [self.column or ("c", 0)], [(self.transaction if "CURRENT" in text else 7,)], 1
        return (
            ([("number of rows", 0)], [(3,)], 3)
            if text[:6] in ("insert", "delete")
            else ([("status", 2)], [("ok",)], 1)
        )


@pytest.fixture
def server(request, database, monkeypatch):
    made = request.param()
    monkeypatch.setitem(sys.modules, "oracledb", ORACLEDB)
    monkeypatch.setattr(HookConnector, "connect", lambda _: made)
    return made


def on(*kinds):
    return pytest.mark.parametrize("server", kinds, indirect=True)


@pytest.mark.parametrize(
    ("dialect", "statements", "between"),
    [
        ("Oracle", ["select q'[it's; ?]', nq'!a'?;!', 'C:\\' from t@a", "delete from t#1"], ";\n"),
        ("Oracle", ["begin x := 1; execute immediate 'delete from t'; end;", "<<a>> begin null; end;"], "\n/\n"),
        ("Oracle", ["create or replace package p as procedure a; end;", "declare n int; begin null; end;"], "\n /\n"),
        ("Oracle", ["update t set a = b\n/\nc where d = :d", "select 1 from dual", "drop table t"], "\n/\n"),
        ("Snowflake", ["EXECUTE IMMEDIATE 'select 1'", "execute task nightly", "execute immediate $$ a; ? $$"], ";"),
        ("Snowflake", [r"select 'it\'s; ?', v:a::int // ?; it's", "select $1, $x"], "\n;"),
        ("Snowflake", ["put file:///in/*.csv @a", "copy into t from @a/x", "list @a", "select * from @a"], ";"),
        (
            "Snowflake",
            [
                "begin",
                "declare n int; begin if (n > 0) then n := case when 1 then 2 end; end if; begin null; end; end",
                "create task k as begin for r in c do delete from t; end for; case when 1 then null; end case; end",
                "select begin, v:begin from t",
                "commit",
            ],
            ";",
        ),
    ],
)
def test_statements_go_as_they_are_written(dialect, statements, between):
    assert sent(between.join([*statements, ""]), dialect) == statements


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("Oracle", "select @a from t@a, u@a.b", "select :1 from t@a, u@a.b"),
        ("Oracle", "exec p @a", "CALL p(:1)"),
        ("Snowflake", "{call p(?)}", "CALL p(:1)"),
        ("Snowflake", "copy into @a from (select @a from @a)", "copy into @a from (select :1 from @a)"),
        (
            "Snowflake",
            "select extract(day from @a) is distinct from @a",
            "select extract(day from :1) is distinct from :2",
        ),
    ],
)
def test_markers(dialect, text, expected):
    assert sent(text, dialect, "a") == [expected]


@on(Oracle, Snowflake)
def test_a_bare_name_means_its_upper_case(server):
    session = open_session()
    assert [find_table(session, name).sql for name in ('sales."Order"', "dbo.t$1")] == ['"SALES"."Order"', '"T$1"']


@on(Oracle, Snowflake)
@pytest.mark.parametrize(
    "text",
    [
        "create table u (a int)",
        "commit",
        "begin delete from u; commit; end;",
        "begin execute immediate 'drop table u'; end;",
        "call commits()",
    ],
)
def test_nothing_commits_a_transaction_unnoticed(server, text):
    run = run_package(each([1], INSERT, sql("b", text, ["insert"]), transaction=Transaction.WHOLE))
    assert "the transaction on 'target'" in run.outcome.cause.message
    assert (text in server.sent, server.sent[-1][:8].lower()) == ("call" in text, "rollback")


@on(Oracle, Snowflake)
def test_a_block_joins_a_transaction(server):
    block = "begin delete from u; end;"
    assert run_package(each([1], sql("b", block), transaction=Transaction.WHOLE)).outcome.status is Status.SUCCESS
    assert server.sent == (
        [block, "commit()"] if type(server) is Oracle else ["BEGIN TRANSACTION", block[:-1], "COMMIT"]
    )
    assert "no row count" in attempt(block, {"n": 0}, row_count="n").outcome.cause.message
    assert attempt("delete from t").outputs == {"sql": 3}


@on(Oracle)
def test_oracle_binds_fractions_and_instants(server):
    fraction, instant = NOON.replace(microsecond=5), NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=2)))
    execute("insert into t values (?, ?, ?)", {"a": NOON, "b": fraction, "c": instant}, parameters=list("abc"))
    values, sizes = server.bound
    assert (sizes, values, values[2].hour) == ((None, "TIMESTAMP", "TIMESTAMP_TZ"), [NOON, fraction, instant], 10)
    open_session().execute_many("insert into t values (?)", [(None,), (NOON,), (fraction,)])
    assert server.bound[1] == ("TIMESTAMP",)


@on(Oracle)
def test_oracle_reads_exactly_or_not_at_all(server):
    def variable(kind, scale=None):
        return server.outputtypehandler(server.cursor(), SimpleNamespace(type_code=kind, scale=scale))

    open_session()
    money, bare = variable("NUMBER", 2), variable("NUMBER", -127)
    assert (money.kind, money.convert, bare.kind, variable("CLOB").kind) == (Decimal, None, Decimal, "LONG")
    assert [repr(bare.convert(Decimal(text))) for text in ("9" * 38, "0.1")] == ["9" * 38, "Decimal('0.1')"]
    for kind, scale, remedy in [("TIMESTAMP_TZ", 6, "SYS_EXTRACT_UTC"), ("TIMESTAMP", 9, "CAST"), ("TIMESTAMP", 6, "")]:
        server.column = ("AT", kind, None, None, 0, scale, True)
        cause = attempt("select at from t", result_set="single_row").outcome.cause
        assert remedy in cause.message if remedy else cause is None


@on(Snowflake)
@pytest.mark.parametrize(("code", "scale", "refused"), [(8, 9, True), (12, 9, True), (8, 6, False), (0, 9, False)])
def test_snowflake_reads_a_time_whole_or_not_at_all(server, code, scale, refused):
    server.column = ("AT", code, None, None, 0, scale, True)
    cause = attempt("select at from t", result_set="single_row").outcome.cause
    assert "nanoseconds of column AT" in cause.message if refused else cause is None


@on(Snowflake)
def test_snowflakes_reports_are_neither_results_nor_counts(server):
    assert (
        execute(
            "use schema s; insert into t values (1); select 7", {"n": 0}, result_set="single_row", results={0: "n"}
        )["n"]
        == 7
    )
    assert attempt("copy into t from @files").outputs == {"sql/uncounted": True}


@on(Snowflake)
def test_a_pasted_value_begins_no_comment(server):
    execute("delete from t where a = 1-? and b like '-%s'", {"n": -1}, parameters=["n"])
    assert server.sent[-1] % tuple(server.bound[0]) == "delete from t where a = 1- -1 and b like '-%s'"
    assert "PARSE_JSON" in attempt("select ?", {"n": [1]}, parameters=["n"]).outcome.cause.message


@on(Oracle, Snowflake)
def test_a_strict_level_is_set_or_refused(server):
    write = step("write", ExecuteSQL(conn_id="target", sql="delete from t"))
    cause = run_package(package(write, transaction=Transaction.WHOLE, isolation=Isolation.SERIALIZABLE)).outcome.cause
    if isinstance(server, Oracle):
        assert cause is None
        assert server.sent[-3:] == ["SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "delete from t", "commit()"]
    else:
        assert "ReadCommitted" in cause.message
        assert "delete from t" not in server.sent
