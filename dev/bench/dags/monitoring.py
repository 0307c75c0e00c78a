"""Loops for timing the records behind the Loops tab."""

from airflow_ssis_provider import ForLoopOperator
from airflow_ssis_provider.monitoring.recorder import Recorder
from dev.bench.dags import inserts


def recording(count: int, shape: str, on: bool) -> None:
    if not on:
        Recorder.node_started = lambda *arguments: None  # each task has a process of its own
    getattr(inserts, shape)(count)


def idle(count: int) -> None:
    ForLoopOperator(task_id="loop", **inserts.counting(count), body=lambda: None)
