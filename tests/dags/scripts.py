"""A script in a loop, which waits at the item for which the folder that the run's conf names has a file ``hold``."""

from airflow.sdk import DAG

from airflow_ssis_provider import Foreach, PathMap, ScriptOperator, VariableEnumerator, declare_variables

with DAG("scripted", params={"folder": ""}):
    declare_variables({"items": None, "seen": None})
    fill = ScriptOperator(task_id="fill", source="Visits.cs", entry_point="Fill", read_write=["items", "seen"])
    items = {"enumerator": VariableEnumerator("items"), "variables": {"id": 0}}
    with Foreach("loop", transaction="iteration", **items) as loop:
        ScriptOperator(
            task_id="visit",
            source="Visits.cs",
            read_only=["id", "folder"],
            read_write=["seen"],
            connections={"db": "target"},
            paths=PathMap({"T:": "/"}),
        )
    fill >> loop
