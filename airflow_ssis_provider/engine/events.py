"""Event handlers. As in SSIS, an event goes to the handler of its source and then to that of each container above."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.outcome import Failure, Outcome
from airflow_ssis_provider.engine.system import guid
from airflow_ssis_provider.model.nodes import Event, Status

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.run import Run

_ERROR_CODE = -1073548784  # 0xC002F210, which SSIS gives when a task's statement fails
_EXECUTION_STATUS = {Status.FAILURE: 1, Status.COMPLETION: 2}


class Fired(NamedTuple):
    failed: list[Outcome]  # of the handlers that had errors themselves
    propagated: bool

    def charge(self, outcome: Outcome) -> None:
        """Count the handlers' errors with those of the event's source."""
        for handler in self.failed:
            outcome.errors += handler.errors
            outcome.cause = handler.cause if handler.fatal and not outcome.fatal else outcome.cause or handler.cause
            if outcome.status is Status.FAILURE:
                outcome.failures = [*outcome.failures, *handler.failures]


def fire(
    run: Run, source: CompileContext, event: Event, failure: Failure | None = None, status: Status | None = None
) -> Fired:
    failed = []
    for ctx in source.outward():
        if handler := ctx.handlers.get(event):
            scope = handler.ctx.scope
            for name, value in _facts(run, source, failure, status).items():
                run.values[scope.key(f"System::{name}")] = value
            with run.shield():
                if (outcome := handler.execute(run, {})).errors:
                    failed.append(outcome)
            if not handler.ctx.reader("System::Propagate")(run.values):
                return Fired(failed, propagated=False)
        if ctx.event:
            break  # what happens in a handler must not set off that handler again
    return Fired(failed, propagated=True)


def _facts(run: Run, source: CompileContext, failure: Failure | None, status: Status | None) -> dict[str, object]:
    return {
        "SourceName": source.node.label or source.node.name,
        "SourceDescription": source.node.description,
        "SourceID": _id(run, source),
        "SourceParentGUID": _id(run, source.parent) if source.parent else "",
        "EventHandlerStartTime": datetime.now(UTC),
        "ErrorCode": _ERROR_CODE if failure else 0,
        "ErrorDescription": failure.message if failure else "",
        "ExecutionStatus": _EXECUTION_STATUS.get(status or Status.SUCCESS, 0),
    }


def _id(run: Run, ctx: CompileContext) -> str:
    own = [name for name in ("System::PackageID", "System::TaskID") if name in ctx.scope.declared]
    return str(ctx.reader(own[0])(run.values)) if own else guid(ctx.path)
