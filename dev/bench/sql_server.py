"""Loads into the server that SSIS_TEST_MSSQL names, beside pandas with fast_executemany."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from airflow_ssis_provider import Expr, FileEnumerator
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from dev.bench import report
from dev.bench.dataflow import run_alone, sales_flow, write_sales
from dev.servers import Database, SqlServer
from dev.servers.sql_server import DRIVERS

_TABLE = "create table sales (id int, customer varchar(20), qty int, price numeric(10, 2), day date)"
_DIGEST = (
    "select count(*), sum(cast(id as bigint) * qty), sum(price), count(distinct customer), "
    "sum(cast(datediff(day, '2024-01-01', day) as bigint)) from sales"
)


def _odbc() -> Any:
    from airflow.providers.odbc.hooks.odbc import OdbcHook

    return OdbcHook("peer").get_conn()


def _pandas(paths: list[Path]) -> None:
    import pandas as pd
    from sqlalchemy import create_engine

    engine = create_engine("mssql+pyodbc://", creator=_odbc, fast_executemany=True)
    for path in paths:
        pd.read_csv(path, parse_dates=["day"]).to_sql("sales", engine, if_exists="append", index=False)
    engine.dispose()


def _timed(database: Database, load: Callable[[], None]) -> tuple[float, object]:
    database.query("truncate table sales")
    began = time.perf_counter()
    load()
    return time.perf_counter() - began, database.query(_DIGEST)


def main(rows: int = 300_000, files: int = 200) -> None:
    os.environ["AIRFLOW__PROVIDERS_ODBC__ALLOW_DRIVER_IN_EXTRA"] = "True"
    with SqlServer() as server, tempfile.TemporaryDirectory() as name:
        folder, database = Path(name), server.create_database()
        database.query(_TABLE)
        uris = {driver: server.through(database, driver).uri for driver in DRIVERS}
        os.environ["AIRFLOW_CONN_PEER"] = uris["pyodbc"]
        large = write_sales(folder / "large.txt", 0, rows)
        small = [write_sales(folder / f"{number:04}.csv", number * 100, 100) for number in range(files)]
        control = ForeachControl(enumerator=FileEnumerator(name, "*.csv"), mappings={0: "file"})
        cases = {
            f"{rows:,} rows": ([large], sales_flow(str(large))),
            f"{files:,} files of 100 rows": (
                small,
                Loop(name="files", control=control, children=(sales_flow(Expr("@file")),)),
            ),
        }
        _pandas(small[:1])  # imports are not timed, on either side
        report.header("Loading SQL Server", "CSV", "pandas with `fast_executemany`", *DRIVERS)
        for title, (paths, node) in cases.items():
            peer, expected = _timed(database, partial(_pandas, paths))
            cells = []
            for uri in uris.values():
                os.environ["AIRFLOW_CONN_BENCH"] = uri
                run_alone(sales_flow(str(small[0])))
                own, found = _timed(database, partial(run_alone, node))
                assert found == expected, f"{title}: the rows differ"
                cells.append(f"{own:.1f} s ({peer / own:.1f}x)")
            report.row(title, f"{peer:.1f} s", *cells)


if __name__ == "__main__":
    main()
