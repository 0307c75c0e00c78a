import random
import tracemalloc

from airflow_ssis_provider.model.recordset import Recordset


def test_wide_rows_are_not_all_held_in_memory():
    def row(number):
        return number, random.Random(number).randbytes(1 << 20)

    tracemalloc.start()
    try:
        rows = Recordset(map(row, range(150)), ["id", "blob"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 120 << 20
    assert [rows[number] for number in (0, 75, 149)] == [row(0), row(75), row(149)]
