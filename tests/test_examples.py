"""The DAGs in ``dags/``, on the shop that the demo seeds."""

import json
import os

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.models import Variable
from airflow.serialization.serialized_objects import DagSerialization

from airflow_ssis_provider.testing import run
from dev.demo import DAGS_FOLDER, EXAMPLES, open_shop

BY_ID = {example.dag_id: example for example in EXAMPLES}


def parse(path=DAGS_FOLDER):
    bag = DagBag(path)
    assert not bag.import_errors
    return bag.dags


@pytest.fixture
def shop(database, tmp_path, monkeypatch):
    with open_shop(database, tmp_path) as shop:
        for conn_id, uri in shop.connections.items():
            monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", uri)
        for name, value in shop.env.items():
            monkeypatch.setenv(name, value)
        yield shop
    for key in ("ssis.incremental_sales.loaded", "ssis.files.load_and_archive.files"):
        Variable.delete(key)


@pytest.fixture
def run_example(run_dag, shop, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "3")  # Each instance costs dag.test() several starts.

    def run(dag_id, **params):
        file = "for_loop_patterns" if dag_id.startswith("pattern_") else dag_id
        return run_dag(parse(DAGS_FOLDER / f"{file}.py")[dag_id], run_conf=params)

    return run


def test_the_demo_runs_every_example(airflow_db):
    assert parse().keys() == BY_ID.keys()


def test_examples_parse_without_connections_and_serialise_alike_each_time(airflow_db):
    first, second = ({name: json.dumps(DagSerialization.to_dict(dag)) for name, dag in parse().items()} for _ in "12")
    assert first == second


@pytest.mark.parametrize("dag_id", BY_ID)
def test_example_loads_what_the_demo_expects(dag_id, run_example, shop):
    run_example(dag_id)
    assert shop.database.query(BY_ID[dag_id].query) == [BY_ID[dag_id].expected]


def test_a_second_incremental_run_copies_only_the_new_sales(run_example, shop):
    query = shop.database.query
    query("delete from sale where id > 10")
    run_example("incremental_sales")
    query("delete from sale_fact")
    query("insert into sale select ?, sold_on, sku, quantity, amount from sale where id = 1", 11)
    run_example("incremental_sales")
    assert query("select id from sale_fact") == [(11,)]


def test_a_bad_file_and_a_growing_one_stay_in_the_inbox_while_the_others_load(shop, airflow_db):
    inbox = shop.folder / "inbox"
    (inbox / "orders_0.csv").write_text("some,other,columns\n1,2,3\n")
    os.utime(inbox / "orders_0.csv", (1e9, 1e9))
    (inbox / "orders_2.csv").touch()
    assert "orders_0.csv" in run(parse(DAGS_FOLDER / "load_and_archive.py")["load_and_archive"]).error
    assert shop.database.query("select file, count(*) from order_line group by file") == [("orders_1.csv", 3)]
    assert sorted(file.name for file in inbox.glob("orders*")) == ["orders_0.csv", "orders_2.csv"]
