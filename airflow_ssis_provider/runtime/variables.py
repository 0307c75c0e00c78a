"""Airflow Variables, as the place for what must outlast a run or a clear."""

from __future__ import annotations

import hashlib
from contextlib import suppress

from airflow.sdk import Variable
from airflow.sdk.exceptions import AirflowRuntimeError

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.runtime import compat

LARGEST_VARIABLE = 8 << 20  # MySQL's column takes 16 MiB, after encryption

_KEY_COLUMN = 250


def variable_key(*parts: str) -> str:
    """Name an Airflow Variable of ours, in no more characters than its table allows."""
    key = ".".join(["ssis", *parts])
    digest = hashlib.blake2b(key.encode(), digest_size=8).hexdigest()
    return key if len(key) <= _KEY_COLUMN else key[: _KEY_COLUMN - len(digest)] + digest


def read_variable(key: str) -> str | None:
    """Return a Variable, or None if it is certain that there is none."""
    if (text := Variable.get(key, default=None)) is not None:
        return str(text)
    try:
        return compat.fetch_variable(key)
    except Exception as error:
        raise StepError(f"the Airflow Variable {key!r} cannot be read just now: {error}", fatal=True) from error


def put_variable(key: str, text: str, description: str) -> None:
    """Outside strict mode MySQL cuts a value that is too long, so a large one is tried under another key first."""
    if len(text) > LARGEST_VARIABLE and not _fits(variable_key("trial", key), text):
        raise StepError(
            f"the Airflow Variable {key!r} would hold {len(text) >> 20} MiB, which the metadata database has not "
            "taken whole (MySQL's limit is about 12); keep large values in a recordset, a table or a file",
            fatal=True,
        )
    compat.put_variable(key, text, description)


def _fits(key: str, text: str) -> bool:
    try:
        compat.put_variable(key, text, "A trial of a value's size, which can be deleted.")
        return compat.fetch_variable(key) == text
    except AirflowRuntimeError:
        return False
    finally:
        with suppress(AirflowRuntimeError):
            Variable.delete(key)
