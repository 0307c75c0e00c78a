"""Run the examples on CeleryExecutor, with Redis and two workers that share no folder but the DAGs'. Then kill one."""

import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from dev import demo
from dev.chaos import trial
from dev.chaos.faults import Faults
from dev.demo.__main__ import show
from dev.servers import Airflow, NotInstalledError, Postgres, RunError


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="ssis-cluster-")))
        for dags in (demo.DAGS_FOLDER, trial.DAGS_FOLDER):
            shutil.copytree(dags, folder / "dags", dirs_exist_ok=True)
        server = stack.enter_context(Postgres(fsync=False))
        shop = stack.enter_context(demo.open_shop(server.create_database(), folder / "shop"))
        target = server.create_database()
        trial.create_tables(target)
        print("Starting Airflow, Redis and two workers...", flush=True)
        airflow = Airflow(
            folder / "dags",
            metadata=server.create_database(),
            connections={**shop.connections, "target": target},
            config={**demo.CONFIG, **trial.DEATHS},
            env=shop.env,
            workers=2,
        )
        stack.enter_context(airflow)
        examples_pass = show(airflow, shop.database)

        run = airflow.api.trigger("parallel", {"pause": 0.1}).wait()
        hosts = {ti["hostname"] for ti in run.task_instances("loop.iterations")}
        print(f"\nparallel=4 has run on {' and '.join(sorted(hosts))}\n", flush=True)

        faults = Faults(airflow, server, server, target, Random(1))
        report = trial.Trial(faults).run(["once", "parallel"], [Faults.kill_worker] * 2)
        print(report)
    return 0 if examples_pass and len(hosts) == 2 and not report.problems else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (NotInstalledError, RunError, demo.StoppedError) as error:
        sys.exit(str(error))
