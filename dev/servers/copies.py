"""Gives a DAG a long past in seconds, by copying real runs within a metadata database on PostgreSQL."""

from collections.abc import Iterable

from dev.servers.client import Run
from dev.servers.database import Database

_EARLIER = "{} - n * interval '1 hour'"
_RUN_ID = "'copy_' || n"


def copy_run(metadata: Database, run: Run, hours: Iterable[int]) -> None:
    """Copy a run, with its task instances and XComs, to ``copy_<n>`` at each number of hours before it."""
    numbers, own = list(hours), "t.dag_id = ? and t.run_id = ?"

    def copy(table: str, dates: list[str], where: str = own, **changes: str) -> None:
        changes |= {name: _EARLIER.format(f"t.{name}") for name in dates}
        pairs = ", ".join(f"'{name}', {value}" for name, value in changes.items())
        row = f"jsonb_populate_record(t, jsonb_build_object({pairs}))"
        source = f"{table} t, unnest(?::int[]) n, {row} copied"
        metadata.query(
            f"insert into {table} select copied.* from {source} where {where}", numbers, run.dag_id, run.run_id
        )

    def new(column: str) -> str:
        return f"md5(t.{column}::text || n)"

    ends = ["start_date", "end_date"]
    copy("dag_run", ["run_after", "logical_date", *ends], id="nextval('dag_run_id_seq')", run_id=_RUN_ID)
    copy("task_instance", ends, id=new("id"), run_id=_RUN_ID)
    if metadata.query("select to_regclass('xcom_v2')") == [(None,)]:
        number = f"(select id from dag_run r where r.dag_id = t.dag_id and r.run_id = {_RUN_ID})"
        copy("xcom", ["timestamp"], run_id=_RUN_ID, dag_run_id=number)
    else:
        where = f"t.task_instance_id in (select id from task_instance t where {own})"
        copy("xcom_v2", ["timestamp"], where, id=new("id"), task_instance_id=new("task_instance_id"))
    metadata.query("analyze")
