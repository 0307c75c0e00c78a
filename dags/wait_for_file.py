"""
### Wait for a file, with a deadline

The warehouse delivers `$SHOP_FILES/inbox/stock_count.csv` some time after five. Look for it every minute, without
holding a worker in between, and fail if it has not come in two hours. Then load it and archive it.
"""

import os
from datetime import datetime, timedelta

from airflow.sdk import DAG, task

from airflow_ssis_provider import DataFlowOperator, DoWhile, FileSystemOperator
from airflow_ssis_provider.dataflow import DatabaseDestination, FlatFileSource

FOLDER = os.environ.get("SHOP_FILES", "/data/shop")
FILE = f"{FOLDER}/inbox/stock_count.csv"

with DAG("wait_for_file", schedule="0 5 * * *", start_date=datetime(2026, 1, 1), max_active_runs=1, doc_md=__doc__):
    with DoWhile(
        "wait",
        condition="!@arrived",
        variables={"arrived": False},
        delay=timedelta(minutes=1),
        timeout=timedelta(hours=2),
    ) as wait:

        @task
        def look(ssis=None):
            ssis.arrived = os.path.exists(FILE)

        look()

    load = DataFlowOperator(
        task_id="load",
        components=[
            FlatFileSource(path=FILE, columns={"sku": str, "counted": int}),
            DatabaseDestination(conn_id="shop", table="stock_count"),
        ],
    )
    archive = FileSystemOperator(
        task_id="archive", operation="move_file", source=FILE, destination=f"{FOLDER}/archive", overwrite=True
    )

    wait >> load >> archive
