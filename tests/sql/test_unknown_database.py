"""A database that we do not know gets its SQL unchanged, and is promised only what its driver can do."""

import sqlite3
import warnings

import duckdb
import pytest

from airflow_ssis_provider.dataflow import DataFlow, flat_text
from airflow_ssis_provider.model.nodes import SequenceNode, Status, Transaction
from airflow_ssis_provider.runtime.connector import HookConnector
from tests.dataflow.helpers import failure, source, succeed
from tests.dataflow.test_databases import load, query
from tests.engine.databases.test_pool import INSERT, each, sql, stored, table
from tests.sql.test_script import sent
from tests.steps.sql.test_execute import attempt, execute
from tests.support import package, run_package, step


@pytest.mark.parametrize(
    "text",
    [
        "EXECUTE IMMEDIATE 'drop table t'",
        "exec p 1, 2",
        "execute task nightly",
        "{call p(1)}",
        "select a ? 'b', '5%' from t",
        r"select 'a\'; drop table t; --'",
        "select '''a'; 'b'''; select 2",
        "select q'[it's; it's]' from t",
        "select [a;b] from t",
        "select 1 # one; two\n",
        "select 1 // one; two\n",
        "select /* a /* b */ ; */ 1",
        "select $a$ ; $a$ from t",
        "begin update t set a = 1; end;",
        "if x then delete from t; delete from u; end if;",
        "declare n int; set n = 1; select n;",
        "again: loop delete from t; end loop again;",
        "create package p as procedure a; procedure b; end;",
        "replace procedure p() begin delete from t; end;",
        "create task k as begin delete from t; delete from u; end;",
    ],
)
def test_sql_goes_unchanged(text):
    assert sent(text, "generic") == [text.strip()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select ';', ?; begin; commit;\nGO\nselect a[1]", ["select ';', :1", "begin", "commit", "select a[1]"]),
        (r"select 'C:\', ?; select 2", [r"select 'C:\', :1", "select 2"]),
        (r"select 'it\'s ?', ?, 'it\'s';", [r"select 'it\'s ?', :1, 'it\'s'"]),
        ("select 'http://a#b', ?; begin x; end;", ["select 'http://a#b', :1", "begin x; end;"]),
    ],
)
def test_it_is_cut_where_there_is_no_doubt(text, expected):
    assert sent(text, "generic", "a") == expected


class Honest:
    """SQLite in disguise."""

    isolation = ""

    def __init__(self, path):
        self.inner = sqlite3.connect(path, isolation_level=self.isolation)
        self.cursor, self.commit, self.close = self.inner.cursor, self.inner.commit, self.inner.close


class Transactional(Honest):
    def rollback(self):
        self.inner.rollback()


class NoTemporaryTables(Transactional):
    def __init__(self, path):
        super().__init__(path)
        self.inner.set_authorizer(lambda action, *_: action == sqlite3.SQLITE_CREATE_TEMP_TABLE)


class NoRollback(Honest):  # as BigQuery's
    isolation = None


class Passes(NoTemporaryTables):
    isolation = None

    def rollback(self):
        """Not supported."""


class Warns(Passes):
    def rollback(self):
        warnings.warn("not supported", stacklevel=1)


class Raises(NoRollback):  # as Trino's, Athena's and Databricks's
    def rollback(self):
        raise RuntimeError("no transaction was started")


class AlwaysCommits(Transactional):
    isolation = None


class Separate:
    def __init__(self, path):
        self.inner = duckdb.connect()
        self.cursor, self.commit, self.close = self.inner.cursor, self.inner.commit, self.inner.close

    def rollback(self):
        self.inner.rollback()


@pytest.fixture
def through(database, monkeypatch):
    table(database)
    return lambda kind: monkeypatch.setattr(HookConnector, "connect", lambda _: kind(database.connect.args[0]))


