"""Columns by name and plain lists, through each front."""

import pytest
from airflow.sdk import DAG, task

from airflow_ssis_provider import DoWhile, ExecuteSQLOperator, Foreach, ForeachOperator, testing


@pytest.mark.parametrize(
    ("bench", "keywords"),
    [("operator", {}), ("batches", {}), ("mapped", {"parallel": 2}), ("tasks", {"parallel": 2}), ("tasks", {})],
    indirect=["bench"],
)
def test_rows_from_a_task(bench, keywords):
    def double(ssis):
        ssis.twice += 2 * ssis.id - ssis.twice

    rows = task(task_id="rows")(lambda: [{"Name": "a", "id": 1}, {"Name": "b", "id": 2}])()
    keywords = {"variables": {"twice": 0, "id": 0, "name": ""}, "collect": ["name", "twice"], **keywords}
    loop = bench.loop("Foreach", "each", lambda: bench.step("double", double), enumerator=rows, **keywords)
    finished = bench.run()
    assert finished.output(loop)["collected"] == [{"name": "a", "twice": 2}, {"name": "b", "twice": 4}]
    if bench.front == "mapped":
        assert finished.labels("each.iterations") == ["id=1", "id=2"]


def test_a_query_whose_column_is_misspelt_runs_no_iteration(bench, database):
    query = {"conn_id": "target", "sql": "select 1 as id, 'a' as name", "variables": {"id": 0, "nme": ""}}
    bench.loop("ForeachADO", "each", lambda: bench.note("note"), **query)
    assert "variable 'nme' has no column" in bench.run("failed").error
    assert bench.seen == []


def test_whatever_gives_a_list_is_an_enumerator(bench):
    def listing(name):
        return task(task_id=name)(lambda: [1, 2])

    given = [[1, 2], (1, 2), range(1, 3), "{{ [1, 2] if ds or true }}", listing("a"), listing("b")().operator]
    for number, items in enumerate(given):
        ForeachOperator(
            task_id=f"each{number}", enumerator=items, variables={"n": 0}, body=lambda ssis: bench.seen.append(ssis.n)
        )
    bench.run()
    assert bench.seen == [1, 2] * len(given)


def test_replacing_the_step_that_writes_a_variable_changes_no_mapping():
    with DAG("replaced") as dag:
        with Foreach("each", enumerator=[1, 2], variables={"id": 0, "rows": 0}):
            ExecuteSQLOperator(task_id="purge", conn_id="none", sql="delete from t", row_count="rows")
        with DoWhile("again", variables={"rows": 0}, condition="@rows > 0"):
            ExecuteSQLOperator(task_id="purge", conn_id="none", sql="delete from t", row_count="rows")
    seen = []
    stand_ins = {"each.purge": lambda ssis: seen.append(ssis.id), "again.purge": lambda: None}
    assert testing.run(dag, replace=stand_ins).ok
    assert seen == [1, 2]
