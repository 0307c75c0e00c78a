import datetime as dt
import uuid
from decimal import Decimal

import pendulum
import pytest

from airflow_ssis_provider import DefinitionError, Expr, PackageVariable
from airflow_ssis_provider.model import recordset
from airflow_ssis_provider.model.nodes import Status
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.support import package, run_package, step, variables

SERVERS = pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)


@pytest.fixture(params=["sqlite", "postgres", "psycopg2", "mariadb", "connector"])
def each_driver(request, make_database, monkeypatch):
    database = make_database({"psycopg2": "postgres", "connector": "mariadb"}.get(request.param, request.param))
    if request.param == "psycopg2":
        import psycopg2
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        monkeypatch.setattr(PostgresHook, "get_conn", lambda hook: psycopg2.connect(database.uri))
    if request.param == "connector":
        joiner = "&" if "?" in database.uri else "?"
        monkeypatch.setenv("AIRFLOW_CONN_TARGET", f"{database.uri}{joiner}client=mysql-connector-python")
    return database


def attempt(sql, declared=None, timeout=None, **settings):
    action = ExecuteSQL(conn_id="target", sql=sql, **settings)
    return run_package(package(step("sql", action, timeout=timeout), variables=declared or {}))


def execute(sql, declared=None, **settings):
    run = attempt(sql, declared, **settings)
    assert run.outcome.status is Status.SUCCESS, run.outcome.cause
    return variables(run)


def test_markers_are_bound_and_everything_else_stays_text(each_driver):
    each_driver.query("create table t (a varchar(50), b varchar(50))")
    sql = "insert into t values (?, '? @x 5% %s %% %(x)s %('); -- ?\n/* ? */ insert into t values ('%', ?)\nGO 2"
    found = execute(sql, {"a": "'; drop table t; --", "b": "%s?", "n": 0}, parameters=["a", "b"], row_count="n")
    assert found["n"] == 4
    assert each_driver.query("select * from t") == [("'; drop table t; --", "? @x 5% %s %% %(x)s %("), ("%", "%s?")] * 2


@pytest.mark.parametrize("parameters", [["b", "User::a"], {"@a": "a", "B": Expr("@a + 1")}])
def test_named_markers(each_database, parameters):
    settings = {"result_set": "single_row", "results": {0: "a", "SECOND": "b"}, "parameters": parameters}
    found = execute("select @a * @a, @b + @A as second", {"a": 300, "b": 301}, **settings)
    assert found == {"a": 90000, "b": 601}


def test_values_keep_their_types(each_driver):
    types = {"postgres": ("timestamp", "uuid", "bytea"), "mariadb": ("datetime(6)", "char(36)", "blob")}
    moment, key, data = types.get(each_driver.kind, ("timestamp", "text", "blob"))
    each_driver.query(f"create table t (d decimal(12, 4), m {moment}, u {key}, b {data})")
    given = {"d": Decimal("12.3456"), "m": pendulum.naive(2024, 2, 29, 1, 2, 3, 456789), "b": b"\0\xff'"}
    given["u"] = uuid.uuid4()
    execute("insert into t values (?, ?, ?, ?)", given, parameters=list("dmub"))
    empty = {"d": Decimal, "m": dt.datetime, "u": "", "b": object, "least": Decimal("24.5")}
    settings = {"result_set": "single_row", "results": dict(enumerate("dmub")), "parameters": ["least"]}
    found = execute("select * from t where d * 2 > ?", empty, **settings)
    assert found == given | {"u": str(given["u"]), "least": Decimal("24.5")}


@pytest.mark.parametrize("count", [0, 1, 200, 900])
def test_full_result(each_driver, count):
    sql = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 900) select i from n where i <= ?"
    sql += " or ? is null"
    run = attempt(sql, {"n": count, "rows": object}, parameters=["n", "n"], result_set="full", results={0: "rows"})
    assert run.outputs == {"sql": count}, run.outcome.cause
    assert variables(run)["rows"].columns == ("i",)
    assert variables(run)["rows"] == [(i + 1,) for i in range(count)]


def test_an_endless_result_is_refused_while_fetching(each_database, monkeypatch):
    monkeypatch.setattr(recordset, "MAX_ROWS", 9_000)
    numbers = f"with n(i) as ({' union all '.join(f'select {i}' for i in range(200))})"
    run = attempt(f"{numbers} select a.i from n a, n b, n c, n d", result_set="full")
    assert "at most 9,000 rows" in run.outcome.cause.message


def test_xml_rows_are_joined(database):
    assert (
        execute("select '<a>' union all select '</a>'", {"x": ""}, result_set="xml", results={0: "x"})["x"] == "<a></a>"
    )


def test_a_result_that_does_not_fit_undoes_the_write(each_database):
    each_database.query("create table t (a varchar(9))")
    run = attempt("insert into t values ('x') returning a", {"n": 0}, result_set="single_row", results={0: "n"})
    assert run.outcome.status is Status.FAILURE
    assert each_database.query("select * from t") == []


def test_a_single_row_must_exist(database):
    assert "no rows" in attempt("select 1 where 0", result_set="single_row").outcome.cause.message


