"""A loop's counts and durations, for Airflow's StatsD or OpenTelemetry backend."""

from __future__ import annotations

from collections import defaultdict
from datetime import timedelta
from typing import Any

from airflow.providers.common.compat.sdk import Stats

_SAMPLES = 100  # between two reports, so that a quick loop does not flood the backend


class Metrics:
    def __init__(self, ti: Any, path: str) -> None:
        self._tags = {"dag_id": ti.dag_id, "loop": path}
        self._counts: dict[str, int] = defaultdict(int)
        self._seconds: list[float] = []

    def iteration(self, state: str, seconds: float) -> None:
        self._counts[state] += 1
        self._seconds.append(seconds)

    def report(self) -> None:
        for state, count in self._counts.items():
            Stats.incr(f"ssis.loop.iterations.{state}", count, tags=self._tags)
        for seconds in self._seconds[:: 1 + len(self._seconds) // _SAMPLES]:
            Stats.timing("ssis.loop.iteration_duration", timedelta(seconds=seconds), tags=self._tags)
        self._counts.clear()
        self._seconds.clear()

    def loop_ended(self, status: str, seconds: float) -> None:
        Stats.timing("ssis.loop.duration", timedelta(seconds=seconds), tags=self._tags | {"state": status})
