"""``only_new``: a loop over files leaves out those that it has finished, and goes on with those that it has begun."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from typing import TYPE_CHECKING, NamedTuple

from airflow_ssis_provider.engine import passes
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.copies import is_small
from airflow_ssis_provider.engine.effects import Effect
from airflow_ssis_provider.engine.interrupts import SaveFailed
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.passes import Pass
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import reports_failure
from airflow_ssis_provider.engine.system import RUN_DATES, RUN_ID
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Status, Step
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.steps import storage
from airflow_ssis_provider.steps.enumerators.known_files import Seen, key_of, stamp_of
from airflow_ssis_provider.steps.enumerators.new_files_checks import check_body, check_place

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable

log = logging.getLogger(__name__)


class _Chosen(NamedTuple):
    location: str
    below: tuple[str, ...]  # its folders below the loop's, and its name
    file: Seen


class NewFiles:
    """The ``Memory`` of a loop over files. ``state["files"]`` has a ``_Chosen`` for each of its items."""

    def __init__(self, ctx: CompileContext, reads_xcom: bool) -> None:
        check_place(ctx, reads_xcom)
        self._ctx = ctx
        self._chosen = Recordset()
        self._conn_id: str | None = None
        self._claimed: Run | None = None
        ctx.acts_outside()

    def check(self, loop: LoopExecutable) -> None:
        check_body(loop)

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
        moved = (file for file in known.begun.values() if file.moved_from and not _is_back(file, present))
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
            begun = filter(None, (Seen(*listed).begun for _, _, listed in frame.state["files"]))
            frame.state["inherited"] = passes.copies(run.values, {key for each in begun for key in each.inherited})

    def iteration_started(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        if "files" not in frame.state or (records := run.host.file_records(self._ctx)) is None:
            return
        if self._claimed is not run:
            records.claim()
            self._claimed = run
        location, _, file = self._current(frame)
        if file.moved_from and not (file.begun and file.begun.has_begun):
            raise StepError(
                f"an earlier run moved {location} away, and then rolled its rows back; put it back for the next run, "
                "or skip this item",
                permanent=True,
            )
        if frame.state.get("file", [None])[0] != frame.index and file.begun:
            log.warning("An earlier run has begun on %s, so the steps that succeeded then do not run again", location)
            passes.put_back(loop, run, frame, file.begun, file.begun.values)
        stamp = (not file.moved_from and self._stamp_now(run, frame, location)) or file.stamp
        if stamp != file.stamp and (frame.outcomes or frame.children):
            log.warning("%s has changed since its iteration began, so all its steps run again", location)
            passes.take(loop, run, frame)
            loop.begin_iteration(run, frame)
        is_same = file.begun and stamp == Seen(*frame.state["files"][frame.index][2]).stamp
        run.values.restore(frame.state["inherited"] | (file.begun.inherited if file.begun and is_same else {}))
        frame.state["file"] = [frame.index, stamp]

    def iteration_ended(self, run: Run, loop: LoopExecutable, frame: Frame, outcome: Outcome) -> None:
        if "files" not in frame.state:
            return
        file = self._unfinished(run, loop, frame) if outcome.failures else None
        ended = file.begun.frame.outcomes if file and file.begun else {}
        if file and len(ended) < len(loop.children) and not any(each.jump for each in ended.values()):
            # A failure that has been let pass is not worth a later run's while once the file has gone.
            is_over = file.moved_from and outcome.status is not Status.FAILURE
            is_over = is_over and (bool(ended) or all(failure.is_skip for failure in outcome.failures))
            frame.remembered.append(list(Seen(*file[:3]) if is_over else file))
        elif not _was_passed_over(loop, frame):
            frame.remembered.append(list(self._current(frame).file[:3]))
            frame.remembered.extend(map(list, self._renamed(run, loop, frame)))
        run.values.restore(frame.state["inherited"])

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

    def _renamed(self, run: Run, loop: LoopExecutable, frame: Frame) -> Iterator[tuple[str, str, str]]:
        """Find the file again if a step has moved it within the loop's folder, where it would look new."""
        location, below, _ = self._current(frame)
        conn_id = frame.state["conn_id"]
        for moved in filter(None, (run.outputs.get(ctx.path) for ctx in loop.uses.nodes if ctx.moves_file)):
            top, path = run.host.path(location, conn_id).parents[len(below) - 1], run.host.path(moved, conn_id)
            folder = storage.plain_name(path.parent)
            is_within = f"{folder}/".startswith(f"{storage.plain_name(top)}/")
            stamp = is_within and not self._stamp_now(run, frame, location) and self._stamp_now(run, frame, moved)
            if stamp:
                yield key_of(folder), key_of(path.name), stamp

    def _unfinished(self, run: Run, loop: LoopExecutable, frame: Frame) -> Seen:
        location, below, file = self._current(frame)
        if frame.state.get("file", [None])[0] != frame.index:
            return file._replace(begun=file.begun or Pass(Frame()))
        begun = passes.take(loop, *passes.reopened(loop, run, frame))
        for key in loop.uses.carried() | run.values.persisted | self._ctx.control_keys:  # the next run has its own
            begun.values.pop(key, None)
        begun.inherited = passes.copies(run.values, _inherited(loop, run, begun))
        may_have = _may_have_moved_it(loop, frame, begun) or _may_have_outlasted(loop, frame)
        if not file.moved_from and may_have and not self._stamp_now(run, frame, location):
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


def _may_have_outlasted(loop: LoopExecutable, frame: Frame) -> bool:
    """Whether such a step may have, in an iteration that has been rolled back. After a kill only the body can tell."""
    acts = [ctx for ctx in loop.uses.nodes if Effect.UNKNOWN in ctx.effects and isinstance(ctx.node, Step)]
    rejects = any(above.event or reports_failure(above.node) for ctx in acts for above in ctx.outward())
    return (
        loop.ctx.transaction is loop.ctx and (frame.state.get("outlasted") == frame.index or not rejects) and bool(acts)
    )


def _is_back(file: Seen, present: Mapping[str, set[str]]) -> bool:
    return not (file.begun and file.begun.has_begun) and file.name in present.get(file.folder, ())


def _inherited(loop: LoopExecutable, run: Run, begun: Pass) -> set[str]:
    """Rows that were staged under one run's batch id or date must be looked for under the same."""
    uses, values = loop.uses, run.values
    read = uses.read_by(set(uses.nodes).difference(uses.to_run(begun.frame))) - uses.settable() - values.persisted
    return {RUN_ID, *RUN_DATES, *(key for key in read if key in values and is_small(values[key]))} & values.keys()


def _was_passed_over(loop: LoopExecutable, frame: Frame) -> bool:
    """Whether a step has turned the file down before any other did anything with it, as when it is not ready."""
    ended = [(child, frame.outcomes.get(child.name)) for child in loop.children]
    worked = (
        child.ctx.effects & (Effect.CHANGES | Effect.UNKNOWN)
        for child, end in ended
        if end and end.status is Status.SUCCESS and not (end.jump or end.skips)
    )
    return any(end is None or end.status is Status.SKIPPED for _, end in ended) and not any(worked)
