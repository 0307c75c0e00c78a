"""
The items whose failures were tolerated in a DAG that persists a variable.

Its watermark may have passed them, so no later run would meet them. An Airflow Variable lists them until one has.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING, Any

from airflow.sdk import Variable

from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.position import Frame, item_digest
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.runtime.variables import read_variable, variable_key

if TYPE_CHECKING:
    from airflow_ssis_provider.runtime.task_host import TaskHost

log = logging.getLogger(__name__)

FORMAT = 1
LISTED = "listed"  # in place of a run's id, for the items of every run
_LARGEST = 8 << 20  # MySQL's column takes 16 MiB, after encryption
_MESSAGE = 500

# A failure as a loop's output has it, with its ``loop`` and ``run_id``. One that can run again by itself also has the
# item's ``values`` and ``columns``, their ``digest``, and the ``first_run_id`` in which it failed. It is ``ahead`` if
# the watermark has not passed it.
Entry = dict[str, Any]


def key(dag_id: str) -> str:
    return variable_key("failed", dag_id)


def load(dag_id: str) -> list[Entry]:
    if (text := read_variable(key(dag_id))) is None:
        return []
    try:
        record = Codec().loads(text)
        if record["format"] > FORMAT:
            raise StepError(f"Airflow Variable {key(dag_id)!r} comes from a newer airflow-provider-ssis; upgrade it")
        return [entry | {"loop": entry["loop"], "run_id": entry["run_id"]} for entry in record["items"]]
    except (ValueError, LookupError, TypeError) as error:
        message = f"Airflow Variable {key(dag_id)!r} is no longer a list of failed items ({error!r})"
        raise StepError(f"{message}; correct it, or delete it to dismiss them all") from None


def entries(run_id: str, run: Run, outcome: Outcome, frame: Frame) -> list[Entry]:
    """Describe the iterations that had a failure in a task's node, which need not be a loop itself."""
    node, found = run.root, []
    items, columns = frame.failed_items.copy(), getattr(frame.state.get("items"), "columns", ())
    if frame.inside and isinstance(node, LoopExecutable) and node.driver.replays:  # an optional loop ended here
        items.append(node.driver.item(run, frame))
    moves = node.ctx.writes | run.values.written
    failures = (failure for failure in outcome.failures if failure.iterations)
    for number, (iteration, (first, *_)) in enumerate(groupby(failures, lambda failure: failure.iterations[0])):
        entry = first.summary() | {"loop": iteration.loop, "run_id": run_id}
        entry |= {name: entry[name][:_MESSAGE] for name in ("error", "message")}
        if number < len(items) and iteration.loop == node.ctx.path:
            entry |= {"digest": item_digest(items[number]), "columns": list(columns), "values": items[number]}
            entry["watermarks"] = [pair for pair in first.watermarks if pair[0] in moves] or list(first.watermarks)
        found.append(entry)
    return found


def items(listed: Iterable[Entry], loop: str, run_id: str) -> Recordset:
    """Choose what a rerun takes. It saves no watermark, so the next run would repeat an item that is still ahead."""
    own = (each for each in listed if each["loop"] == loop and "values" in each)
    asked = [each for each in own if run_id in (LISTED, each["run_id"], each.get("first_run_id"))]
    chosen = [each for each in asked if not each.get("ahead")]
    if len(chosen) < len(asked):
        log.warning(
            "%d items are left to the next ordinary run, as no watermark has passed them", len(asked) - len(chosen)
        )
    if len(shapes := {tuple(each["columns"]) for each in chosen}) > 1:
        raise StepError(f"the listed items of {loop!r} have differing columns; run those of one run at a time")
    return Recordset((each["values"] for each in chosen), next(iter(shapes), ()))


def still_open(task: TaskHost, frame: Frame) -> list[dict[str, Any]]:
    """Give the failures of earlier runs that this run's loop has not met again, for its output."""
    loop, again = task.executable.ctx.path, set(frame.run_again)
    own = (each for each in load(task.ti.dag_id) if each["loop"] == loop and each["run_id"] != task.ti.run_id)
    shown = ("iteration", "item", "step", "error", "message", "run_id")
    found = [{name: each.get(name) for name in shown} for each in own if each.get("digest") not in again]
    if found:
        log.warning("%s", f"{len(found):,} items that failed in earlier runs have not run again. {_advice(task)}")
    return found


def update(task: TaskHost, run: Run, fresh: list[Entry], run_again: set[tuple[str, str]]) -> None:
    """
    Call it before a watermark moves.

    :param run_again: the loop and the digest of each listed item that this run has met
    """
    dag_id = task.ti.dag_id
    before = load(dag_id)
    # This run's own entries are from an earlier try, or from before it was cleared.
    kept = [e for e in before if e["run_id"] != task.ti.run_id and (e["loop"], e.get("digest")) not in run_again]
    first = {(e["loop"], e["digest"]): e.get("first_run_id", e["run_id"]) for e in before if "digest" in e}
    saves, watermarks = not task.is_rerun and task.dag_run.run_type != "backfill", set(run.values.watermarks())
    for entry in kept if saves else ():
        entry.pop("ahead", None)  # or this run would have met it
    for entry in fresh:
        if watermarks.intersection(entry.pop("watermarks", ())) and saves:
            entry["ahead"] = True
        known = first.get((entry["loop"], entry.get("digest")), entry["run_id"])
        kept.append(entry if known == entry["run_id"] else entry | {"first_run_id": known})
    if not kept:
        if before:
            Variable.delete(key(dag_id))
        return
    lines = ",\n".join(Codec().dumps(entry) for entry in kept)
    if len(lines) > _LARGEST:
        raise StepError(f"{len(kept):,} failed items are too many to list, so no watermark moves. {_advice(task)}")
    text = f'{{"format": {json.dumps(FORMAT)}, "items": [\n{lines}\n]}}'
    Variable.set(key(dag_id), text, "Items that failed and have not run again. Remove one to dismiss it.")
    log.warning("%s", f"{len(kept):,} failed items are listed. {_advice(task)}")


def _advice(task: TaskHost) -> str:
    how = json.dumps({"ssis_rerun": LISTED})
    return f"Trigger the DAG with {how}, or dismiss them in the Airflow Variable {key(task.ti.dag_id)}."
