"""
One DAG for each kind of loop. Each step leaves a row in ``effect``, and the rows carry a running total.

None is safe to repeat. All have default settings, but for ``once`` and ``unmarked``.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, chain, task

from airflow_ssis_provider import (
    DataFlowOperator,
    DoWhile,
    ExecuteSQLOperator,
    ExpressionOperator,
    ForeachADO,
    ForeachADOOperator,
    ForLoop,
    declare_variables,
)
from airflow_ssis_provider.dataflow import DatabaseDestination, DatabaseSource

ROWS = 120
OVER_ROWS: dict[str, Any] = {"source": "rows", "variables": {"id": 0}, "mappings": {0: "id"}}


def sql(task_id: str, text: str, **options: Any) -> ExecuteSQLOperator:
    return ExecuteSQLOperator(task_id=task_id, conn_id="target", sql=text, **options)


def effect(step: str, item: str = "id", haste: int = 1) -> ExecuteSQLOperator:
    text = f"insert into effect (load, step, item, total) select ?, '{step}', ?, ? from pg_sleep(? / {haste})"
    return sql(step, text, parameters=["load", item, "total", "$Package::pause"])


def body(haste: int = 1) -> list[Any]:
    carry = ExpressionOperator(task_id="carry", expression="@total = (@total * 3 + @id) % 9973")
    steps = [effect("first", haste=haste), carry, effect("second", haste=haste)]
    steps[0] >> steps[1] >> steps[2]
    return steps


def plain() -> Any:
    with ForeachADO("loop", batch_size=ROWS // 3, **OVER_ROWS) as loop:
        body()
    return loop


def once() -> Any:
    with ForeachADO("loop", batch_size=ROWS // 3, exactly_once=True, **OVER_ROWS) as loop:
        body()
    return loop


def unmarked() -> Any:
    with ForeachADO("loop", batch_size=ROWS // 3, exactly_once=False, **OVER_ROWS) as loop:
        body()
    return loop


def quick() -> Any:
    """Its statements are sent ahead, and a crash of the database loses some that have committed."""
    header = {"condition": f"@id < {40 * ROWS}", "assign": "@id = @id + 1"}
    with ForLoop("loop", variables={"id": 0}, batch_size=20 * ROWS, **header) as loop:
        body(haste=80)
    return loop


@task
def mix(ssis: Any = None) -> None:
    ssis.total = (ssis.total * 3 + ssis.stored) % 9973


def mixed() -> Any:
    """What it writes depends on what it has written."""
    count = "select count(*) from effect where load = ?"
    row = "select ? as load, 'flow' as step, ? as item, ? as total from pg_sleep(?)"
    source = DatabaseSource(conn_id="target", sql=row, parameters=["load", "id", "total", "$Package::pause"])
    with ForeachADO("loop", batch_size=ROWS // 2, **OVER_ROWS | {"variables": {"id": 0, "stored": 0}}) as loop:
        read = sql("count", count, parameters=["load"], result_set="single_row", results={0: "stored"})
        flow = DataFlowOperator(
            task_id="flow", components=[source, DatabaseDestination(conn_id="target", table="effect")]
        )
        chain(read, mix(), effect("first"), flow)
    return loop


def parallel() -> Any:
    with ForeachADO("loop", batch_size=ROWS // 4, parallel=4, **OVER_ROWS) as loop:
        effect("first") >> effect("second")
    return loop


def nested() -> Any:
    rounds = {"init": "@round = 0", "condition": "@round < 4", "assign": "@round = @round + 1"}
    ids = {"init": "@id = @round * 100", "condition": f"@id % 100 < {ROWS // 4}", "assign": "@id = @id + 1"}
    with (
        ForLoop("loop", variables={"round": 0}, batch_size=2, **rounds) as loop,
        ForLoop("inner", variables={"id": 0}, **ids),
    ):
        body()
    return loop


def do_while() -> Any:
    sizes: dict[str, Any] = {"batch_size": ROWS // 2, "max_iterations": 2 * ROWS}
    with DoWhile("loop", variables={"id": 0}, condition=f"@id < {ROWS}", **sizes) as loop:
        ExpressionOperator(task_id="next", expression="@id = @id + 1") >> body()[0]
    return loop


def operator() -> Any:
    return ForeachADOOperator(task_id="loop", body=body(), **OVER_ROWS)


LOOPS: list[Callable[[], Any]] = [plain, once, unmarked, quick, mixed, parallel, nested, do_while, operator]

for build in LOOPS:
    retrying = {"retries": 2, "retry_delay": timedelta(seconds=1)}
    with DAG(build.__name__, params={"pause": 0.0}, default_args=retrying):
        declare_variables({"rows": object, "load": 0, "total": 0})
        # Clearing the whole run starts a new load, and only the last is compared.
        start = "insert into load (run_id) values (?) returning id"
        begin = sql("begin", start, parameters=["System::RunId"], result_set="single_row", results={0: "load"})
        read = sql("read", f"select generate_series(1, {ROWS})", result_set="full", results={0: "rows"})
        begin >> read >> build() >> effect("after", "total")
