"""Start Airflow on a small shop, run the example DAGs, and leave the UI open."""

import argparse
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from dev.demo import CONFIG, DAGS_FOLDER, EXAMPLES, StoppedError, open_shop, run_examples
from dev.servers import Airflow, Database, NotInstalledError, Postgres, RunError, sqlite_database


def start(stack: ExitStack, *, postgres: bool) -> tuple[Airflow, Database]:
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="ssis-demo-")))
    metadata, database = None, sqlite_database(folder / "shop.db")
    if postgres:
        server = stack.enter_context(Postgres(fsync=False))
        metadata, database = server.create_database("airflow"), server.create_database("shop")
    shop = stack.enter_context(open_shop(database, folder / "files"))
    config = {**CONFIG, "core.parallelism": 4}  # LocalExecutor forks all its workers at the start.
    airflow = Airflow(
        DAGS_FOLDER, metadata=metadata, connections=shop.connections, config=config, env=shop.env, standalone=True
    )
    return stack.enter_context(airflow), database


def show(airflow: Airflow, database: Database) -> bool:
    """Run the examples, print what each has loaded, and say whether all went well."""
    width, failed = max(len(example.dag_id) for example in EXAMPLES), 0
    for example, result in run_examples(airflow.api, database):
        if isinstance(result, RunError):
            failed, result = failed + 1, f"FAILED: {result}"
        print(f"  {example.dag_id:{width}}  {result}", flush=True)
    print(f"\n{failed} of the examples failed." if failed else "\nEvery example has succeeded.")
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m dev.demo", description=__doc__)
    parser.add_argument("--once", action="store_true", help="exit once the examples have run")
    parser.add_argument("--postgres", action="store_true", help="use PostgreSQL for Airflow and the shop, not SQLite")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    succeeded = False
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        print("Starting Airflow...", flush=True)
        airflow, database = start(stack, postgres=options.postgres)
        address = f"{airflow.url} (user admin, password admin)"
        print(f"Running {len(EXAMPLES)} example DAGs. Watch them at {address}\n", flush=True)
        succeeded = show(airflow, database)
        if not options.once:
            print(f"The shop's database is {database.sqlalchemy_uri.partition('?')[0]}")
            print(f"Airflow is at {address}. Ctrl-C stops it.", flush=True)
            signal.pause()
    return 0 if succeeded else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (NotInstalledError, StoppedError, TimeoutError) as error:
        sys.exit(str(error))
    except httpx.HTTPError as error:
        sys.exit(f"Could not sign in to Airflow: {error!r}")
