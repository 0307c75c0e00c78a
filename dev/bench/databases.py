"""What commit markers cost and gain on each database, with a loop operator and two inserts."""

from dev.bench import report
from dev.bench.rig import Job, Rig

_TARGETS = {
    "bench": ("PostgreSQL", 20_000),
    "far": ("PostgreSQL, 2 ms away", 3_000),
    "mariadb": ("MariaDB", 10_000),
    "sqlite": ("SQLite", 3_000),
}


def _jobs(conn_id: str) -> list[Job]:
    count, where = _TARGETS[conn_id][1], f"conn_id={conn_id!r}"
    ours = [Job("inserts", "operator", count, where + more) for more in ("", ", exactly_once=False")]
    return [Job("peers", "raw_cursor", count, where), *ours]


JOBS = [job for conn_id in _TARGETS for job in _jobs(conn_id)]


def table(rig: Rig) -> None:
    report.header("On each database", "Database", "Iterations", "Raw cursor", "Defaults", "`exactly_once=False`")
    for conn_id, (title, count) in _TARGETS.items():
        raw, *ours = (rig.time_inserts(job, conn_id=conn_id) for job in _jobs(conn_id))
        report.row(title, f"{count:,}", f"{raw:.1f} s", *(f"{own:.1f} s ({raw / own:.2f}x)" for own in ours))
