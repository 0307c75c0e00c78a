from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import task
from airflow.serialization.serialized_objects import DagSerialization

from airflow_ssis_provider import DefinitionError, UnsupportedError, load_package
from tests.readers import packages as p

EXAMPLE = Path(__file__).parents[2] / "dags" / "packages" / "Restock.dtsx"


def test_the_example_runs_again_over_its_own_tables(make_database, run_dag):
    shop, connections = make_database("sqlite", "shop"), {"Shop database": "shop"}
    assert p.run(EXAMPLE, connections=connections)["Counted"] == 4
    run_dag(load_package(EXAMPLE, connections=connections), run_conf={"Minimum": 10})
    assert shop.query("select item, quantity from restock_order order by item") == [("bolts", 7), ("washers", 10)]


def test_steps_become_tasks_and_parameters_params(tmp_path):
    content = (
        p.sequence("Get ready", p.note("Step 1")),
        p.for_loop("Loop", 2, p.note("in")),
        p.chain("Get ready", "Loop"),
    )
    path = p.write(tmp_path, p.parameter("N", 3), *content, MaxConcurrentExecutables=1)
    dag = load_package(path, "@daily", params={"N": 4})
    assert dag.get_task("Get_ready.Step_1").task_display_name == "Step 1"
    assert "Loop.iterations" in dag.task_ids
    stored = DagSerialization.from_dict(DagSerialization.to_dict(dag))
    assert stored.get_task("Get_ready.Step_1").operator_name == "Expression"
    assert (dag.dag_id, dag.params["N"], dag.max_active_tasks, dag.fileloc) == ("Load", 4, 1, __file__)
    assert DagSerialization.to_dict(dag) == DagSerialization.to_dict(load_package(path, "@daily", params={"N": 4}))


def test_every_mistake_is_listed_and_no_password_is_stored(tmp_path):
    with pytest.raises(UnsupportedError, match=r"(?s)Package\\a: .*Package\\b: "):
        load_package(p.write(tmp_path, p.assign("a", "@x = 1"), p.assign("b", "@y = 1")))
    secrets = p.parameter("Db", "Server=x;Password=hunter2"), p.parameter("ApiKey", "hunter2")
    dag = load_package(p.write(tmp_path, *secrets, p.note("a")))
    assert "hunter2" not in str(DagSerialization.to_dict(dag))


def test_a_handled_failure_still_fails_the_run(tmp_path, run_dag):
    dag = load_package(p.write(tmp_path, p.broken("a"), p.note("b"), p.link("a", "b", Value=1)), dag_id="handled")
    assert run_dag(dag, "failed").get_task_instance("b").state == "success"


def test_an_operator_overrides_a_script(tmp_path, run_dag):
    path = p.write(tmp_path, p.for_loop("Loop", 2, p.script("Script")), p.script("Other"))
    with pytest.raises(UnsupportedError, match=r"(?s)Package\\Loop\\Script.*Package\\Other"):
        load_package(path)
    # It fails on its first try of each pass.
    command = f"cd {tmp_path}; echo {{{{ ssis.i }}}} >> out; test $(grep -c {{{{ ssis.i }}}} out) = 2"
    bash = BashOperator(task_id="any", bash_command=command, retries=1, retry_delay=timedelta(0))
    run_dag(load_package(path, dag_id="overridden", overrides={"Script": bash, "Other": "skip"}))
    assert (tmp_path / "out").read_text().split() == ["0", "0", "1", "1"]
    with pytest.raises(DefinitionError, match="queue"):
        load_package(path, overrides={"Script": BashOperator(task_id="any", bash_command="", queue="other")})


@pytest.mark.airflow_3_4
def test_the_importer(tmp_path):
    from airflow_ssis_provider.importer import PackageImporter

    (tmp_path / "sales").mkdir()
    secret = p.manager("db", "OLEDB", "Password=hunter2")
    p.write(tmp_path / "sales", p.parameter("N", 1), secret, p.script("Script"))
    settings = "schedule = '0 6 * * *'\ntimezone = 'Europe/Paris'\nretries = 2\nskip = ['Script']\n[params]\nN = 5"
    (tmp_path / "sales" / "Load.toml").write_text(settings)
    p.write(tmp_path, p.script("Script"), file="Stuck.dtsx")
    (tmp_path / "other.json").write_text("{}")
    importer, bundle = PackageImporter(), SimpleNamespace(path=tmp_path)
    results = {
        each.path.name: importer.import_definition(each, bundle) for each in importer.list_dag_definitions(bundle)
    }
    assert results.keys() == {"Load.dtsx", "Stuck.dtsx"}
    assert r"Package\Script" in results["Stuck.dtsx"].errors[0].message
    (dag,) = results["Load.dtsx"].dags
    assert (dag.dag_id, dag.schedule, dag.timezone.name, dag.params["N"]) == (
        "sales.Load",
        "0 6 * * *",
        "Europe/Paris",
        5,
    )
    assert dag.get_task("Script").retries == 2
    source = importer.get_source_code(results["Load.dtsx"].definition).source_code
    assert "Password=***" in source


def test_tasks_can_be_added_to_a_loaded_package(tmp_path, run_dag):
    seen = []
    with load_package(p.write(tmp_path, p.note("a")), dag_id="extended") as dag:
        task(task_id="before")(lambda: seen.append("before"))() >> dag.get_task("a")
        dag.get_task("a") >> task(task_id="after")(lambda ssis=None: seen.append(ssis["log"]))()
    run_dag(dag)
    assert seen == ["before", "a "]


def test_a_package_keeps_ssis_rule_for_null(tmp_path, database):
    read = p.sql("read", "select null", results={0: "User::log"}, settings={"ResultType": "ResultSetType_SingleRow"})
    path = p.write(tmp_path, p.manager("target"), read, p.note("a"), p.chain("read", "a"))
    assert p.run(path)["log"] == "a "
