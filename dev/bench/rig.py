"""One real Airflow on PostgreSQL, with default scheduler settings, that times DAG runs."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from dev.servers import Airflow, Database, Postgres, Run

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
    """The DAGs know ``database`` as the connection ``bench``, and ``folder`` as the Variable ``bench``."""

    airflow: Airflow
    database: Database
    folder: Path

    def run(self, job: Job) -> Run:
        self.database.query("truncate done")
        return self.airflow.api.trigger(job.dag_id).wait(timeout=1800)

    def time_inserts(self, job: Job, *, ordered: bool = True, steps: str = "ab") -> float:
        """Time a run from its start to its end. Each iteration must have inserted a row for each step, in order."""
        details = self.run(job).details()
        rows = self.database.query(f"select step, i from done order by {'' if ordered else 'i, '}position")
        if rows != [(step, i) for i in range(job.count) for step in steps]:
            raise AssertionError(f"{job.dag_id} has left the wrong rows, or the right ones out of order")
        start, end = (datetime.fromisoformat(details[key]) for key in ("start_date", "end_date"))
        return (end - start).total_seconds()


@contextmanager
def open_rig(jobs: Iterable[Job]) -> Iterator[Rig]:
    warm_up = Job("inserts", "operator", 1)
    jobs = {warm_up, *jobs}
    with TemporaryDirectory() as name, Postgres() as server:
        folder, database = Path(name), server.create_database()
        database.query("create table done (position serial, step text, i integer)")
        database.query("create table given as select generate_series(0, 9999) id, generate_series(0, 9999) v")
        database.query("alter table given add primary key (id)")
        (folder / "dags").mkdir()
        for job in jobs:
            job.write(folder / "dags")
        with Airflow(
            folder / "dags",
            metadata=server.create_database(),
            connections={"bench": database},
            config={"dag_processor.refresh_interval": 3600},
            env={"PYTHONPATH": str(Path(__file__).parents[2]), "AIRFLOW_VAR_BENCH": name},
        ) as airflow:
            for job in jobs:  # so that no run competes with the parsing of another
                airflow.api.wait_for_dag(job.dag_id, timeout=300)
            rig = Rig(airflow, database, folder)
            rig.time_inserts(warm_up)
            yield rig
