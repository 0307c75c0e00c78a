"""The sensitive values that a run knows, and how they are recognised."""

from __future__ import annotations

import base64
import json
from collections import deque
from os import PathLike
from typing import Any
from urllib.parse import quote, quote_plus

from airflow_ssis_provider.engine.tracked import Tracked
from airflow_ssis_provider.exceptions import RunError
from airflow_ssis_provider.model.recordset import Recordset

MASK = "***"
_SHORT = 5  # as for Airflow's own masking: a shorter secret would be found in innocent text
_HARMLESS = frozenset({int, float, bool, type(None)})


class Secrets(dict[str, Any]):
    """Sensitive values by key."""

    def __init__(self) -> None:
        super().__init__()
        self._forms: list[str] = []  # the texts that give a secret away, longest first

    def add(self, key: str, value: Any) -> None:
        if self.get(key) != value:
            self._forms = sorted({*self._forms, *secret_forms(str(value))}, key=len, reverse=True)
        self[key] = value

    def mask(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def found_in(self, value: Any) -> bool:
        if not self or (isinstance(value, Tracked) and value.edits is not None):
            return False  # what goes into a tracked container is checked as it does
        if isinstance(value, bytes | bytearray | memoryview):
            value = bytes(value).decode(errors="replace")
        elif isinstance(value, PathLike):
            value = str(value)
        if isinstance(value, str):
            return any(form in value if len(form) >= _SHORT else form == value for form in self._forms)
        if isinstance(value, dict):
            return self._among(list(value)) or self._among(list(value.values()))
        if isinstance(value, list | tuple | set | frozenset | deque):
            return self._among(value)
        if isinstance(value, Recordset):
            return any(map(self.found_in, value))
        return hasattr(value, "__dataclass_fields__") and self.found_in(repr(value))

    def refuse(self, value: Any, what: str) -> None:
        if self.found_in(value):
            raise RunError(f"{what} a sensitive value; read the sensitive variable where it is needed instead")

    def _among(self, items: Any) -> bool:
        kinds = set(map(type, items)) - _HARMLESS
        if kinds == {str} and len(self._forms[-1] if self._forms else "") >= _SHORT:
            return self.found_in("\0".join([item for item in items if type(item) is str]))
        return bool(kinds) and any(self.found_in(item) for item in items if type(item) in kinds)


def secret_forms(secret: str) -> set[str]:
    """Return a secret as it is, and as error messages and requests quote or encode it."""
    forms = {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, safe=""), quote_plus(secret)}
    if len(secret) >= _SHORT:
        forms.add(base64.b64encode(secret.encode(errors="replace")).decode().rstrip("="))
    return forms - {""}
