import random

import pytest

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql import dialects
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.script import compile_script
from airflow_ssis_provider.sql.statement import Style, Trait, parse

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


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("insert t values (?) exec p; q2: exec q", None),
        ("set nocount on; exec p ?", None),
        ("exec p ?; if 1 = 1 exec q", None),
        ("insert t values (?); exec p; select @@identity", None),
        ("insert t values (?); delete t", None),
        (";insert t exec o ?\np -- one\n", None),
        ("p ?; delete t -- two\nexec q;", ["EXEC p :1", "delete t -- two", "EXEC q"]),
        ("insert t values (?) exec p", ["insert t values (:1)", "EXEC p"]),
    ],
)
def test_a_list_of_statements_with_a_call_goes_one_by_one(sql, expected):
    script = compile_script(sql, Signature(("a",)), DIALECTS["SQL Server"], Style.NUMERIC, False)
    found = [statement.plain.replace("?", ":1") for statement in script.statements]
    assert found == expected if expected else len(found) == 1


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
