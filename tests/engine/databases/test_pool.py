from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from airflow_ssis_provider import Database, DefinitionError, Expr
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Constraint, Loop, SequenceNode, Status, Transaction
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.sql.marker_row import MarkerRow, positions_table
from airflow_ssis_provider.steps.enumerators.ado import ADOEnumerator
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.engine.resuming import hide_driver
from tests.support import package, run_package, step


def on(*kinds):
    return pytest.mark.parametrize("database", kinds, indirect=True)


def sql(name, text, after=(), conn_id="target", **settings):
    action = ExecuteSQL(conn_id=conn_id, sql=text, parameters=["i"] * text.count("?"))
    return step(name, action, after, **settings)


def each(items, *children, **settings):
    enumerator = items if isinstance(items, ADOEnumerator) else ADOEnumerator(rows=items)
    control = ForeachControl(enumerator=enumerator, mappings={0: "i"})
    loop = Loop(name="each", control=control, children=children, variables={"i": object}, **settings)
    return package(loop, max_error_count=settings.get("max_error_count", 1))


def stored(database):
    return [value for (value,) in database.query("select a from t order by a")]


def table(database):
    database.query("create table t (a int primary key)")
    return database


INSERT = sql("insert", "insert into t values (?)")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"transaction": Transaction.WHOLE}, []),
        ({"transaction": Transaction.ITERATION}, [1, 2]),
        ({"transaction": Transaction.WHOLE, "max_error_count": 0}, [1, 2, 3]),
        ({"transaction": Transaction.ITERATION, "max_error_count": 0}, [1, 2, 3]),
    ],
)
def test_a_failure_in_a_transaction(each_database, settings, expected):
    table(each_database)
    run_package(each([1, 2, 2, 3], INSERT, **settings))
    assert stored(each_database) == expected


def test_a_forced_success_does_not_poison_the_transaction(each_database):
    table(each_database)
    bad = sql("bad", "insert into t values (? + 10); insert into t values (? + 10)", force_result=Status.SUCCESS)
    assert run_package(each([1, 2], bad, INSERT, transaction=Transaction.WHOLE)).outcome.status is Status.SUCCESS
    assert stored(each_database) == [1, 2]


@on("postgres", "mariadb")
def test_a_step_can_opt_out(database):
    table(database)
    note = sql("note", "insert into t values (? + 10)", transaction=Transaction.NONE)
    run_package(each([1, 2], INSERT, note, sql("bad", "nonsense", ["note"]), transaction=Transaction.WHOLE))
    assert stored(database) == [11]


@on("mariadb")
@pytest.mark.parametrize("text", ["truncate t", "commit", "create table u (a int)"])
def test_nothing_commits_a_transaction_early(database, text):
    table(database)
    run = run_package(each([1], INSERT, sql("end", text, ["insert"]), transaction=Transaction.WHOLE))
    assert "transaction=False" in run.outcome.cause.message
    assert stored(database) == []


def test_a_transaction_has_one_database(database, make_database):
    table(database)
    make_database(conn_id="other")
    with pytest.raises(DefinitionError, match="cannot span the databases 'other' and 'target'"):
        compile_node(each([1], INSERT, sql("b", "select 1", conn_id="other"), transaction=Transaction.WHOLE))
    moving = sql("a", "select 1", conn_id=Expr('@[System::Iteration] == 1 ? "target" : "other"'))
    assert "cannot join" in run_package(each([1, 2], moving, transaction=Transaction.WHOLE)).outcome.cause.message
    run_package(each(ADOEnumerator(conn_id="other", sql="select 7"), INSERT, transaction=Transaction.WHOLE))
    assert stored(database) == [7]


def test_a_database_follows_its_expression(each_database, make_database):
    other = table(make_database(each_database.kind, "other"))
    name = {"postgres": "select current_database()", "mariadb": "select database()", "mssql": "select db_name()"}
    name = other.query(name.get(other.kind, "select file from pragma_database_list"))[0][0]
    database = Database("target", connection_string=Expr('"Initial Catalog=" + @name + ";Password=x"'))
    run = run_package(package(sql("a", "insert into t values (1)", conn_id=database), variables={"name": name}))
    assert stored(other) == [1], run.outcome.cause


def test_credentials_stay_with_their_host(database):
    host = AirflowHost()
    assert Database("target", "db", "Far", servers=(("far", "other"),)).target(host) == ("other", "db")
    with pytest.raises(StepError, match="not the host"):
        Database("target", connection_string="Data Source=far").target(host)
    with pytest.raises(StepError, match="not the name"):
        host.database("target", "db;SERVER=far")


@pytest.mark.parametrize("middle", ["select 1", "alone"])
def test_a_script_that_failed_halfway_repeats_nothing(each_database, middle):
    table(each_database)
    alone = {"mariadb": "create table u (a int)", "mssql": "exec ('select 1')"}
    middle = middle.replace("alone", alone.get(each_database.kind, "vacuum"))
    model = each([1], sql("a", f"insert into t values (?); {middle};\nGO\ninsert into late values (1)"))
    failed = run_package(model)
    assert failed.outcome.status is Status.FAILURE
    each_database.query("create table late (a int)")
    assert run_package(model, failed.position()).outcome.status is Status.SUCCESS
    assert stored(each_database) == [1]


