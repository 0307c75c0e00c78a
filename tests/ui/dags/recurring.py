"""Loops with a past. The params say which items fail, and a file in the folder ``gates`` lists those that have run."""

from pathlib import Path

from airflow.sdk import DAG, get_current_context, task

from airflow_ssis_provider import ExpressionOperator, Foreach, ForeachOperator, PackageVariable, declare_variables

MARKUP = '<img src=x onerror="alert(1)">'
PARAMS = {"gates": "/nonexistent", "bad": [], "key": 0}
STORES = {"enumerator": ["north", MARKUP, "south", "east"], "variables": {"store": ""}}


def visit(ssis):
    context = get_current_context()
    params, run = context["params"], context["dag_run"]
    is_mended = Path(params["gates"], f"mended {run.dag_id} {run.run_id}").exists
    if ssis.store in params["bad"] and not is_mended() and "ssis_rerun" not in run.conf:
        raise ValueError(f"{ssis.store} is closed")


def note(what):
    context = get_current_context()
    with Path(context["params"]["gates"], f"{context['dag'].dag_id} {context['run_id']}").open("a") as lines:
        print(what, file=lines)


with DAG("nightly", params=PARAMS):
    ForeachOperator(task_id="stores", **STORES, keep_going=True, body=visit)


with DAG("side_by_side", params=PARAMS), Foreach("stores", **STORES, parallel=2, batch_size=2, max_error_count=0):
    task(visit)()


with DAG("watermarked", params=PARAMS):
    declare_variables({"loaded": PackageVariable(2**53, "Int64", persist=True)})
    stores = ForeachOperator(task_id="stores", **STORES, max_error_count=0, body=visit)
    stores >> ExpressionOperator(task_id="move", expression="@loaded = @loaded + 1")


with DAG("careful", params=PARAMS):
    declare_variables({"batch": 0})

    @task
    def empty_staging(ssis):
        ssis.batch = 1
        note("emptied")

    with Foreach("stores", **STORES, batch_size=4, max_error_count=0) as loop:

        @task
        def announce(ts, params, ssis):
            note(f"{ssis.store} {ts} {params['key']}")

        announce() >> task(visit)()

    empty_staging() >> loop
