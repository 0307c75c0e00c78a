"""A definition without the credentials that are written out in it."""

from __future__ import annotations

import json
import re
from typing import Any

from airflow_ssis_provider.engine.secrets import MASK
from airflow_ssis_provider.model.secret_names import SECRET_NAME

_ONLY_PLACEHOLDERS = re.compile(r"(?:Bearer |Basic |token )?(?:\$\{[^{}]*\}:?)*")
_USER_INFO = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SCHEME = re.compile(r"\b(Bearer|Basic) +[\w.~+/=-]{8,}")
_PAIR = re.compile(r"""(?<![\w-])([\w-]++)(=(?![='"])|["']?\s*+[=:]\s*+["'])(?=([^\s&;"']{1,4096}))""")
_ALSO_SECRET = ("key", "sig", "signature", "code")  # in a URL's query


def redacted_json(document: Any) -> str:
    return json.dumps(redact(document), indent=2, ensure_ascii=False)


def redact(value: Any, *, secret: bool = False) -> Any:
    if isinstance(value, dict):
        # A header or a setting may also be written as a name and a value.
        named = any(SECRET_NAME.search(str(value.get(key))) for key in ("name", "key"))
        return {
            key: redact(item, secret=secret or (named and key == "value") or _is_secret(key, item))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [redact(item, secret=secret) for item in value]
    if isinstance(value, str):
        return _hide(value) if secret else _inside(value)
    return MASK if secret and type(value) in (int, float) else value


def _is_secret(key: str, value: Any) -> bool:
    is_case = isinstance(value, list) and any(isinstance(v, dict) and "taskReferenceName" in v for v in value)
    return bool(SECRET_NAME.search(key)) and not is_case


def _hide(text: str) -> str:
    return text if _ONLY_PLACEHOLDERS.fullmatch(text) else MASK


def _inside(text: str) -> str:
    """Hide what looks like a credential in a URL, a connection string or a script."""
    text = _SCHEME.sub(rf"\1 {MASK}", _USER_INFO.sub(lambda found: _hide(found[0]), text))
    pieces, position = [], 0
    for pair in _PAIR.finditer(text):
        name, joint, value = pair.groups()
        if pair.start() >= position and (SECRET_NAME.search(name) or (joint == "=" and name.lower() in _ALSO_SECRET)):
            quote = joint[-1]
            end = text.find(quote, pair.end()) if quote in "\"'" else pair.end() + len(value)
            end = len(text) if end < 0 else end
            pieces += [text[position : pair.end()], _hide(text[pair.end() : end])]
            position = end
    return "".join(pieces) + text[position:]
