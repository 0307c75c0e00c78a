"""One real Airflow on PostgreSQL, with default scheduler settings, that times DAG runs."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from dev.servers import Airflow, Database, MariaDB, Postgres, Run, sqlite_database
from dev.servers.delay import delayed

_FILE = """\
from airflow.sdk import DAG
from dev.bench.dags.{job.module} import {job.function}

with DAG({job.dag_id!r}):
    {job.function}({job.count}, {job.arguments})
"""


@dataclass(frozen=True)
class Job:
    """A DAG made by a function in ``dev.bench.dags``, which takes the count and then ``arguments``."""

    module: str
    function: str
    count: int
    arguments: str = ""

    @property
    def dag_id(self) -> str:
        return re.sub(r"\W+", "_", f"{self.function} {self.arguments} {self.count}")

    def write(self, folder: Path) -> None:
        """Each has a file of its own, since every task parses its file again."""
        (folder / f"{self.dag_id}.py").write_text(_FILE.format(job=self))


@dataclass(frozen=True)
class Rig:
    """The DAGs know ``databases`` by their connections' ids, and ``folder`` as the Variable ``bench``."""

    airflow: Airflow
    databases: dict[str, Database]
    folder: Path

    @property
    def database(self) -> Database:
        return self.databases["bench"]

    def run(self, job: Job, conn_id: str = "bench") -> Run:
        self.databases[conn_id].query("delete from done" if conn_id == "sqlite" else "truncate done")
        return self.airflow.api.trigger(job.dag_id).wait(timeout=1800)

    def time_inserts(self, job: Job, *, ordered: bool = True, steps: str = "ab", conn_id: str = "bench") -> float:
        """Time a run from its start to its end. Each iteration must have inserted a row for each step, in order."""
        details = self.run(job, conn_id).details()
        rows = self.databases[conn_id].query(f"select step, i from done order by {'' if ordered else 'i, '}position")
        if rows != [(step, i) for i in range(job.count) for step in steps]:
            raise AssertionError(f"{job.dag_id} has left the wrong rows, or the right ones out of order")
        start, end = (datetime.fromisoformat(details[key]) for key in ("start_date", "end_date"))
        return (end - start).total_seconds()


@contextmanager
def open_rig(jobs: Iterable[Job]) -> Iterator[Rig]:
    warm_up = Job("inserts", "operator", 1)
    jobs = {warm_up, *jobs}
    with (
        TemporaryDirectory() as name,
        Postgres() as server,
        MariaDB(fsync=True) as maria,
        delayed(server.port, 0.002) as far,
    ):
        folder, database = Path(name), server.create_database()
        databases = {"bench": database, "mariadb": maria.create_database(), "sqlite": sqlite_database(folder / "db")}
        for each in databases.values():
            position = "integer primary key" if each.kind == "sqlite" else "serial"
            each.query(f"create table done (position {position}, step text, i integer)")
        databases["far"] = replace(database, uri=database.uri.replace(f":{server.port}/", f":{far}/"))
        database.query("create table given as select generate_series(0, 9999) id, generate_series(0, 9999) v")
        database.query("alter table given add primary key (id)")
        (folder / "dags").mkdir()
        for job in jobs:
            job.write(folder / "dags")
        with Airflow(
            folder / "dags",
            metadata=server.create_database(),
            connections=databases,
            config={"dag_processor.refresh_interval": 3600},
            env={"PYTHONPATH": str(Path(__file__).parents[2]), "AIRFLOW_VAR_BENCH": name},
        ) as airflow:
            for job in jobs:  # so that no run competes with the parsing of another
                airflow.api.wait_for_dag(job.dag_id, timeout=300)
            rig = Rig(airflow, databases, folder)
            rig.time_inserts(warm_up)
            yield rig
