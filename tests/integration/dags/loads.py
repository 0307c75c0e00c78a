"""Loops that load ids into the table ``loaded``. The tests commit edits of the constants."""

from pathlib import Path

from airflow.sdk import DAG, get_current_context, task

from airflow_ssis_provider import (
    ExecuteSQLOperator,
    ExpressionOperator,
    Foreach,
    ForeachOperator,
    ItemEnumerator,
    PackageVariable,
    declare_variables,
)

CODE = "broken"
RESHAPED = False

PARAMS = {"bad": [], "mended": "/nonexistent"}
IDS = {"enumerator": ItemEnumerator(items=list(range(6))), "variables": {"id": 0}, "mappings": {0: "id"}}


def check(ssis=None):
    params = get_current_context()["params"]
    print(f"checking {ssis.id} with {CODE} code")
    if ssis.id in params["bad"] and CODE == "broken" and not Path(params["mended"]).exists():
        raise ValueError(f"{ssis.id} is refused")


def steps():
    sql = f"insert into loaded values ('{{{{ dag.dag_id }}}}', '{{{{ run_id }}}}', ?, '{CODE}')"
    return task(check)() >> ExecuteSQLOperator(task_id="load", conn_id="target", sql=sql, parameters=["id"])


def check_and_load(ssis=None):
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    check(ssis)
    run = get_current_context()["dag_run"]
    row = (run.dag_id, run.run_id, ssis.id, CODE)
    PostgresHook("target").run("insert into loaded values (%s, %s, %s, %s)", parameters=row)


with DAG("group", params=PARAMS), Foreach("ids", **IDS, batch_size=3):
    last = steps()
    if RESHAPED:
        last >> ExpressionOperator(task_id="added", expression="@id = @id")


with DAG("operator", params=PARAMS, rerun_with_latest_version=True):  # the choice on the page must overrule it
    loop = ForeachOperator(task_id="ids", **IDS, body=check_and_load)
    if RESHAPED:
        task(task_id="prepare")(lambda ssis=None: None)() >> loop


with DAG("renamed", params=PARAMS):
    ForeachOperator(task_id="each_id" if RESHAPED else "ids", **IDS, body=check_and_load)


with DAG("tolerant", params=PARAMS):
    declare_variables({"loads": PackageVariable(0, persist=True)})
    with Foreach("ids", **IDS, batch_size=6, max_error_count=0) as loop:
        steps()
    loop >> ExpressionOperator(task_id="count", expression="@loads = @loads + 1")
