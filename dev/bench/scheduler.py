"""Our loops beside Airflow's own ways to loop, with a body of two committed inserts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from dev.bench import report
from dev.bench.rig import Job, Rig


@dataclass(frozen=True)
class Case:
    """A peer with fewer iterations than ours has its time scaled up."""

    title: str
    peer: Job
    ours: Job
    target: float
    ordered: bool = True
    steps: str = "ab"

    @property
    def jobs(self) -> tuple[Job, Job]:
        return self.peer, self.ours


_LOOP, _HOOK = Job("peers", "looped_group", 30), Job("peers", "hook_run", 10_000)
_PEERS = {
    "looped_group": "`.loop()`",
    "mapped_group": "mapped task group",
    "hook_run": "one task, `hook.run`",
    "raw_cursor": "one task, raw cursor",
    "raw_read_write": "one task, raw cursor",
}
CASES = {
    "defaults": Case("30 iterations, defaults", _LOOP, Job("inserts", "group", 30), 10),
    "each": Case("30 iterations, `batch_size=1`", _LOOP, Job("inserts", "group", 30, "batch_size=1"), 2.5),
    "tasks": Case('30 iterations, `mode="tasks"`', _LOOP, Job("inserts", "group", 30, "mode='tasks'"), 0.9),
    "parallel": Case(
        "1,000 independent items, `parallel=4`",
        Job("peers", "mapped_group", 30),
        Job("inserts", "items", 1000, "parallel=4"),
        50,
        ordered=False,
    ),
    "long": Case("10,000 iterations, defaults", _HOOK, Job("inserts", "group", 10_000), 10),
    "operator": Case("10,000 iterations, loop operator", _HOOK, Job("inserts", "operator", 10_000), 10),
    "floor": Case(
        "100,000 iterations, one batch",
        Job("peers", "raw_cursor", 100_000),
        Job("inserts", "group", 100_000, "batch_size=100_000"),
        2,
    ),
    "read": Case(
        "10,000 iterations that read a row and then write, loop operator",
        Job("peers", "raw_read_write", 10_000),
        Job("inserts", "read_write", 10_000),
        1.2,
        steps="b",
    ),
}


def table(rig: Rig, cases: Sequence[Case]) -> None:
    report.header("On a real scheduler", "Case", "Peer", "Its time", "Ours", "Speed-up", "Target")
    timed = cache(rig.time_inserts)
    for case in cases:
        theirs, ours = (
            timed(job, ordered=case.ordered, steps=case.steps) * case.ours.count / job.count for job in case.jobs
        )
        scaled = f", scaled from {case.peer.count} items" if case.peer.count != case.ours.count else ""
        target = f"{case.target}x, {report.verdict(theirs / ours >= case.target)}"
        peer = _PEERS[case.peer.function] + scaled
        report.row(case.title, peer, f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.2f}x", target)
