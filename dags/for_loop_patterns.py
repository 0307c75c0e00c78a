"""
### Four uses of a For Loop

A For Loop tests a value, where a Foreach walks a list. These use `ForLoopOperator`, which runs the whole loop in one
task. The group `ForLoop` takes the same keywords, and shows its iterations as mapped tasks.
"""

from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import DAG

from airflow_ssis_provider import ExecuteSQLOperator, ForLoopOperator

DAILY: dict[str, Any] = {
    "schedule": "@daily",
    "start_date": datetime(2026, 1, 1),
    "max_active_runs": 1,
    "doc_md": __doc__,
}

BEST_SELLER = """
insert into best_seller (place, sku)
select @place, sku from sale group by sku order by sum(amount) desc, sku limit 1 offset @place - 1
"""

with DAG("pattern_fixed_subset", description="Rank only the best sellers", params={"top": 3}, **DAILY):
    clear = ExecuteSQLOperator(task_id="clear", conn_id="shop", sql="delete from best_seller")
    clear >> ForLoopOperator(
        task_id="places",
        variables={"place": 0},
        init="@place = 1",
        condition="@place <= @[$Package::top]",
        assign="@place = @place + 1",
        body=[ExecuteSQLOperator(task_id="rank", conn_id="shop", sql=BEST_SELLER, parameters=["place"])],
    )

AUDIT = """
insert into audit (sale_id, correct)
select id, abs(amount - quantity * price) < 0.01 from sale join product using (sku) where id = ?
on conflict (sale_id) do update set correct = excluded.correct
"""

with DAG("pattern_sampling", description="Check the amount of every hundredth sale", params={"every": 100}, **DAILY):
    ForLoopOperator(
        task_id="sample",
        variables={"id": 0},
        init="@id = 1",
        condition="@id <= 1000",
        assign="@id = @id + @[$Package::every]",
        body=[ExecuteSQLOperator(task_id="check", conn_id="shop", sql=AUDIT, parameters=["id"])],
    )

with DAG("pattern_wait_state", description="Total the takings once every till has closed", **DAILY):
    count_open = ExecuteSQLOperator(
        task_id="count_open",
        conn_id="shop",
        sql="select count(*) from till where takings is null",
        result_set="single_row",
        results={0: "open"},
    )
    wait = ForLoopOperator(
        task_id="wait",
        variables={"open": 1},
        condition="@open > 0",
        delay=timedelta(minutes=5),
        timeout=timedelta(hours=6),
        body=[count_open],
    )
    wait >> ExecuteSQLOperator(
        task_id="total", conn_id="shop", sql="insert into day_total (takings) select sum(takings) from till"
    )

PURGE = "delete from basket where id in (select id from basket where abandoned order by id limit 200)"

with DAG("pattern_time_box", description="Purge for at most a quarter of an hour", **DAILY):
    # Unlike timeout=, stop_after= ends the loop in success, and leaves the rest for tomorrow.
    ForLoopOperator(
        task_id="purge",
        variables={"deleted": 1},
        condition="@deleted > 0",
        stop_after=timedelta(minutes=15),
        body=[ExecuteSQLOperator(task_id="delete", conn_id="shop", sql=PURGE, row_count="deleted")],
    )
