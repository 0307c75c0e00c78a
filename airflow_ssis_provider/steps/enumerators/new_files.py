"""``only_new``: a loop over files leaves out those that it has finished, and goes on with those that it has begun."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Effect
from airflow_ssis_provider.engine.interrupts import SaveFailed
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.passes import Pass
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Loop, Mode, Status
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.steps import storage
from airflow_ssis_provider.steps.enumerators.known_files import Seen, key_of, stamp_of

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable

log = logging.getLogger(__name__)


class _Chosen(NamedTuple):
    location: str
    file: Seen


class NewFiles:
    """The ``Memory`` of a loop over files. ``state["files"]`` has a ``_Chosen`` for each of its items."""

    def __init__(self, ctx: CompileContext) -> None:
        for above in ctx.outward():
            if isinstance(above.node, Loop) and above.node.mode is Mode.TASKS:
                raise ctx.refuse('mode="tasks" cannot honour only_new; use the default mode')
            if above is not ctx and (above.parallel or above.event or above is ctx.transaction):
                raise ctx.refuse(
                    f"only_new cannot work inside {above.title}, which is parallel, a transaction or a handler; "
                    "make it the outer loop, with recurse=True for several folders"
                )
        self._ctx = ctx
        self._chosen = Recordset()
        self._conn_id: str | None = None
        self._claimed: Run | None = None
        ctx.acts_outside()

    def choose(
        self,
        run: Run,
        top: storage.Location,
        listing: Sequence[storage.FolderEntry],
        wanted: Sequence[storage.FolderEntry],
        conn_id: str | None,
    ) -> list[storage.FolderEntry]:
        """Of the files that are wanted, give those that are new, after any that an earlier run has begun."""
        if (records := run.host.file_records(self._ctx)) is None:
            return list(wanted)
        known, start = records.take_over(run), storage.plain_name(top)
        folders = {each: key_of("/".join((start, *each))) for each in {entry.folders for entry in listing}}
        present: dict[str, set[str]] = {}
        for entry in listing:
            present.setdefault(folders[entry.folders], set()).add(key_of(entry.name))
        new = []
        for entry in wanted:
            size, modified = storage.size_and_time(top, entry)
            file = Seen(folders[entry.folders], key_of(entry.name), _stamp(top, size, modified))
            if known.horizon and file.folder not in known.listed and modified / 1e9 <= known.horizon:
                raise StepError(
                    f"{entry.within(top)} is so old that only_new may have forgotten its folder; if its files are "
                    f'new, set "horizon" to 0 in {records.place}',
                    permanent=True,
                )
            if not known.has_done(file):
                new.append((entry, file._replace(begun=known.progress_of(file))))
        known.prune(present, len(new), time.time())
        records.store(known)
        log.info("%d of %d files are new or changed", len(new), len(wanted))
        new.sort(key=lambda pair: pair[1].begun is None)  # before another file replaces what its steps have left
        self._chosen = Recordset([str(entry.within(top)), list(file)] for entry, file in new)
        self._conn_id = conn_id
        return [entry for entry, _ in new]

    def started(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        if self._chosen:
            frame.state["files"], frame.state["conn_id"], self._chosen = self._chosen, self._conn_id, Recordset()

    def iteration_started(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        if "files" not in frame.state or (records := run.host.file_records(self._ctx)) is None:
            return
        if self._claimed is not run:
            records.claim()
            self._claimed = run
        location, file = self._current(frame)
        if frame.state.get("file", [None])[0] != frame.index and file.begun:
            log.warning("An earlier run has begun on %s, so the steps that succeeded then do not run again", location)
            loop.passes.put_back(run, frame, file.begun, file.begun.values)
        # A file that was mended for a resume is the one that gets loaded.
        to_run = loop.passes.to_run(frame)
        if not any(ctx.loads and ctx not in to_run for ctx in loop.passes.to_run(Frame())):
            with suppress(FileNotFoundError):
                path = run.host.path(location, frame.state["conn_id"])
                file = file._replace(stamp=_stamp(path, *run.interrupts.call(storage.size_and_time, path)))
        frame.state["file"] = [frame.index, file.stamp]

    def iteration_ended(self, run: Run, loop: LoopExecutable, frame: Frame, outcome: Outcome) -> None:
        if "files" not in frame.state:
            return
        file = self._unfinished(run, loop, frame) if outcome.failures else None
        ended = file.begun.frame.outcomes if file and file.begun else {}
        if file and len(ended) < len(loop.children) and not any(each.jump for each in ended.values()):
            frame.remembered.append(list(file))
        elif not _was_passed_over(loop, frame):
            frame.remembered.append(list(self._current(frame).file._replace(begun=None)))

    def keep(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        claimed, self._claimed = self._claimed is run, None
        if (claimed or frame.remembered or self._ctx.parallel) and (records := run.host.file_records(self._ctx)):
            with suppress(SaveFailed):  # the claim then stands, and the commit markers will tell
                run.prepare_save()
                records.release(self.learnt(run, loop, frame))

    def learnt(self, run: Run, loop: LoopExecutable, frame: Frame) -> list[Seen]:
        under_way = frame.inside and frame.state.get("file", [None])[0] == frame.index
        return [*map(Seen._make, frame.remembered), *([self._unfinished(run, loop, frame)] if under_way else ())]

    def _current(self, frame: Frame) -> _Chosen:
        location, file = frame.state["files"][frame.index]
        index, stamp = frame.state.get("file", (None, ""))
        return _Chosen(location, Seen(*file)._replace(stamp=stamp) if index == frame.index else Seen(*file))

    def _unfinished(self, run: Run, loop: LoopExecutable, frame: Frame) -> Seen:
        file, trial = self._current(frame).file, run.trial()
        if frame.state.get("file", [None])[0] != frame.index:
            return file._replace(begun=file.begun or Pass(Frame()))
        trial.notes, trial.outputs, frames = dict(run.notes), dict(run.outputs), {loop.name: copy.deepcopy(frame)}
        loop.reopen_body(trial, frames, Outcome(Status.FAILURE))
        begun = loop.passes.take(trial, frames[loop.name])
        for key in loop.passes.carried() | run.values.persisted | self._ctx.control_keys:  # the next run has its own
            begun.values.pop(key, None)
        return file._replace(begun=begun)


def _stamp(path: storage.Location, size: int, nanoseconds: int) -> str:
    """A bucket's listing may give milliseconds, where a question about one object gives whole seconds."""
    return stamp_of(size, nanoseconds // 10**9 if storage.in_bucket(path) else nanoseconds)


def _was_passed_over(loop: LoopExecutable, frame: Frame) -> bool:
    """Whether a step has turned the file down before any other did anything with it, as when it is not ready."""
    ended = [(child, frame.outcomes.get(child.name)) for child in loop.children]
    worked = (
        child.ctx.effects & (Effect.CHANGES | Effect.UNKNOWN)
        for child, end in ended
        if end and end.status is Status.SUCCESS and not (end.jump or end.skips)
    )
    return any(end is None or end.status is Status.SKIPPED for _, end in ended) and not any(worked)
