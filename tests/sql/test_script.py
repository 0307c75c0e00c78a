import datetime as dt
import random
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Transaction
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.sql import dialects
from airflow_ssis_provider.sql.dialects.sql_server import Pymssql
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.script import compile_script
from airflow_ssis_provider.sql.statement import Style, Trait, parse
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.engine.databases.test_pool import open_session
from tests.support import package, run_package, step, variables

DIALECTS = {dialect.name: dialect for dialect in map(dialects.load, (*dialects.DIALECTS, dialects.GENERIC))}


def sent(sql, dialect, *names):
    script = compile_script(sql, Signature(names), DIALECTS[dialect], Style.NUMERIC, False)
    return [send.statement.text for unit in script for send in unit]


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("SQL Server", r"select 'C:\', [why?], ? /* /* ? */ ? */", [r"select 'C:\', [why?], :1 /* /* ? */ ? */"]),
        ("SQL Server", "declare @n int = @a, @m int; select @@a, @n", ["declare @n int = :1, @m int; select @@a, @n"]),
        ("SQL Server", "exec p @a = @a, @b = 1.5", ["EXEC p @a = :1, @b = 1.5"]),
        ("SQL Server", "exec p @a\nselect 1", ["exec p :1\nselect 1"]),
        ("SQL Server", "select '\nGO\n', ?\r\n go 2 -- again\r\n", ["select '\nGO\n', :1"] * 2),
        ("MySQL", "select 'a\\'?', ? # ?\n; select 5--1", ["select 'a\\'?', :1 # ?", "select 5--1"]),
        ("SQLite", "-- note\rselect ?", ["-- note\nselect :1"]),
        ("PostgreSQL", r"select E'\'?', a[?], $x$;?$x$", [r"select E'\'?', a[:1], $x$;?$x$"]),
    ],
)
def test_markers(dialect, sql, expected):
    assert sent(sql, dialect, "a") == expected


@pytest.mark.parametrize(
    ("dialect", "routine"),
    [
        ("SQLite", "create trigger g after insert on t begin select case when 1 then 2 end; select 2; end"),
        ("MySQL", "create procedure p() begin if 1 then select 1; end if; case when 1 then do 1; end case; end"),
        ("PostgreSQL", "create function f() returns int begin atomic select 1; end"),
    ],
)
def test_a_routine_stays_whole(dialect, routine):
    assert sent(f"{routine}; select 1;", dialect) == [routine, "select 1"]


def test_delimiter():
    sql = "DELIMITER $$\ncreate procedure p() begin do 1; end$$\nDELIMITER ;\ndo 2;"
    assert sent(sql, "MySQL") == ["create procedure p() begin do 1; end", "do 2"]


@pytest.mark.parametrize(
    ("sql", "stateful"),
    [
        ("select * into #t from u", True),
        ("SET DATEFORMAT dmy", True),
        ("use other", True),
        ("set nocount on; update t set a = 1; set @n = 2", False),
    ],
)
def test_session_state_in_sql_server(sql, stateful):
    assert (Trait.STATEFUL in parse(sql, DIALECTS["SQL Server"], Style.QMARK).traits) is stateful


@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_text_is_kept_whole_or_refused(dialect):
    parts = [*"'\"`[]?@;(){},=\\%#.\n ", "--", "/*", "*/", "$$", "GO", "exec ", "call ", "end", "a", " output"]
    chance = random.Random(1)
    for _ in range(1500):
        text = "".join(chance.choices(parts, k=chance.randrange(12)))
        try:
            assert "".join(token.text for token in DIALECTS[dialect].tokenize(text)) == text
            sent(text, dialect, *"a" * chance.randrange(2))
        except StepError:
            pass


@pytest.mark.parametrize(
    ("sql", "results", "count"),
    [
        ("delete from t; select 1", [0, [(1,)]], 0),
        ("delete from t output deleted.id; update u set a = 1", [[(1,), (2,)], 1], 3),
        ("set nocount on; delete from t; select 1", [[(1,)]], None),
        ("select * from t inner merge join u on t.a = u.a", [[(1,), (2,)]], 2),
    ],
)
def test_sql_server_counts_returned_rows_only_if_they_were_changed(monkeypatch, sql, results, count):
    """Each result is a count or some rows."""
    pending, cursor = list(results), MagicMock()

    def advance(*_):
        if pending:
            result = pending.pop(0)
            counted = isinstance(result, int)
            cursor.rowcount, cursor.description = (result, None) if counted else (-1, [("c",)])
            cursor.fetchmany.return_value = result
            return True
        return False

    cursor.execute = cursor.nextset = advance
    connection = type("Connection", (SimpleNamespace,), {"__module__": "pyodbc"})(cursor=lambda: cursor)
    monkeypatch.setattr(AirflowHost, "database", lambda *_: MagicMock(dialect="mssql", connect=lambda: connection))
    session = open_session()
    assert session.execute(sql) == count


def test_what_sql_server_is_sent(monkeypatch):
    """No server is at hand, so this records what pymssql's own quoting makes of each statement."""
    substitute = pytest.importorskip("pymssql._mssql").substitute_params
    recorded = []

    def cursor(as_dict):
        def execute(text, values=None):
            recorded.append(substitute(text, values).decode() if values else text)
            row = (9, 0) if "ssis_" in text else (1,)
            made.description = [("c",)] * len(row) if "SELECT" in text else None
            made.fetchmany = made.fetchall = lambda *_: [row]

        made = MagicMock(execute=execute, nextset=lambda: None, rowcount=-1)
        return made

    connection = type("Connection", (SimpleNamespace,), {"__module__": "pymssql._pymssql"})
    connector = MagicMock(connect=lambda: connection(cursor=cursor, autocommit=MagicMock(), close=MagicMock()))
    monkeypatch.setattr(AirflowHost, "database", lambda *_: connector)
    settings = {"parameters": ["at", "data"], "outputs": {3: "n"}, "return_value": "code"}
    action = ExecuteSQL(conn_id="any", sql="{? = call dbo.p(?, ?, '%s', ?)}", **settings)
    declared = {"at": dt.datetime(2024, 1, 2, microsecond=1), "data": b"ab", "n": 0, "code": 0}
    run = run_package(package(step("a", action), variables=declared, transaction=Transaction.WHOLE))
    assert (variables(run)["code"], variables(run)["n"]) == (9, 0), run.outcome.cause
    assert [text for text in recorded if text != "SELECT @@TRANCOUNT"] == [
        Pymssql.opening,
        "DECLARE @ssis_time_1 datetime2 = N'2024-01-02T00:00:00.000001'; DECLARE @ssis_3 bigint = NULL; "
        "DECLARE @ssis_2 bigint = NULL; EXEC @ssis_3 = dbo.p @ssis_time_1, 0x6162, '%s', @ssis_2 OUTPUT\n"
        ";SELECT @ssis_3 AS ssis_3, @ssis_2 AS ssis_2",
        "COMMIT TRANSACTION",
    ]
