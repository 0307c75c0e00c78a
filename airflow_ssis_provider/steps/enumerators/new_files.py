"""``only_new``: a loop over files leaves out those that it has finished, and goes on with those that it has begun."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from typing import TYPE_CHECKING, NamedTuple

from airflow_ssis_provider.engine import passes
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Effect
from airflow_ssis_provider.engine.interrupts import SaveFailed
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.passes import Pass
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.staging import check_shared
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Loop, Mode, Status, Step
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.steps import storage
from airflow_ssis_provider.steps.enumerators.known_files import Seen, key_of, stamp_of

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable

log = logging.getLogger(__name__)


class _Chosen(NamedTuple):
    location: str
    below: tuple[str, ...]  # its folders below the loop's, and its name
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

    def check(self, loop: LoopExecutable) -> None:
        ctx, uses = self._ctx, loop.uses
        if loop.node.max_error_count != 1:
            check_shared(ctx, uses.nodes, "with only_new, a file")
        for key in sorted(uses.set_by(uses.nodes) & ctx.scope.by_key.keys()):
            if ctx.scope.by_key[key].declaration.persist and uses.only_added_to(key):
                raise ctx.refuse(
                    f"only_new remembers a file even if its run fails, but what it has added to "
                    f"{ctx.short_name(key)!r} would then be lost; keep that total in a table"
                )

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
        moved = (file for file in known.begun.values() if file.moved_from)
        gone = (file for file in moved if file.folder == key_of("/".join((start, *file.moved_from[:-1]))))
        new = [(storage.FolderEntry(file.moved_from[:-1], file.moved_from[-1], "file", None), file) for file in gone]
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
        self._chosen = Recordset(
            [str(entry.within(top)), (*entry.folders, entry.name), list(file)] for entry, file in new
        )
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
        location, _, file = self._current(frame)
        if frame.state.get("file", [None])[0] != frame.index and file.begun:
            log.warning("An earlier run has begun on %s, so the steps that succeeded then do not run again", location)
            passes.put_back(loop, run, frame, file.begun, file.begun.values)
        stamp = (not file.moved_from and self._stamp_now(run, frame, location)) or file.stamp
        if stamp != file.stamp and (frame.outcomes or frame.children):
            log.warning("%s has changed since its iteration began, so all its steps run again", location)
            passes.take(loop, run, frame)
            loop.begin_iteration(run, frame)
        frame.state["file"] = [frame.index, stamp]

    def iteration_ended(self, run: Run, loop: LoopExecutable, frame: Frame, outcome: Outcome) -> None:
        if "files" not in frame.state:
            return
        file = self._unfinished(run, loop, frame) if outcome.failures else None
        ended = file.begun.frame.outcomes if file and file.begun else {}
        if file and len(ended) < len(loop.children) and not any(each.jump for each in ended.values()):
            # A failure that has been let pass is not worth a later run's while once the file has gone.
            is_over = file.moved_from and outcome.status is not Status.FAILURE
            frame.remembered.append(list(Seen(*file[:3]) if is_over else file))
        elif not _was_passed_over(loop, frame):
            frame.remembered.append(list(self._current(frame).file[:3]))

    def keep(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        claimed, self._claimed = self._claimed is run, None
        if (claimed or frame.remembered or self._ctx.parallel) and (records := run.host.file_records(self._ctx)):
            with suppress(SaveFailed):  # the claim then stands, and the commit markers will tell
                run.prepare_save()
                records.release(self.learnt(run, loop, frame))

    def learnt(self, run: Run, loop: LoopExecutable, frame: Frame) -> list[Seen]:
        under_way = frame.inside and frame.state.get("file", [None])[0] == frame.index
        return [*starmap(Seen, frame.remembered), *([self._unfinished(run, loop, frame)] if under_way else ())]

    def _current(self, frame: Frame) -> _Chosen:
        location, below, listed = frame.state["files"][frame.index]
        file, (index, stamp) = Seen(*listed), frame.state.get("file", (None, ""))
        return _Chosen(location, below, file._replace(stamp=stamp) if index == frame.index else file)

    def _stamp_now(self, run: Run, frame: Frame, location: str) -> str | None:
        path = run.host.path(location, frame.state["conn_id"])
        with suppress(FileNotFoundError):
            return _stamp(path, *storage.size_and_time(path))
        return None

    def _unfinished(self, run: Run, loop: LoopExecutable, frame: Frame) -> Seen:
        location, below, file = self._current(frame)
        if frame.state.get("file", [None])[0] != frame.index:
            return file._replace(begun=file.begun or Pass(Frame()))
        begun = passes.take(loop, *passes.reopened(loop, run, frame))
        for key in loop.uses.carried() | run.values.persisted | self._ctx.control_keys:  # the next run has its own
            begun.values.pop(key, None)
        if not file.moved_from and _may_have_moved_it(loop, frame, begun) and not self._stamp_now(run, frame, location):
            file = file._replace(moved_from=below)
        return file._replace(begun=begun)


def _stamp(path: storage.Location, size: int, nanoseconds: int) -> str:
    """A bucket's listing may give milliseconds, where a question about one object gives whole seconds."""
    return stamp_of(size, nanoseconds // 10**9 if storage.in_bucket(path) else nanoseconds)


def _may_have_moved_it(loop: LoopExecutable, frame: Frame, begun: Pass) -> bool:
    """Whether it is the steps that have succeeded, and no failure path, that may have taken a file away."""
    to_run, failed = loop.uses.to_run(begun.frame), Status.FAILURE in {each.status for each in frame.outcomes.values()}
    acts = [ctx for ctx in loop.uses.nodes if Effect.UNKNOWN in ctx.effects and isinstance(ctx.node, Step)]
    handled = failed and any(above.event for ctx in acts for above in ctx.outward())
    again = (name for name, outcome in frame.outcomes.items() if outcome.status is Status.SUCCESS)
    return any(ctx not in to_run for ctx in acts) and not handled and begun.frame.outcomes.keys() >= set(again)


def _was_passed_over(loop: LoopExecutable, frame: Frame) -> bool:
    """Whether a step has turned the file down before any other did anything with it, as when it is not ready."""
    ended = [(child, frame.outcomes.get(child.name)) for child in loop.children]
    worked = (
        child.ctx.effects & (Effect.CHANGES | Effect.UNKNOWN)
        for child, end in ended
        if end and end.status is Status.SUCCESS and not (end.jump or end.skips)
    )
    return any(end is None or end.status is Status.SKIPPED for _, end in ended) and not any(worked)
