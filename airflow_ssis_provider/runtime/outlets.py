"""Asset events. A step in a body has no task of its own, so its loop emits them for the step's successes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from airflow.sdk import Asset, AssetAlias

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Status, Step
from airflow_ssis_provider.runtime.compat import partition_keys

if TYPE_CHECKING:
    from airflow_ssis_provider.runtime.task_host import TaskHost


class AssetEvent(TypedDict):
    extra: dict[str, Any]
    partitions: set[str]
    asset: dict[str, Any]  # the asset's own extra


AssetEvents = dict[tuple[str, str, str], AssetEvent]  # by alias (or ""), asset name and URI


class OutletObserver(Observer):
    """:param events: for each step, the ``outlet_events`` of its latest try"""

    def __init__(self, declared: Mapping[str, Any]) -> None:
        self._declared = declared
        self.events: dict[str, Any] = {}

    def node_ended(self, run: Run, node: Executable, outcome: Outcome, seconds: float) -> None:
        path = node.ctx.path
        if path in self._declared and node is not run.root and _has_worked(node, outcome):
            due = {path: described(self.events.pop(path, {}))}
            run.databases.when_settled(node.ctx, lambda kept: add(run.notes, due) if kept else None)


def pending(notes: dict[str, Any]) -> dict[str, AssetEvents]:
    """Give the events that a position's steps have left to be emitted, by path."""
    events: dict[str, AssetEvents] = notes.setdefault("outlets", {})
    return events


def add(notes: dict[str, Any], due: Mapping[str, AssetEvents]) -> None:
    for path, events in due.items():
        _merge(pending(notes).setdefault(path, {}), events)


def _merge(known: AssetEvents, events: AssetEvents) -> None:
    """A task emits one event for an asset, so where extras have the same key the latest stands."""
    for key, event in events.items():
        merged = known.setdefault(key, _event({}, (), event["asset"]))
        merged["extra"].update(event["extra"])
        merged["partitions"].update(event["partitions"])


def emit(task: TaskHost, run: Run, outcome: Outcome) -> None:
    """Leave Airflow only the outlets that are due, with their events, for when the task succeeds."""
    operator: Any = task.context["task"]
    if not operator.outlets:
        return
    node, package = task.executable, task.package
    worked = _has_worked(node, outcome) and not node.is_disabled(run)
    own = package.own_outlets(operator) if worked else []
    due = [*own, *(outlet for path in pending(run.notes) for outlet in package.step_outlets.get(path, ()))]
    operator.outlets = [outlet for outlet in operator.outlets if outlet in due]
    merged: AssetEvents = {}
    for events in pending(run.notes).values():
        _merge(merged, events)
    for (alias, name, uri), event in merged.items():
        asset, accessors = Asset(name=name, uri=uri, extra=event["asset"]), task.context["outlet_events"]
        if alias:
            accessors[AssetAlias(alias)].add(asset, extra=event["extra"])
        else:
            accessors[asset].extra.update(event["extra"])
            partition_keys(accessors[asset]).update(event["partitions"])


def _has_worked(node: Executable, outcome: Outcome) -> bool:
    """A forced success has not. A container's tolerated failures do not count against it."""
    forced = outcome.failures and (isinstance(node.node, Step) or node.node.force_result)
    return outcome.status in (Status.SUCCESS, Status.COMPLETION) and not forced


def described(accessors: Any) -> AssetEvents:
    found = {}
    for outlet, accessor in accessors.items():
        if isinstance(outlet, Asset):
            found["", outlet.name, outlet.uri] = _event(accessor.extra, partition_keys(accessor), {})
        for event in accessor.asset_alias_events:
            key = (event.source_alias_name, event.dest_asset_key.name, event.dest_asset_key.uri)
            found[key] = _event(event.extra, (), event.dest_asset_extra)
    return found


def _event(extra: Mapping[str, Any], partitions: Iterable[str], asset: Mapping[str, Any]) -> AssetEvent:
    return {"extra": dict(extra), "partitions": set(partitions), "asset": dict(asset)}
