"""
### API paging: repeat until there is no cursor

Every day, read the supplier's price list from the HTTP connection `supplier`. The cursor is a variable, so a run that
fails goes on from the page that it had reached. A nested loop saves each page's rows.
"""

from datetime import datetime
from decimal import Decimal

from airflow.sdk import DAG, Connection, task

from airflow_ssis_provider import DoWhile, ExecuteSQLOperator, ForeachADO

SAVE = "insert into supplier_price (sku, price) values (?, ?) on conflict (sku) do update set price = excluded.price"

with DAG("page_prices", schedule="@daily", start_date=datetime(2026, 1, 1), max_active_runs=1, doc_md=__doc__):
    with DoWhile("pages", condition='@cursor != ""', variables={"cursor": ""}, max_iterations=10_000):

        @task(retries=2, retry_delay=5)
        def fetch(ssis=None):
            import httpx

            supplier = Connection.get("supplier")
            response = httpx.get(f"{supplier.host}/prices", params={"cursor": ssis.cursor}, timeout=30)
            page = response.raise_for_status().json()
            ssis.cursor = page["next"] or ""
            return page["items"]

        with ForeachADO("prices", source=fetch(), variables={"sku": "", "price": Decimal(0)}):
            ExecuteSQLOperator(task_id="save", conn_id="shop", sql=SAVE, parameters=["sku", "price"])