def test_a_failure_shows_the_sql_but_no_secret(database, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_KEY", "hun\\ter'2\"")
    declared = {"n": 7, "key": PackageVariable("key", sensitive=True)}
    cause = attempt("insert into nowhere values (?, ?)", declared, parameters=["n", "key"]).outcome.cause
    assert cause.detail == "insert into nowhere values (?, ?)\nparameters: 7, '***'"
    assert attempt("select ?", declared, parameters=["key"], result_set="single_row").outputs == {}


def test_a_timeout_cancels_the_statement(each_driver):
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
    sql = {"postgres": "select pg_sleep(600)", "mariadb": "select sleep(600)"}.get(each_driver.kind, endless)
    assert "timeout" in attempt(sql, timeout=0.2).outcome.cause.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("setting", ["sql", "sql_file"])
def test_files(database, tmp_path, encoding, setting):
    (tmp_path / "a.sql").write_bytes("create table t (a)\r\ngo\r\ninsert into t values ('é\r\n')\r\n".encode(encoding))
    execute(**{"sql": None, setting: "a.sql"}, search_path=(str(tmp_path / "other"), str(tmp_path)))
    assert database.query("select * from t") == [("é\n",)]


def test_a_file_in_another_encoding_is_not_guessed(database, tmp_path):
    (tmp_path / "a.sql").write_bytes("select 'é'".encode("cp1252"))
    assert "set encoding=" in attempt(None, sql_file=str(tmp_path / "a.sql")).outcome.cause.message
    execute(None, sql_file=str(tmp_path / "a.sql"), encoding="cp1252")


def test_a_very_long_statement_from_a_variable(database):
    database.query("create table t (a)")
    sql = "insert into t values " + ", ".join(f"({i})" for i in range(6000)) + ", (?)"
    assert execute(None, {"q": sql, "n": 0}, sql_variable="q", parameters=["n"], row_count="n")["n"] == 6001


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_operators_are_not_markers(database):
    sql = (
        """select j ?| array['a'], j ?& array['b'], j ? 'a', j ?? ?, $$?$$, ?||'x' from (select '{"a":1}'::jsonb j) t"""
    )
    run = attempt(sql, {"k": "a"}, parameters=["k", "k"], result_set="single_row")
    assert list(run.outputs["sql"].values()) == [True, False, True, True, "?", "ax"]


@SERVERS
@pytest.mark.parametrize("sql", ["EXEC twice ?, ? OUTPUT", "{call twice(?, ?)}", "call twice(?, ?)", "twice"])
def test_output_parameters(database, sql):
    body = "begin set b = a * 2; end" if database.kind == "mariadb" else "language plpgsql as $$begin b = a * 2; end$$"
    execute(f"create procedure twice(a int, out b int) {body}; select 1")
    found = execute(sql, {"a": 4, "b": 0}, parameters=["a"], outputs={1: "b"}, stored_procedure=sql == "twice")
    assert found["b"] == 8
    named = {"parameters": {"b": Expr("0"), "@A": "a"}, "outputs": {"@b": "b"}, "stored_procedure": True}
    assert execute("twice", {"a": 3, "b": 0}, **named)["b"] == 6


@SERVERS
@pytest.mark.parametrize("sql", ["EXEC ? = next_to ?", "{? = call next_to(?)}", "next_to"])
def test_return_value(database, sql):
    database.query("create function next_to(a int) returns int return a + 1")
    found = execute(sql, {"a": 4, "b": 0}, parameters=["a"], return_value="b", stored_procedure=sql == "next_to")
    assert found["b"] == 5


def test_translation(each_database):
    sql = """SET NOCOUNT ON
        CREATE TABLE [dbo].[Item] ([Id] int, [Name] nvarchar(20));
        INSERT INTO dbo.Item VALUES (1, NULL), (2, N'b'), (3, 'c')
        GO
        SELECT TOP (?) ISNULL([Name], '') + '-' + (? + ?) FROM [dbo].[Item] WITH (NOLOCK) ORDER BY Id"""
    settings = {"parameters": ["n", "s", "s"], "result_set": "full", "results": {0: "rows"}, "translate": True}
    assert execute(sql, {"n": 2, "s": "x", "rows": object}, **settings)["rows"] == [("-xx",), ("b-xx",)]


@pytest.mark.parametrize("sql", ["IF 1 = 1 DELETE FROM t", "DECLARE @n int = 1", "WHILE 1 = 0 BEGIN SELECT 1 END"])
def test_what_cannot_be_translated_fails(database, sql):
    assert "cannot be translated" in attempt(sql, translate=True).outcome.cause.message


@pytest.mark.parametrize(
    ("sql", "settings", "message"),
    [
        ("select ?, ?", {"parameters": ["n"]}, "2 \\? markers to fill, but parameters has 1"),
        ("select ?", {}, "1 \\? markers"),
        ("select @m", {"parameters": {"n": "n"}}, "no marker for @n"),
        ("select 1", {"result_set": "rows"}, "result_set must be"),
        ("select 1", {"results": {0: "n"}}, "needs a result_set"),
        ("select 1", {"result_set": "full", "results": {0: "n"}}, "Object variable"),
        ("select 1", {"sql_variable": "n"}, "exactly one"),
        ("select ?", {"parameters": "n"}, "must be a list"),
        ("-- nothing", {}, "empty"),
        ("a; drop table t", {"stored_procedure": True}, "just a name"),
    ],
)
def test_mistakes_are_refused_before_running(sql, settings, message):
    with pytest.raises(DefinitionError, match=message):
        attempt(sql, {"n": 0}, **settings)
