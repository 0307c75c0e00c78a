"""
### Backfill: one iteration for each day

Sales can be corrected afterwards, so every night, total the last few days again. Trigger it with more `days` to go
further back. Each day is replaced in one transaction. A day that fails does not hold up the others: the run ends red,
and clearing its failed tasks totals only that day.
"""

from datetime import date, datetime

from airflow.sdk import DAG

from airflow_ssis_provider import DateRangeEnumerator, ExecuteSQLOperator, Expr, Foreach

REPLACE_DAY = """
delete from daily_sales where day = @start;
insert into daily_sales (day, sales, revenue)
select sold_on, count(*), sum(amount) from sale where sold_on = @start group by sold_on;
"""

with DAG("backfill_sales", schedule="@daily", start_date=datetime(2026, 1, 1), params={"days": 4}, doc_md=__doc__):
    recent = DateRangeEnumerator(
        start=Expr('(DT_DBDATE) DATEADD("day", -@[$Package::days], @[System::LogicalDate])'),
        end=Expr("(DT_DBDATE) @[System::LogicalDate]"),
    )
    with Foreach("days", enumerator=recent, variables={"start": date}, transaction="iteration", keep_going=True):
        ExecuteSQLOperator(task_id="replace", conn_id="shop", sql=REPLACE_DAY, parameters=["start"])
