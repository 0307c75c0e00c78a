"""``persist=True``: variables that pass from one run to the next, as Airflow Variables."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from airflow.sdk.log import mask_secret

from airflow_ssis_provider.exceptions import ExpressionError, StepError
from airflow_ssis_provider.expressions.dates import is_clock
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.variables import Scope, Variable, shorten
from airflow_ssis_provider.runtime.variables import put_variable, read_variable

log = logging.getLogger(__name__)

FORMAT = 1


def persisted(scope: Scope) -> Iterator[Variable]:
    return (variable for variable in list(scope.by_key.values()) if variable.declaration.persist)


def load(dag_id: str, scope: Scope) -> dict[str, Any]:
    """Return the values that earlier runs left, by key, and under ``<key>/from`` the run that left each."""
    found = {}
    for variable in persisted(scope):
        name, key = _name(dag_id, variable), variable.symbol.key
        record = _read(name)
        found[f"{key}/from"] = record.get("run_id")
        if "value" in record:
            mask_secret(record["value"], name)  # Airflow has masked only the record as a whole
            try:
                found[key] = variable.coerce(Codec().loads(json.dumps(record["value"])))
            except ExpressionError as error:
                raise StepError(f"Airflow Variable {name!r}: {error}; correct it, or delete it to start over") from None
    return found


def save(dag_run: Any, scope: Scope, values: Mapping[str, Any], origin: Mapping[str, Any]) -> dict[str, str]:
    """Return the Airflow Variable that each was saved in, by key."""
    saved = {}
    for variable in persisted(scope):
        name, key = _name(dag_run.dag_id, variable), variable.symbol.key
        if dag_run.run_type == "backfill":
            log.info("A backfill does not move %s", name)
        elif _is_newer(record := _read(name), dag_run, origin.get(f"{key}/from")):
            log.info("%s stays as the newer run %s left it", name, record["run_id"])
        else:
            record = {"format": FORMAT, "run_id": dag_run.run_id, "run_after": dag_run.run_after.isoformat()}
            if values[key] is None:
                log.warning("%s is NULL for the next run", name)
            text = json.dumps({"value": _readable(variable, values[key]), **record})
            put_variable(name, text, f"Carried between runs of {dag_run.dag_id}; delete it to reset.")
            saved[key] = name
    return saved


def moved_since(dag_run: Any, scope: Scope, origin: Mapping[str, Any]) -> str | None:
    """Say which other run has saved a variable since this one read it, if any has."""
    for variable in persisted(scope):
        name = _name(dag_run.dag_id, variable)
        mover = _read(name).get("run_id")
        if mover not in (None, dag_run.run_id, origin.get(f"{variable.symbol.key}/from")):
            return f"run {mover!r} has moved {name}"
    return None


def _name(dag_id: str, variable: Variable) -> str:
    return f"ssis.{dag_id}.{shorten(variable.symbol.name)}"


def _read(name: str) -> dict[str, Any]:
    """Read our record, or a bare value that someone has typed in its place."""
    if (text := read_variable(name)) is None:
        return {}
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    if not (isinstance(record, dict) and "format" in record):
        return {"value": record if isinstance(record, list | dict) else text}
    if record["format"] > FORMAT:
        raise StepError(f"Airflow Variable {name!r} comes from a newer airflow-provider-ssis; upgrade this worker")
    return record


def _is_newer(record: Mapping[str, Any], dag_run: Any, read_from: str | None) -> bool:
    if "run_after" not in record or datetime.fromisoformat(record["run_after"]) <= dag_run.run_after:
        return False
    # A scheduled run that starts late, from the value that a manual run left, has moved on from that value.
    return bool(record["run_id"] != read_from or dag_run.clear_number)


def _readable(variable: Variable, value: Any) -> Any:
    """A typed variable knows its type, so its text is enough; that is also what people can edit."""
    offset = value.utcoffset() if isinstance(value, datetime) else None
    unusual = offset is not None and (is_clock(value) or offset.seconds % 60)
    if variable.type.data_type is None or isinstance(value, int | float | str | None) or unusual:
        return json.loads(Codec().dumps(value))
    return value.isoformat() if isinstance(value, datetime) else str(value)
