"""
A run that release 0.1 left failed resumes under this one.

``failed_run_1.json`` is what that release stored for ``build()``: each task's state and XCom, and the Variables. Never
regenerate it.
"""

import json
from datetime import timedelta
from pathlib import Path

from airflow.providers.common.compat.sdk import XCom
from airflow.sdk import DAG, Variable, task

from airflow_ssis_provider import (
    DoWhileOperator,
    ExpressionOperator,
    ForeachADO,
    ForLoop,
    PackageVariable,
    Sequence,
    declare_variables,
)


def build(see, **options):
    with DAG("upgraded", default_args=options) as dag:
        declare_variables({"total": PackageVariable(0, persist=True), "ids": []})
        seed = ExpressionOperator(task_id="seed", expression="@total = @total + 1000")
        rows = {"source": [(n,) for n in range(200)], "variables": {"id": 0}, "mappings": {0: "id"}}
        with ForeachADO("each", batch_size=100, collect="id", **rows) as each:
            add = ExpressionOperator(task_id="add", expression="@total = @total + 1")
            with Sequence("inner") as inner:
                with ForLoop("twice", variables={"j": 0}, condition="@j < 2", assign="@j = @j + 1"):
                    task(task_id="see")(lambda ssis=None: see(ssis.id, ssis.j) or ssis.ids.append(ssis.id))()
                ExpressionOperator(task_id="last", expression="@id")
            add >> inner
        report = task(task_id="report")(lambda got, ssis=None: see(ssis.total, len(ssis.ids), got["collected"]))
        seed >> each >> report(each.output)

        def page(ssis):
            return see("page", ssis.Iteration) or ssis.Iteration

        DoWhileOperator(task_id="pages", language="javascript", condition="$.page < 4", body=page)
    return dag


def test_it_goes_on_at_the_failed_steps(run_dag, monkeypatch):
    stored, seen = json.loads(Path(__file__).with_name("failed_run_1.json").read_text()), []

    def as_it_ended(execute):
        """Let the first try of each task that had run leave what it left then."""

        def replay(operator, context):
            ti = context["ti"]
            then = stored["tasks"].get(f"{ti.task_id}/{ti.map_index}")
            if ti.try_number > 1 or not then:
                return execute(operator, context)
            for key, value in then["xcom"].items():
                XCom.set(key, value, dag_id=ti.dag_id, run_id=ti.run_id, task_id=ti.task_id, map_index=ti.map_index)
            if then["state"] == "failed":
                for key, text in stored["variables"].items() if ti.task_id == "pages" else ():
                    Variable.set(key.replace(stored["run_id"], ti.run_id), text)
                raise ValueError("as it did then")
            return then["output"]

        return replay

    dag = build(lambda *values: seen.append(values), retries=1, retry_delay=timedelta(0))
    first_tasks = ("seed", "pages", "each.plan")
    kinds = {type(dag.get_task(name)) for name in first_tasks} | {dag.get_task("each.iterations").operator_class}
    for kind in kinds:
        monkeypatch.setattr(kind, "execute", as_it_ended(kind.execute))
    run_dag(dag)
    assert [each for each in seen if each[0] == "page"] == [("page", 3), ("page", 4)]
    rest = [(198, 1), (199, 0), (199, 1), (1200, 400, list(range(200)))]
    assert [each for each in seen if each[0] != "page"] == rest
