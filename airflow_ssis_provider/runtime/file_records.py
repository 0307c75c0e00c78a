"""
The files that a loop with ``only_new`` knows, in the Airflow Variable ``ssis.files.<dag id>.<loop>``.

A task that works on files first names itself in a second Variable. If it is killed, the next run finds its position.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import Variable

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.runtime.other_runs import Instance, last_run
from airflow_ssis_provider.runtime.variables import put_variable, read_variable, variable_key
from airflow_ssis_provider.steps.enumerators.known_files import KnownFiles, Seen
from airflow_ssis_provider.steps.enumerators.new_files import NewFiles

if TYPE_CHECKING:
    from airflow_ssis_provider.runtime.task_host import TaskHost

log = logging.getLogger(__name__)

FORMAT = 1


class VariableRecords:
    """Each parallel batch has a part of its own, which ``finish`` or the next run adds to the whole."""

    def __init__(self, task: TaskHost, ctx: CompileContext) -> None:
        if task.ti.task_id in task.package.repeated:
            message = "only_new cannot work in a mapped task; use one loop, with recurse=True for several folders"
            raise StepError(message, permanent=True, fatal=True)
        self._task, self._ctx, self._codec = task, ctx, task.store(task.ti.task_id)
        self._key = variable_key("files", task.ti.dag_id, ctx.path)
        self._own = Instance(task.ti.run_id, task.ti.task_id, task.map_index)
        self._part = max(task.map_index, 0) if ctx.parallel else 0
        self.place = f"the Airflow Variable {self._key}"

    def take_over(self, run: Run) -> KnownFiles:
        record = self._read(self._key)
        known = KnownFiles.unpack(record) if record else KnownFiles()
        self._gather(known, record.get("parts", 1), keeps=bool(record))
        return known

    def store(self, known: KnownFiles, parts: int = 1) -> None:
        record = {"run_id": self._own.run_id, "parts": parts, **known.packed()}
        self._write(self._key, record, "The files that a loop has finished. Delete it to load them all again.")

    def expect(self, parts: int) -> None:
        self.store(KnownFiles.unpack(self._read(self._key)), parts)

    def claim(self) -> None:
        if (owner := self._read(self._key).get("run_id")) != self._own.run_id:
            since = f"run {owner!r} has taken its files over" if owner else f"{self.place} has been deleted"
            way_out = "leave this run as it is, as the next one loads what is new"
            raise StepError(f"{since} since this run listed them; {way_out}", permanent=True, fatal=True)
        self._write(self._part_key(self._part), {"at_work": list(self._own)}, "A task that is at work on files.")

    def release(self, files: Iterable[Seen]) -> None:
        if (record := self._read(self._key)).get("run_id") != self._own.run_id:
            return
        if self._ctx.parallel and self._own.map_index >= 0:
            self._write(self._part_key(self._part), {"files": list(files)}, "The files that one batch has finished.")
        else:
            known = KnownFiles.unpack(record)
            known.add(files)
            self._gather(known, record["parts"], changed=True)

    def _gather(self, known: KnownFiles, count: int, *, keeps: bool = True, changed: bool = False) -> None:
        """:param keeps: otherwise someone has deleted the whole, to start afresh"""
        keys = map(self._part_key, range(count))
        parts = {key: part for key in keys if (part := self._read(key))}
        for key, part in parts.items() if keeps else ():
            known.add(part["files"] if "files" in part else self._left_by(Instance(*part["at_work"]), key))
        if parts or changed:
            self.store(known, count)
        for key in parts:
            Variable.delete(key)

    def _left_by(self, instance: Instance, key: str) -> list[Seen]:
        if instance == self._own:
            return []  # this task has gone on from its position
        if (run := last_run(self._task, instance)) is None:
            raise StepError(
                f"task {instance.task_id!r} of run {instance.run_id!r} was killed, and its position is gone, so "
                f"nothing says which files it had loaded. Move those away, and delete the Airflow Variable {key}",
                permanent=True,
                fatal=True,
            )
        log.warning("Task %r of run %r was killed; this run goes on from there", instance.task_id, instance.run_id)
        frames, loop = run.frames, cast(LoopExecutable, self._task.package.executables[self._ctx.path])
        for above in reversed([ctx for ctx in self._ctx.outward() if run.root.ctx in ctx.outward()][1:]):
            frames = frames[above.node.name].children if above.node.name in frames else {}
        frame = frames.get(loop.name)
        return cast(NewFiles, self._ctx.memory).learnt(run, loop, frame) if frame else []

    def _part_key(self, part: int) -> str:
        return variable_key("files_part", self._task.ti.dag_id, self._ctx.path, str(part))

    def _read(self, key: str) -> dict[str, Any]:
        if (text := read_variable(key)) is None:
            return {}
        try:
            record: dict[str, Any] = self._codec.loads(text)
            is_newer = record["format"] > FORMAT
        except (ValueError, LookupError, TypeError):
            problem = "is no longer a record of files; restore it, or delete it to load them all again"
        else:
            if not is_newer:
                return record
            problem = "comes from a newer airflow-provider-ssis; upgrade this worker"
        raise StepError(f"the Airflow Variable {key} {problem}", fatal=True)

    def _write(self, key: str, record: dict[str, Any], description: str) -> None:
        put_variable(key, self._codec.dumps_whole({"format": FORMAT, **record}), description)
