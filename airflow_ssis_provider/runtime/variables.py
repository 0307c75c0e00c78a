"""Airflow Variables, as the place for what must outlast a run or a clear."""

from __future__ import annotations

import hashlib

from airflow.sdk import Variable

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.runtime.compat import fetch_variable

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
        return fetch_variable(key)
    except Exception as error:
        raise StepError(f"the Airflow Variable {key!r} cannot be read just now: {error}", fatal=True) from error
