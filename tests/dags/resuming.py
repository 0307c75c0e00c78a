"""Loops that a test steers through files in the folder that the run's conf names, where they also leave a trail."""

import json
import os
import time
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from airflow_ssis_provider import (
    DoWhile,
    ExecuteSQLOperator,
    ExpressionOperator,
    FileEnumerator,
    Foreach,
    ForeachADO,
    ForeachADOOperator,
    ForeachOperator,
    ForLoop,
    ForLoopOperator,
    PackageVariable,
    declare_variables,
)

OVER_ITEMS = {"variables": {"id": 0}, "mappings": {0: "id"}}


def counting(name, count):
    header = {"init": f"@{name} = 0", "condition": f"@{name} < {count}", "assign": f"@{name} = @{name} + 1"}
    return {"variables": {name: 0}, **header}


def file(name):
    return Path(get_current_context()["dag_run"].conf["folder"], name)


def visit(place, ssis):
    ssis["total"] += 2 if file(f"double {place}").exists() else 1
    if file(f"hold {place}").exists():
        file("held").write_text(str(os.getpid()))
        file(f"hold {place}").unlink()
        time.sleep(120)
    if file(f"fail {place}").exists():
        raise ValueError("boom")
    with file("trail").open("a") as trail:
        print(place, ssis["total"], file=trail)


def skip(context):
    raise AirflowSkipException


def alert(context):
    with Path(context["dag_run"].conf["folder"], "alerts").open("a") as alerts:
        print(context["ti"].map_index, file=alerts)


@task
def read():
    return json.loads(file("items").read_text())


@task
def outer(ssis=None):
    visit(ssis["id"], ssis)


@task
def inner(ssis=None):
    visit(f"{ssis['id']}.{ssis['j']}", ssis)


@task
def after(ssis=None):
    visit("after", ssis)


with DAG("resume_group"):
    declare_variables({"total": 0})
    with ForeachADO("loop", source=read(), batch_size=2, **OVER_ITEMS) as loop:
        first = outer()
        with ForLoop("twice", **counting("j", 2)) as twice:
            inner()
        first >> twice
    loop >> after()

with DAG("resume_operator"):
    declare_variables({"total": 0})
    items = read()
    body = [outer(), ForLoopOperator(task_id="twice", body=[inner()], **counting("j", 2))]
    ForeachADOOperator(task_id="loop", source=items, body=body, **OVER_ITEMS) >> after()

with DAG("resume_cleaned_operator"):
    declare_variables({"total": 0})
    start = ExpressionOperator(task_id="start", expression="@total = 100")
    start >> [ForLoopOperator(task_id="loop", body=[outer()], **counting("id", 3)), after()]

with DAG("resume_timeout"):
    declare_variables({"total": 0})
    limits = {"execution_timeout": timedelta(seconds=10), "retries": 1, "retry_delay": timedelta(0)}
    with ForLoop("loop", batch_size=3, **counting("id", 3), **limits):
        outer()

with DAG("resume_edited"):
    declare_variables({"total": 0})
    edited = Path(os.environ["AIRFLOW_HOME"], "edited").exists()
    with ForLoop("loop", batch_size=3, **counting("id", 4 if edited else 3)):
        outer()

with DAG("rerun_failures"):
    declare_variables({"total": 0})
    with ForeachADO("loop", source=read(), batch_size=2, max_error_count=0, **OVER_ITEMS) as loop:
        outer()
    loop >> ForLoopOperator(task_id="count", body=[outer()], max_error_count=0, **counting("id", 3))

with DAG("resume_cleaned"):
    declare_variables({"total": 0})
    with ForLoop("loop", batch_size=3, **counting("id", 3)):
        outer()

with DAG("resume_batches"):
    declare_variables({"total": 0})
    with ForLoop("loop", batch_size=1, **counting("id", 40), on_failure_callback=alert):
        outer()

for name in ("marked_group", "marked_operator"):
    with DAG(name):
        declare_variables({"total": PackageVariable(0, persist=True)})
        if name == "marked_group":
            with ForLoop("loop", batch_size=3, **counting("id", 5)) as loop:
                outer()
        else:
            loop = ForLoopOperator(task_id="loop", body=[outer()], **counting("id", 5))
        loop >> after()

with DAG("timed_out_operator", dagrun_timeout=timedelta(hours=1)):
    declare_variables({"total": 0})
    ForLoopOperator(task_id="loop", body=[outer()], retries=1, retry_delay=timedelta(hours=1), **counting("id", 3))
    after()
    # Each of these is skipped for a reason of its own, and must keep no task waiting.
    idle = {"body": lambda ssis: None, **counting("id", 1)}
    ForLoopOperator(task_id="by_hook", pre_execute=skip, **idle) >> ForLoopOperator(task_id="by_rule", **idle)

