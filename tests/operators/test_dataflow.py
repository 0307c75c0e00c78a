import os
import runpy
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_ssis_provider import DataFlowOperator, Expr, ForLoop
from airflow_ssis_provider.dataflow import DatabaseDestination, DerivedColumn, FlatFileDestination, FlatFileSource

EXAMPLE = Path(__file__).parents[2] / "dags" / "load_and_archive.py"
HEADER = "order_id,ordered_on,sku,quantity,unit_price\n"


def test_paths_are_rendered_and_expressions_are_not(run_dag, database, tmp_path):
    database.query("create table seen (a text, mark text)")
    (tmp_path / "in.csv").write_text("a\n{{ ds }}\n")
    with DAG("flow_alone", params={"table": "seen"}) as dag:
        components = [
            FlatFileSource(name="read", path=task(lambda: str(tmp_path / "in.csv"), task_id="where")()),
            DerivedColumn(name="mark", columns={"mark": '"{{ ds }}"'}),
            DatabaseDestination(name="load", conn_id="target", table="{{ params.table }}"),
        ]
        DataFlowOperator(task_id="flow", components=components)
    dag_run = run_dag(dag)
    assert database.query("select * from seen") == [("{{ ds }}", "{{ ds }}")]
    assert dag_run.get_task_instance("flow").xcom_pull("flow") == {"read": 1, "mark": 1, "load": 1}


def test_parallel_batches_that_replace_each_others_file_fail_the_loop(run_dag, tmp_path):
    (tmp_path / "in.csv").write_text("a\n1\n")
    errors, twice = [], {"variables": {"i": 0}, "condition": "@i < 2", "assign": "@i = @i + 1"}
    same_for_both = Expr(f'"{tmp_path}/" + (DT_WSTR, 9) (@i / 2) + ".csv"')
    components = [FlatFileSource(path=str(tmp_path / "in.csv")), FlatFileDestination(path=same_for_both)]
    alert = {"on_failure_callback": lambda context: errors.append(context["exception"])}
    with DAG("one_file", default_args=alert) as dag, ForLoop("loop", parallel=2, **twice):
        DataFlowOperator(task_id="flow", components=components)
    run_dag(dag, "failed")
    assert "have written the same file" in str(errors[0])


def test_the_example_loads_and_archives(run_dag, make_database, tmp_path, monkeypatch):
    shop = make_database(conn_id="shop")
    monkeypatch.setenv("SHOP_FILES", str(tmp_path))
    for folder in ("inbox", "archive"):
        (tmp_path / folder).mkdir()
    (tmp_path / "inbox/orders_1.csv").write_text(HEADER + "1,2026-01-05, tea ,2,1.50\n2,soon,jam,1,3\n")
    (tmp_path / "inbox/orders_2.csv").write_text(HEADER + "1,2026-01-05,TEA,2,1.50\n3,2026-01-06,jam,1,3\n")
    for file in (tmp_path / "inbox").iterdir():
        os.utime(file, (1e9, 1e9))  # long settled
    run_dag(runpy.run_path(str(EXAMPLE))["create"].dag)
    assert shop.query("select order_id, sku, total, file from order_line") == [
        (1, "TEA", 3, "orders_1.csv"),
        (3, "JAM", 3, "orders_2.csv"),
    ]
    assert shop.query("select file, line from rejected_line") == [("orders_1.csv", "2,soon,jam,1,3")]
    assert sorted(path.name for path in (tmp_path / "archive").iterdir()) == ["orders_1.csv", "orders_2.csv"]
    assert not list((tmp_path / "inbox").iterdir())
