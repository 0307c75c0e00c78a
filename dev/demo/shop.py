"""The shop: its database, its folder of files, and its supplier."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dev.demo.supplier import serve_prices
from dev.servers import Database

PRODUCTS = [  # sku, name, price, cost, stock, reorder level
    ("BEAN", "Coffee beans", 12.5, 7.25, 4, 20),
    ("COCO", "Cocoa", 6.0, 3.5, 31, 10),
    ("FILT", "Paper filters", 3.25, 1.5, 12, 30),
    ("GRND", "Hand grinder", 42.0, 24.0, 9, 5),
    ("KETL", "Kettle", 35.5, 19.75, 1, 4),
    ("MUG", "Mug", 8.0, 2.75, 58, 25),
    ("TEA", "Green tea", 5.75, 2.25, 40, 15),
]
SALES, SALES_A_DAY, CLICKS, BASKETS = 1200, 40, 2500, 1500

_ORDERS = "order_id,ordered_on,sku,quantity,unit_price\n"
_FILES = {
    "orders_1.csv": f"{_ORDERS}1,2026-01-05,bean,2,12.50\n1,2026-01-05,filt,1,3.25\n2,2026-01-05,mug,4,8.00\n",
    "orders_2.csv": f"{_ORDERS}3,2026-01-06,tea,3,5.75\n4,2026-01-06,ketl,one,35.50\n",
    "stock_count.csv": "sku,counted\n" + "".join(f"{sku},{stock}\n" for sku, *_, stock, _ in PRODUCTS),
}


@dataclass(frozen=True)
class Shop:
    """``connections`` and ``env`` are what an Airflow needs to run the examples."""

    database: Database
    folder: Path
    supplier_url: str

    @property
    def connections(self) -> dict[str, str]:
        return {"shop": self.database.uri, "supplier": json.dumps({"conn_type": "http", "host": self.supplier_url})}

    @property
    def env(self) -> dict[str, str]:
        return {"SHOP_FILES": str(self.folder), "NO_PROXY": "127.0.0.1"}


@contextmanager
def open_shop(database: Database, folder: Path) -> Iterator[Shop]:
    """Fill an empty SQLite or PostgreSQL database and a folder, and serve the supplier's API meanwhile."""
    _seed(database)
    for name in ("inbox", "archive"):
        (folder / name).mkdir(parents=True)
    for name, text in _FILES.items():
        (file := folder / "inbox" / name).write_text(text)
        os.utime(file, (time.time() - 3600,) * 2)  # or it would count as still growing
    with serve_prices([{"sku": sku, "price": cost} for sku, _, _, cost, *_ in PRODUCTS]) as url:
        yield Shop(database, folder, url)


def _seed(database: Database) -> None:
    for statement in Path(__file__).with_name("schema.sql").read_text().split(";"):
        database.query(statement)
    _insert(database, "product", PRODUCTS)
    _insert(database, "sale", [_sale(number) for number in range(1, SALES + 1)])
    _insert(database, "click", [(n, f"/product/{PRODUCTS[n % len(PRODUCTS)][0]}") for n in range(CLICKS)])
    _insert(database, "basket", [(n, n % 3 > 0) for n in range(BASKETS)])
    _insert(database, "till", [(1, 812.5), (2, 640.25), (3, 97.0)])


def _sale(number: int) -> tuple[object, ...]:
    """The last of them are today's, so that there is always something recent to load."""
    day = datetime.now(UTC).date() - timedelta(days=(SALES - number) // SALES_A_DAY)
    (sku, _, price, *_), quantity = PRODUCTS[number % len(PRODUCTS)], number % 3 + 1
    return number, day.isoformat(), sku, quantity, quantity * price


def _insert(database: Database, table: str, rows: Sequence[Sequence[object]]) -> None:
    markers = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
    database.query(f"insert into {table} values {markers}", *(value for row in rows for value in row))