@pytest.mark.parametrize("kind", [Transactional, NoTemporaryTables])
def test_a_driver_that_rolls_back_has_transactions(database, through, kind, tmp_path):
    through(kind)
    run_package(each([1, 2, 2], INSERT, transaction=Transaction.WHOLE))
    run_package(each([3], INSERT, transaction=Transaction.WHOLE))
    failure(source(tmp_path, "a\n4\n3\n"), load("t"))
    succeed(source(tmp_path, "a\n5\n"), load("t"))
    failure(query("delete from t returning a"), load("nowhere"))
    assert stored(database) == [3, 5]
    assert database.query("select name from sqlite_master where type = 'table'") == [("t",)]


@pytest.mark.parametrize("kind", [NoRollback, Passes, Warns, Raises, AlwaysCommits])
def test_any_other_is_refused_before_it_writes(database, through, kind, tmp_path):
    through(kind)
    assert "transaction=False" in run_package(each([1], INSERT, transaction=Transaction.WHOLE)).outcome.cause.message
    assert "transaction=False" in failure(source(tmp_path, "a\n2\n"), load("t"))
    assert stored(database) == []
    outcome = run_package(each([3, 3, 4], INSERT, max_error_count=0)).outcome
    assert (outcome.status, stored(database)) == (Status.SUCCESS, [3, 4])


def test_a_flow_can_do_without_but_is_then_not_tried_again(database, through, tmp_path, monkeypatch):
    def run(content):
        flow = DataFlow(components=[source(tmp_path, content), load("t")])
        return run_package(package(step("flow", flow, transaction=Transaction.NONE, retry_delays=(0,)))).outcome

    through(Raises)
    assert (run("a\n1\n").status, stored(database)) == (Status.SUCCESS, [1])
    monkeypatch.setattr(flat_text, "BLOCK_BYTES", 64)
    cause = run("a\n2\n1\n").cause
    assert (cause.permanent, "has kept its changes" in cause.message, stored(database)) == (True, True, [1, 2])


def test_cursors_that_are_connections_keep_nothing(through):
    through(Separate)
    assert (
        "connection of its own" in run_package(each([1], INSERT, transaction=Transaction.WHOLE)).outcome.cause.message
    )
    for text in ("create temp table x (a int)", "begin; select 1; commit"):
        assert "no session" in attempt(text).outcome.cause.message


def test_ddl_may_end_a_transaction_so_only_what_was_tried_is_allowed(database, through):
    def run(text):
        return run_package(each([1], INSERT, sql("b", text, ["insert"]), transaction=Transaction.WHOLE)).outcome.cause

    through(Transactional)
    for text in ("create table u (a int)", "commit", "select 1 # a;\n; commit"):
        assert ("transaction=False" in run(text).message, stored(database)) == (True, [])
    assert (run("create temp table u (a int)"), stored(database)) == (None, [1])


@pytest.mark.parametrize(("last", "kept"), [("commit", [1]), ("rollback", []), ("select 1", []), ("nonsense", [])])
def test_a_transaction_in_sql_is_left_to_it(database, through, last, kept):
    through(Transactional)
    steps = (sql("a", "begin"), sql("b", "insert into t values (1)", ["a"]), sql("c", last, ["b"]))
    cause = run_package(package(SequenceNode(name="s", children=steps, retain_connection=True))).outcome.cause
    assert (stored(database), cause is None) == (kept, last in ("commit", "rollback"))


@pytest.mark.parametrize(
    ("report", "rowcount", "count"),
    [(None, 5, 5), (None, 0, 0), (None, -1, None), (None, None, None), ((5,), 5, 5), ((1, 0), 1, 1), ((5,), 1, None)],
)
def test_a_count_is_used_only_if_it_is_one(database, monkeypatch, report, rowcount, count):
    class Connection:
        def cursor(self):
            return self

        def execute(self, text):
            row, self.rowcount = ((7,), 1) if text == "select 7" else (report, rowcount)
            self.rows, self.description = [row], row and [("c",)] * len(row)

        def fetchmany(self, count):
            return self.rows

        def close(self):
            pass

    monkeypatch.setattr(HookConnector, "connect", lambda _: Connection())
    run = attempt("delete from t", {"n": -1}, row_count="n")
    assert "no row count" in run.outcome.cause.message if count is None else run.outputs == {"sql": count}
    assert execute("delete from t; select 7", {"n": 0}, result_set="single_row", results={0: "n"})["n"] == 7
