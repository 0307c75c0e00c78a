"""
### Load and archive

Every hour, load each `orders*.csv` in `$SHOP_FILES/inbox` into the table `order_line`, and move it to `archive`.

A file has the columns `order_id`, `ordered_on`, `sku`, `quantity` and `unit_price`. Rows that cannot be read go to
`rejected_line` with the reason. Rows that are already loaded are passed over, so a file may safely arrive twice.

A file that has changed in the last minute may still be growing, and is left for the next run. One that cannot be loaded
stays in the inbox and fails the run, once the others are done. One that was loaded but not archived is only archived.
"""

import os
from datetime import date, datetime, timedelta

from airflow.sdk import DAG

from airflow_ssis_provider import DataFlowOperator, ExecuteSQLOperator, FileEnumerator, FileSystemOperator, Foreach
from airflow_ssis_provider.dataflow import DatabaseDestination, DerivedColumn, FlatFileSource, Lookup

FOLDER = os.environ.get("SHOP_FILES", "/data/shop")

TABLES = """
create table if not exists order_line (
    order_id integer, ordered_on date, sku text, quantity integer, unit_price numeric, total numeric, file text,
    primary key (order_id, sku)
);
create table if not exists rejected_line (file text, line text, reason text);
"""

with DAG(
    "load_and_archive",
    schedule="@hourly",
    start_date=datetime(2026, 1, 1),
    max_active_runs=1,
    doc_md=__doc__,
    tags=["ssis", "data flow"],
):
    create = ExecuteSQLOperator(task_id="create_tables", conn_id="shop", sql=TABLES)

    inbox = FileEnumerator(
        f"{FOLDER}/inbox", "orders*.csv", name_form="name", only_new=True, settle=timedelta(minutes=1)
    )
    with Foreach("files", enumerator=inbox, variables={"file": ""}, keep_going=True) as files:
        load = DataFlowOperator(
            task_id="load",
            components=[
                FlatFileSource(
                    name="read",
                    path=FOLDER + "/inbox/{{ ssis.file }}",
                    columns={
                        "order_id": int,
                        "ordered_on": date,
                        "sku": "DT_WSTR,20",
                        "quantity": int,
                        "unit_price": "DT_NUMERIC,10,2",
                    },
                    on_error="redirect",
                    on_truncation="redirect",
                ),
                DerivedColumn(
                    name="price", columns={"sku": "UPPER(TRIM(sku))", "total": "quantity * unit_price", "file": "@file"}
                ),
                Lookup(
                    name="known",
                    conn_id="shop",
                    table="order_line",
                    keys=["order_id", "sku"],
                    cache=False,
                    no_match="redirect",
                ),
                DatabaseDestination(name="insert", input="known.no_match", conn_id="shop", table="order_line"),
                DerivedColumn(name="label", input="read.error", columns={"file": "@file"}),
                DatabaseDestination(
                    name="reject",
                    conn_id="shop",
                    table="rejected_line",
                    columns={"file": "file", "line": "ErrorRow", "reason": "ErrorDescription"},
                ),
            ],
        )
        archive = FileSystemOperator(
            task_id="archive",
            operation="move_file",
            source=FOLDER + "/inbox/{{ ssis.file }}",
            destination=f"{FOLDER}/archive",
            overwrite=True,
        )
        load >> archive

    create >> files
