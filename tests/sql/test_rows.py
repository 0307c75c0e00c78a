import sqlite3
from types import SimpleNamespace

import pytest

from airflow_ssis_provider.sql.rows import FETCH_ROWS, Rows


@pytest.mark.parametrize(
    ("narrow", "wide", "most"), [(0, 0, 0), (3, 0, 0), (12_345, 0, 0), (0, 90, 24), (6_000, 2_000, 500)]
)
def test_a_batch_holds_few_wide_rows_wherever_they_begin(narrow, wide, most):
    cursor = sqlite3.connect(":memory:").execute(
        "with recursive n(i) as (select 1 union all select i + 1 from n limit ?) select i from n", [narrow + wide]
    )
    large = "x" * 2**20  # shared, so that the test itself needs little memory
    cursor.row_factory = lambda _, row: (row[0], large if row[0] > narrow else "")
    driver = SimpleNamespace(row_converter=lambda description: None)
    batches = list(Rows(cursor, driver, lambda: None).batches())
    assert [row[0] for batch in batches for row in batch] == list(range(1, narrow + wide + 1))
    assert all(0 < len(batch) <= FETCH_ROWS and sum(bool(row[1]) for row in batch) <= most for batch in batches)
    cursor.connection.close()
