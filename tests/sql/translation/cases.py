"""Reads the cases, and compares results. They are plain T-SQL, so a SQL Server can run them too."""

import datetime as dt
import math
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
FIXED_TABLES, CHANGING_TABLES = (HERE / "tables.sql").read_text().split("\nGO\n")
PROCEDURE = {
    "postgres": "CREATE PROCEDURE fill(n int, x text) LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (n, x, 0); END'",
    "mariadb": "CREATE PROCEDURE fill(n int, x text) INSERT INTO t VALUES (n, x, 0)",
    "tsql": "CREATE PROCEDURE fill @n int, @x varchar(5) AS INSERT INTO t VALUES (@n, @x, 0)",
}


class Case(NamedTuple):
    sql: str
    expected: str
    refused_by: list[str]

    @property
    def batches(self):
        return self.sql.split(" GO ")

    @property
    def writes(self):
        return bool(re.search(r"\b(?:INSERT|UPDATE|DELETE|MERGE|CREATE|ALTER|DROP|TRUNCATE|INTO|fill)\b", self.sql))

    def holds(self, rows):
        lines = [re.findall(r"'.*?'(?=, |$)|[^, ]+", line) for line in self.expected.split(" | ") if line]
        wanted, found = ([each for row in table for each in (*row, "|")] for table in (lines, rows))
        return len(wanted) == len(found) and all(map(_same, wanted, found))


def _same(wanted, found):
    if isinstance(found, dt.timedelta):  # as MySQL's drivers give a time
        found = (dt.datetime.min + found).time()
    if found is None or isinstance(found, str | dt.date | dt.time):
        return wanted == found == "|" or wanted == ("NULL" if found is None else f"'{found}'")
    if not re.fullmatch(r"[-\d.]+", wanted):
        return False
    return math.isclose(found, float(wanted), rel_tol=1e-15) if isinstance(found, float) else found == Decimal(wanted)


def _read(name, form):
    for line in (HERE / name).read_text().splitlines():
        if line and not line.startswith("#"):
            sql, _, result = line.partition(" =>")
            expected, _, targets = result.partition(" ! ")
            yield Case(form.format(sql), expected.strip(), targets.split())


CASES = [*_read("values.txt", "SELECT {} FROM one"), *_read("statements.txt", "{}")]
