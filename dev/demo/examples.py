"""What each example should leave in the shop's database, and how to run them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import httpx

from airflow_ssis_provider.steps.scripts.sdk import find_sdk
from dev.demo.shop import BASKETS, CLICKS, PRODUCTS, SALES, SALES_A_DAY
from dev.servers import Client, Database, Run, RunError, wait_until

T = TypeVar("T")

DAGS_FOLDER = Path(__file__).parents[2] / "dags"
CONFIG = {
    "scheduler.use_job_schedule": False,  # Otherwise unpausing a DAG starts a second run beside ours.
    "scheduler.scheduler_health_check_threshold": 90,
    "workers.execution_api_timeout": 60,  # On a busy machine the API server's first answers take more than 5 s.
}
SCHEDULER_PATIENCE = 120  # A scheduler that is only busy counts as unhealthy too, until its next heartbeat.


class StoppedError(Exception):
    """A part of Airflow has gone, so no example can finish."""


@dataclass(frozen=True)
class Example:
    """
    :param query: gives one row, which is ``expected`` after one run
    :param summary: puts that row into words
    """

    dag_id: str
    query: str
    expected: tuple[object, ...]
    summary: str

    def loaded(self, database: Database) -> str:
        """Say what the example has loaded, or raise if that is wrong."""
        (found,) = database.query(self.query)
        if found != self.expected:
            raise RunError(f"{self.query} gave {found}, not {self.expected}")
        return self.summary.format(*found)


EXAMPLES = [
    Example(
        "restock",
        "select count(*), sum(quantity), (select total from spending) from purchase",
        (3, 91, 471.25),
        "{} purchase orders for {} items, costing {}",
    ),
    Example(
        "backfill_sales",
        "select count(*), sum(sales) from daily_sales",
        (4, 4 * SALES_A_DAY),
        "{} days totalled, with {} sales",
    ),
    Example(
        "drain_clicks",
        "select count(*), (select count(*) from click) from click_archive",
        (CLICKS, 0),
        "{:,} clicks archived, {} left",
    ),
    Example("incremental_sales", "select count(*) from sale_fact", (SALES,), "{:,} new sales copied"),
    Example(
        "page_prices",
        "select count(*) from supplier_price join product using (sku) where supplier_price.price = cost",
        (len(PRODUCTS),),
        "{} prices read from the supplier's API",
    ),
    Example(
        "wait_for_file",
        "select count(*) from stock_count join product using (sku) where counted = stock",
        (len(PRODUCTS),),
        "{} stock counts loaded",
    ),
    Example(
        "load_and_archive",
        "select count(*), count(distinct file), (select count(*) from rejected_line) from order_line",
        (4, 2, 1),
        "{} order lines from {} files, {} rejected",
    ),
    Example(
        "imported_package",
        "select count(*), sum(quantity) from restock_order",
        (3, 45),
        "{} orders for {} items, by a .dtsx package",
    ),
    Example(
        "pattern_fixed_subset",
        "select count(*), (select sku from best_seller where place = 1) from best_seller",
        (3, "GRND"),
        "{} best sellers, led by {}",
    ),
    Example("pattern_sampling", "select count(*) from audit where correct", (10,), "{} sampled sales are correct"),
    Example("pattern_wait_state", "select max(takings) from day_total", (1549.75,), "every till closed, with {}"),
    Example("pattern_time_box", "select count(*) from basket", (BASKETS // 3,), "abandoned baskets purged, {} kept"),
]
if find_sdk():
    EXAMPLES.append(
        Example(
            "imported_script",
            "select count(*), (select label from shelf_label where sku = 'MUG') from shelf_label",
            (len(PRODUCTS), "Mug £8.00"),
            "{} labels such as {!r}, by a package's C# script",
        )
    )


def run_examples(
    api: Client, database: Database, examples: Sequence[Example] = EXAMPLES, timeout: float = 900
) -> Iterator[tuple[Example, str | RunError]]:
    """Start the examples together, and yield each with what it has loaded, or with what went wrong."""

    def start(example: Example) -> Run:
        api.wait_for_dag(example.dag_id, timeout)
        return api.trigger(example.dag_id)

    def finish(example: Example, run: Run) -> str:
        wait_until(partial(_has_ended, run), example.dag_id, timeout, interval=1)
        run.wait()
        return example.loaded(database)

    runs = [_try(start, example) for example in examples]
    for example, run in zip(examples, runs, strict=True):
        yield example, run if isinstance(run, RunError) else _try(finish, example, run)


def _try(action: Callable[..., T], *arguments: object) -> T | RunError:
    """One example's trouble is no reason to leave out the others. An Airflow that has gone is."""
    try:
        return action(*arguments)
    except RunError as error:
        return error
    except TimeoutError as error:
        return RunError(str(error))
    except httpx.ConnectError as error:
        raise StoppedError("Airflow's API server has stopped") from error
    except httpx.HTTPError as error:
        return RunError(f"Airflow did not carry out {error.request.method} {error.request.url.path}: {error!r}")


def _has_ended(run: Run) -> bool:
    if run.details()["state"] in ("success", "failed"):
        return True
    try:
        wait_until(partial(_is_scheduling, run.api), "a heartbeat", SCHEDULER_PATIENCE, interval=1)
    except TimeoutError:  # `airflow standalone` would carry on without it
        raise StoppedError("Airflow's scheduler has stopped") from None
    return False


def _is_scheduling(api: Client) -> bool:
    return bool(api.get("/monitor/health")["scheduler"]["status"] == "healthy")