def test_a_temporary_table_needs_a_retained_connection(each_database):
    kind, name = ("", "#x") if each_database.kind == "mssql" else ("temporary", "x")
    steps = (sql("a", f"create {kind} table {name} (a int)"), sql("b", f"insert into t select a from {name}", ["a"]))
    retained = package(SequenceNode(name="s", children=steps, retain_connection=True))
    failed = run_package(retained)
    table(each_database)
    assert "step 's.a' left session state" in run_package(retained, failed.position()).outcome.cause.message
    assert run_package(retained).outcome.status is Status.SUCCESS
    assert run_package(package(*steps)).outcome.cause.step == "b"


@pytest.mark.parametrize(
    ("last", "retain", "error"),
    [("commit", True, None), ("select 1", True, "never committed"), ("commit", False, "did not end it")],
)
def test_transactions_in_sql(each_database, last, retain, error):
    table(each_database)
    begin = "begin tran" if each_database.kind == "mssql" else "begin"
    steps = (sql("a", begin), sql("b", "insert into t values (1)", ["a"]), sql("c", last, ["b"]))
    cause = run_package(package(SequenceNode(name="s", children=steps, retain_connection=retain))).outcome.cause
    assert error in cause.message if error else cause is None
    assert stored(each_database) == ([] if error else [1])


@on("postgres", "mariadb")
@pytest.mark.parametrize(("transaction", "expected"), [(Transaction.JOIN, [1]), (Transaction.WHOLE, [])])
def test_a_lost_connection_is_reopened_only_outside_a_transaction(database, transaction, expected):
    table(database)
    end = "select pg_terminate_backend(pg_backend_pid())" if database.kind == "postgres" else "kill connection_id()"
    after = sql("b", "insert into t values (?)", [Constraint("a", Status.COMPLETION)])
    run = run_package(each([1], sql("a", end), after, transaction=transaction))
    assert "was lost" in run.outcome.cause.message
    assert stored(database) == expected


def open_session():
    run = Run(compile_node(package()), AirflowHost())
    return run.databases.session(Database("target"), run.root.ctx)


def marker_row(session, key, owner):
    return MarkerRow(session, positions_table(session, None), key, owner)


def test_a_marker_commits_with_the_work(each_database):
    table(each_database)
    session = open_session()
    mine = marker_row(session, "k", "me")
    assert mine.claim(session) == ""
    with pytest.raises(KeyError), session.atomic():
        session.execute("insert into t values (?), (?)", [1, 2])
        assert mine.update(session, "lost")
        raise KeyError
    assert (mine.claim(session), stored(each_database)) == ("", [])
    mine.version = mine.update(session, "é😀" * 50_000)
    yours = marker_row(session, "k", "you")
    assert (yours.claim(session), marker_row(session, "K", "you").claim(session)) == (
        "é😀" * 50_000,
        "",
    )
    assert not mine.update(session, "too late")
    yours.delete(session)
    assert not yours.update(session, "too late")
    session.close()


def test_workers_may_create_the_table_of_markers_at_once(each_database):
    def write(key):
        session = open_session()
        marker_row(session, key, "me").claim(session)
        session.close()

    open_session().close()
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "abcd"))
    assert len(each_database.query("select * from ssis_positions")) == 4


def test_an_unknown_driver(database, monkeypatch):
    hide_driver(database, monkeypatch)
    table(database)
    run_package(each([1, 2], INSERT))
    run_package(each([3, 4, 4], INSERT, transaction=Transaction.WHOLE))
    run_package(each([5], INSERT, transaction=Transaction.WHOLE))
    assert stored(database) == [1, 2, 5]


@on("postgres")
def test_a_setting_is_repeated_when_a_script_goes_on(database):
    database.query("create schema s")
    model = each([1], sql("a", "set search_path = s; create table t (a int); vacuum; insert into late values (?)"))
    failed = run_package(model)
    database.query("create table s.late (a int)")
    assert run_package(model, failed.position()).outcome.status is Status.SUCCESS


@on("postgres")
def test_an_aborted_transaction_never_commits(database):
    session = open_session()
    with pytest.raises(StepError, match="cannot commit"), session.atomic(), suppress(Exception):
        session.driver.connection.execute("nonsense")
    assert session.execute("select generate_series(1, ?)", [500], stream=True) == 500
    assert not session.in_transaction()
    session.close()


@on("mariadb")
@pytest.mark.parametrize("settings", [{}, {"max_error_count": 0}])
def test_a_rollback_that_leaves_rows_is_neither_retried_nor_tolerated(database, settings):
    table(database).query("create table kept (a int) engine = MyISAM")
    first = sql("first", "insert into kept values (?)")
    model = each(
        [1, 1, 2], first, sql("insert", INSERT.action.sql, ["first"]), transaction=Transaction.ITERATION, **settings
    )
    cause = run_package(model).outcome.cause
    assert (cause.permanent, "MyISAM" in cause.message, stored(database)) == (True, True, [1])
