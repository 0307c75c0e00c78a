"""
### Drain: repeat until nothing is left

Every ten minutes, move the web shop's queue of clicks to their archive, a thousand to a transaction, so that no lock
is held for long. If clicks come faster than they can be moved, `stop_after` ends the run before the next is due.
"""

from datetime import datetime, timedelta

from airflow.sdk import DAG

from airflow_ssis_provider import DoWhile, ExecuteSQLOperator

with DAG("drain_clicks", schedule="*/10 * * * *", start_date=datetime(2026, 1, 1), max_active_runs=1, doc_md=__doc__):
    with DoWhile(
        "drain",
        condition="@moved > 0",
        variables={"moved": 0},
        transaction="iteration",
        stop_after=timedelta(minutes=8),
    ):
        copy = ExecuteSQLOperator(
            task_id="copy",
            conn_id="shop",
            sql="insert into click_archive select * from click order by id limit 1000",
        )
        copy >> ExecuteSQLOperator(
            task_id="delete",
            conn_id="shop",
            sql="delete from click where exists (select 1 from click_archive done where done.id = click.id)",
            row_count="moved",
        )
