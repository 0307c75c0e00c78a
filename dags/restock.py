"""
### Restock: one iteration for each row

Every morning, order more of each product that is running out. A variable adds up the cost from row to row.
"""

from datetime import datetime
from decimal import Decimal

from airflow.sdk import DAG

from airflow_ssis_provider import ExecuteSQLOperator, ExpressionOperator, ForeachADO, declare_variables

RUNNING_OUT = """
select sku, 2 * reorder_level - stock as quantity, cost from product
where stock < reorder_level and sku not in (select sku from purchase)
order by sku
"""

with DAG("restock", schedule="0 6 * * *", start_date=datetime(2026, 1, 1), max_active_runs=1, doc_md=__doc__):
    declare_variables({"total": Decimal(0)})

    with ForeachADO(
        "products",
        conn_id="shop",
        sql=RUNNING_OUT,
        variables={"sku": "", "quantity": 0, "cost": Decimal(0)},
    ) as products:
        order = ExecuteSQLOperator(
            task_id="order",
            conn_id="shop",
            sql="insert into purchase (sku, quantity) values (?, ?)",
            parameters=["sku", "quantity"],
        )
        order >> ExpressionOperator(task_id="add", expression="@total = @total + @quantity * @cost")

    products >> ExecuteSQLOperator(
        task_id="book",
        conn_id="shop",
        sql="insert into spending (run_id, total) values (?, ?)",
        parameters=["System::RunId", "total"],
    )
