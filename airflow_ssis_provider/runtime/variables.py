"""Airflow Variables, as the place for what must outlast a run or a clear."""

from __future__ import annotations

import hashlib

from airflow.sdk import Variable

from airflow_ssis_provider.exceptions import StepError

_KEY_COLUMN = 250


def variable_key(*parts: str) -> str:
    """Name an Airflow Variable of ours, in no more characters than its table allows."""
    key = ".".join(["ssis", *parts])
    digest = hashlib.blake2b(key.encode(), digest_size=8).hexdigest()
    return key if len(key) <= _KEY_COLUMN else key[: _KEY_COLUMN - len(digest)] + digest


def read_variable(key: str) -> str | None:
    """
    Return a Variable, or None if there is none.

    Airflow's client also gives None when it cannot reach the store. Listing the keys does not hide such an error.
    """
    if (text := Variable.get(key, default=None)) is not None:
        return str(text)
    unread = f"the Airflow Variable {key!r} cannot be read just now"
    try:
        if key not in list(Variable.keys(key)):
            return None
    except Exception as error:
        raise StepError(f"{unread}: {error}", fatal=True) from error
    raise StepError(f"{unread}, though it exists; see the API server's log", fatal=True)