with DAG("timed_out_early", dagrun_timeout=timedelta(hours=1)):
    declare_variables({"total": 0})
    idle = {"body": lambda ssis: None, **counting("id", 1)}
    task(task_id="declines")(lambda: skip(None))() >> ForLoopOperator(task_id="by_task", **idle)
    first = task(task_id="first", retries=1, retry_delay=timedelta(hours=1))(lambda ssis=None: visit("first", ssis))()
    first >> task(task_id="second")(lambda: None)() >> ForLoopOperator(task_id="loop", **idle)
    after()

with DAG("claimed_items"):
    declare_variables({"total": 0})

    def die_once(context):
        if not file("died").exists():
            file("died").touch()
            os._exit(9)

    claim = "update claimed set taken = 1 where taken = 0 returning id"
    with ForeachADO("loop", conn_id="target", sql=claim, batch_size=2, **OVER_ITEMS) as loop:
        outer()
    loop.children["loop.plan"]._post_execute_hook = lambda context, result: die_once(context)

with DAG("stopped_transaction"):
    declare_variables({"total": 0})
    with ForLoop("loop", transaction="loop", **counting("id", 3)):
        sql = {"conn_id": "target", "sql": "insert into apart values (?)", "parameters": ["id"]}
        ExecuteSQLOperator(task_id="apart", transaction=False, **sql) >> outer()

with DAG("dies_after_success"):
    ExpressionOperator(
        task_id="now", expression="(DT_WSTR, 30) GETDATE()", on_success_callback=lambda context: os._exit(1)
    )

with DAG("one_slot", default_args={"pool": "one_slot"}):
    for number in range(3):
        with ForLoop(f"loop_{number}", **counting("id", 2)):
            task(task_id="step")(lambda: None)()

with DAG("secrets"):
    declare_variables({"password": PackageVariable("conn.planted.password", sensitive=True), "text": "", "seen": []})

    def leak(name, function, loop=ForLoopOperator, **header):
        loop(task_id=name, body=function, **(header or counting("i", 1)))

    def planted():
        return file("unread").read_text()  # as from a table that happens to hold it

    def complain(ssis):
        print("printing", ssis["password"])
        raise KeyError(ssis["password"])

    def push(ssis=None, ti=None):
        ti.xcom_push("key", {"nested": [ssis["password"].encode()]})

    leak("assigned", lambda ssis: ssis.__setitem__("text", f"pwd={ssis['password']};"))
    leak("appended", lambda ssis: ssis["seen"].append(ssis["password"]))
    leak("never_read", lambda ssis: planted())
    leak("pushed", [task(push)()])
    leak("raised", complain)
    leak("collected", lambda ssis: None, collect="password", **counting("i", 1))
    leak(
        "items",
        lambda ssis: None,
        ForeachADOOperator,
        conn_id="target",
        sql="select ?",
        parameters=["password"],
        mappings={},
    )
    task(task_id="returned")(lambda ssis=None: ssis["password"])()
    with DoWhile("used", condition="FALSE", keep_last=1, max_error_count=0):
        BashOperator(task_id="echo", bash_command='echo "$P"; echo done', env={"P": "{{ ssis.password }}"})
        ExecuteSQLOperator(task_id="sql", conn_id="target", sql="select cast(? as int)", parameters=["password"])

for name in ("going_group", "going_operator"):
    with DAG(name):
        declare_variables({"total": 0})
        if name == "going_group":
            with ForLoop("loop", batch_size=2, keep_going=True, **counting("id", 4)) as loop:
                outer()
        else:
            loop = ForLoopOperator(task_id="loop", body=[outer()], keep_going=True, **counting("id", 4))
        loop >> after()

for name in ("landing_group", "landing_operator"):
    with DAG(name):
        declare_variables({"total": 0})
        new = FileEnumerator("{{ dag_run.conf.folder }}", "*.csv", name_form="stem", only_new=True)
        files = {"enumerator": new, "variables": {"id": ""}}
        load = {"task_id": "load", "conn_id": "target", "sql": f"insert into {name} values (?)", "parameters": ["id"]}
        if name == "landing_group":
            with Foreach("loop", batch_size=2, **files):
                ExecuteSQLOperator(**load) >> outer()
        else:
            ForeachOperator(task_id="loop", body=[ExecuteSQLOperator(**load), outer()], **files)
