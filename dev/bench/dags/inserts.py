"""Our loops around two inserts."""

from typing import Any

from airflow_ssis_provider import ExecuteSQLOperator, Foreach, ForLoop, ForLoopOperator, ItemEnumerator
from dev.bench.dags import READ, TWO_INSERTS


def counting(count: int, name: str = "i") -> dict[str, Any]:
    return {"variables": {name: 0}, "condition": f"@{name} < {count}", "assign": f"@{name} = @{name} + 1"}


def _body(conn_id: str = "bench") -> list[ExecuteSQLOperator]:
    a, b = (
        ExecuteSQLOperator(task_id=step, conn_id=conn_id, sql=sql.format("?"), parameters=["i"])
        for step, sql in TWO_INSERTS.items()
    )
    a >> b
    return [a, b]


def group(count: int, **options: Any) -> None:
    with ForLoop("loop", **counting(count), **options):
        _body()


def items(count: int, **options: Any) -> None:
    enumerator = ItemEnumerator(list(range(count)))
    with Foreach("loop", enumerator=enumerator, variables={"i": 0}, mappings={0: "i"}, **options):
        _body()


def operator(count: int, conn_id: str = "bench", **options: Any) -> None:
    ForLoopOperator(task_id="loop", **counting(count), body=_body(conn_id), **options)


def read_write(count: int) -> None:
    read = ExecuteSQLOperator(
        task_id="read",
        conn_id="bench",
        sql=READ.format("?"),
        parameters=["i"],
        result_set="single_row",
        results={0: "v"},
    )
    write = ExecuteSQLOperator(task_id="write", conn_id="bench", sql=TWO_INSERTS["b"].format("?"), parameters=["v"])
    ForLoopOperator(task_id="loop", **counting(count) | {"variables": {"i": 0, "v": 0}}, body=[read, write])
