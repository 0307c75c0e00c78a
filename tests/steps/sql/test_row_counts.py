"""A count that the database has not given is never taken for 0."""

import pytest

from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.steps.helpers import failure, perform
from tests.support import package, run_package, step, variables

PROCEDURES = {
    "postgres": "create procedure drain() language sql as 'delete from t where id = (select min(id) from t)'",
    "mariadb": "create procedure drain() begin delete from t limit 1; set @done = 1; end",
}
pytestmark = pytest.mark.parametrize("database", PROCEDURES, indirect=True)


@pytest.fixture(autouse=True)
def rows(database):
    database.query("create table t (id int)"), database.query("insert into t values (1), (2), (3)")
    database.query(PROCEDURES[database.kind])


@pytest.mark.parametrize("sql", ["call drain()", "truncate table t", "delete from t where id = 9; call drain()"])
def test_it_is_refused_before_anything_changes(database, sql):
    assert "outputs=" in failure(ExecuteSQL(conn_id="target", sql=sql, row_count="n"), n=0)
    assert len(database.query("select * from t")) == 3


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("delete from t where id > 1", 2),
        ("delete from t where id > 9", 0),
        ("create table u (n int); delete from t", 3),
        ("create table u as select * from t", 3),
        ("create temporary table u as select * from t; delete from t where id = 1", 1),
        ("delete from t where id > 1 returning id; select * from t", 2),
        ("insert into t values (4); delete from t where id < 3", 3),
        ("with u as (select replace('a', 'a', 'b') from t) select * from u", 3),
    ],
)
def test_a_known_count(database, sql, count):
    assert variables(perform(ExecuteSQL(conn_id="target", sql=sql, row_count="n"), n=-1))["n"] == count


def test_statistics_are_not_changes(database):
    analyse = {"postgres": "analyze t", "mariadb": "analyze table t"}[database.kind]
    action = ExecuteSQL(conn_id="target", sql=f"delete from t where id = 9; {analyse}", row_count="n")
    assert variables(perform(action, n=-1))["n"] == 0


def test_a_script_cannot_read_it_from_the_steps_output(database):
    move = step("move", ExecuteSQL(conn_id="target", sql="call drain()"))
    loop = Loop(name="drain", control=DoWhileControl(condition="$.move > 0", language="javascript"), children=(move,))
    assert "no row count" in run_package(package(loop)).outcome.cause.message
