import datetime as dt
from decimal import Decimal

import pytest
from airflow.sdk import DAG, task
from airflow.serialization.serialized_objects import DagSerialization

from airflow_ssis_provider import (
    Foreach,
    PackageVariable,
    PathMap,
    ScriptOperator,
    VariableEnumerator,
    declare_variables,
    load_package,
)
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.testing import run
from tests.steps.scripts import scripts as s


@pytest.fixture
def script(tmp_path):
    def make(name, body, **settings):
        (file := tmp_path / f"{name}.cs").write_text(s.csharp(body))
        s.compile_ahead(file)
        return ScriptOperator(task_id=name, source=file, **settings)

    return make


def test_objects_pass_between_tasks_and_into_a_parallel_loop(script, tmp_path):
    fill = """var table = new DataTable("t"); table.Columns.Add("day", typeof(DateTime));
    table.Rows.Add(new DateTime(2024, 3, 5).AddTicks(1234567));
    Dts.Variables["table"].Value = table; Dts.Variables["list"].Value = new List<decimal> { 1.50m, 2m };"""
    use = """var table = (DataTable)Dts.Variables["table"].Value; var cost = (decimal)Dts.Variables["cost"].Value;
    Dts.Variables["said"].Value = $"{table.TableName} {table.Rows[0][0]:d} {cost * 2}";"""
    with DAG("objects") as dag:
        declare_variables({"table": None, "list": None})
        first = script("fill", fill, read_write=["table", "list"])
        own = {"variables": {"cost": Decimal(0), "said": ""}, "mappings": {0: "cost"}, "collect": "said"}
        with Foreach("each", enumerator=VariableEnumerator("list"), parallel=2, **own) as each:
            script("use", use, read_only=["table", "cost"], read_write=["said"], locale="de-DE")
        count = 'Dts.ExecutionValue = ((List<decimal>)Dts.Variables["list"].Value).Select(x => x + 1).ToList();'
        first >> each >> script("last", count, read_only=["list"])
    result = run(dag)
    assert result.ok, result.error
    assert result.outputs["each"]["collected"] == ["t 05.03.2024 3,00", "t 05.03.2024 4"]
    assert result.outputs["last"] == [Decimal("2.50"), 3]
    assert "ScriptMain" not in str(DagSerialization.to_dict(dag))


@pytest.mark.parametrize("settings", [{"keep_going": True}, {"mode": "tasks"}], ids=["set aside", "tasks"])
def test_a_table_keeps_its_types_until_a_later_step_of_its_iteration(script, settings):
    fill = """var table = new DataTable(); table.Columns.Add("n", typeof(short));
    table.Rows.Add(Dts.Variables["n"].Value); Dts.Variables["table"].Value = table;"""
    use = 'var cell = (Dts.Variables["table"].Value as DataTable)?.Rows[0][0]; Say(cell + " " + cell?.GetType().Name);'
    failures = [ValueError()]

    def gate():
        if failures:
            raise failures.pop()

    with DAG("later", default_args={"retries": 1}) as dag:
        declare_variables({"log": ""})
        with Foreach("each", enumerator=[1, 2], variables={"n": 0, "table": None}, mappings={0: "n"}, **settings):
            first = script("fill", fill, read_only=["n"], read_write=["table"])
            first >> task(gate)() >> script("use", use, read_only=["table"], read_write=["log"])
    result = run(dag)
    assert result.ok, result.error
    assert sorted(result.variables["log"].split("|")) == ["", "1 Int16", "2 Int16"]


def test_a_persisted_object_is_refused(script):
    with DAG("persisted") as dag:
        declare_variables({"seen": PackageVariable([], persist=True)})
        script("it", 'Dts.Variables["seen"].Value = new List<int>();', read_write=["seen"])
    assert "a persisted Object" in run(dag).error


def test_null_and_an_instant_arrive_unchanged(script):
    body = """Say(Dts.Variables["none"].Value is DBNull); Dts.Variables["text"].Value = DBNull.Value;
    Say(Dts.Variables["at"].Value); Dts.Variables["at"].Value = ((DateTime)Dts.Variables["at"].Value).AddHours(1);"""
    at = dt.datetime(2024, 3, 5, 12, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    with DAG("values") as dag:
        declare_variables({"log": "", "none": None, "text": "x", "at": at})
        script("it", body, read_only=["none"], read_write=["log", "text", "at"])
    found = run(dag).variables
    assert found == {"log": "True|3/5/2024 10:00:00 AM|", "none": None, "text": None, "at": at + dt.timedelta(hours=1)}


def test_it_reaches_only_the_connections_and_the_folders_that_it_is_given(script, database, tmp_path):
    database.query("create table t (line text)")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text("one")
    body = """var db = new SqlConnection("Server=" + Dts.Variables["server"].Value); db.Open();
    var line = File.ReadAllText(Path.Combine(@"C:\\in", (string)Dts.Variables["name"].Value));
    new SqlCommand($"insert into t values ('{line}')", db).ExecuteNonQuery();"""
    with DAG("reach") as dag:
        declare_variables({"server": "shop", "name": "a.txt"})
        given = {"connections": {"shop": "target"}, "paths": PathMap({r"C:\in": tmp_path / "in"})}
        script("it", body, read_only=["server", "name"], **given)
    assert run(dag).ok and run(dag, {"name": str(tmp_path / "in" / "a.txt")}).ok
    assert "give that name in connections=" in run(dag, {"server": "target"}).error
    assert "a value leads out of the folder" in run(dag, {"name": r"..\in\a.txt"}).error
    assert "reaches only the folders that paths=" in run(dag, {"name": str(tmp_path / "it.cs")}).error
    assert database.query("select * from t") == [("one",), ("one",)]


def test_mistakes_show_when_the_dag_is_parsed(tmp_path):
    (file := tmp_path / "a.cs").write_text(s.csharp(""))
    with DAG("mistakes") as dag:
        with pytest.raises(DefinitionError, match="cannot be read"):
            ScriptOperator(task_id="a", source=tmp_path / "b.cs")
        with pytest.raises(DefinitionError, match="has no method Start"):
            ScriptOperator(task_id="b", source=file, entry_point="Start")
        ScriptOperator(task_id="c", source=file, read_only=["missing"])
    with pytest.raises(Exception, match="missing"):
        dag.validate()


def test_without_the_sdk_a_script_says_how_to_get_it_and_an_override_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("DOTNET_ROOT", str(tmp_path))
    assert "dotnet-sdk=10" in s.problem(tmp_path, s.task(""))
    assert run(load_package(tmp_path / "Load.dtsx", overrides={"Script": lambda: None})).ok
    (file := tmp_path / "a.cs").write_text(s.csharp(""))
    with DAG("no_sdk") as dag:
        ScriptOperator(task_id="it", source=file)
    assert "dotnet-sdk=10" in run(dag).error
