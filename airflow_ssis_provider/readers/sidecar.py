"""The TOML file beside a package, which holds its schedule and its mappings. It is data: it names no code."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import date, datetime, time, tzinfo
from pathlib import Path
from typing import Any

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.readers.package import SKIP, Options, UnreadableError, nests_deeper, read_bytes

_OF_DAG: dict[str, type] = {
    "dag_id": str,
    "schedule": str,
    "start_date": date,
    "end_date": date,
    "timezone": str,
    "catchup": bool,
    "description": str,
    "tags": list,
    "owner": str,
    "retries": int,
    "max_active_runs": int,
}
_OF_READER: dict[str, type] = {
    "package": str,
    "translate": bool,
    "skip": list,
    "connections": dict,
    "paths": dict,
    "files": dict,
    "params": dict,
}
_LARGEST, _DEEPEST = 1 << 20, 32
_KEY_PART = rb"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rb"(?:\.%s){%d}" % (_KEY_PART, _DEEPEST))
_WORDS = {str: "text", date: "a date", bool: "true or false", list: "a list", int: "a whole number", dict: "a table"}


@dataclass(frozen=True)
class Sidecar:
    """:param dag: the settings that only a DAG has"""

    options: Options = field(default_factory=Options)
    params: dict[str, Any] = field(default_factory=dict)
    dag: dict[str, Any] = field(default_factory=dict)


def sidecar_path(package: Path) -> Path:
    return package.with_suffix(".toml")


def read_sidecar(package: Path) -> Sidecar:
    path = sidecar_path(package)
    if not path.is_file():
        return Sidecar()
    import tomllib

    try:
        found = tomllib.loads(text := _bounded(read_bytes(path)).decode("utf-8-sig"))
        _check(found)
    except RecursionError:
        raise UnreadableError(f"{path.name}: its lists or tables nest too deeply") from None
    except UnicodeDecodeError:
        raise UnreadableError(f"{path.name}: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UnreadableError(f"{path.name}: {error}{_path_hint(text, str(error))}") from None
    except ValueError as error:
        raise UnreadableError(f"{path.name}: {error}") from None
    options = Options(
        connections=found.get("connections", {}),
        paths={source: _anchored(target, path.parent) for source, target in found.get("paths", {}).items()},
        files=found.get("files", {}),
        overrides=dict.fromkeys(found.get("skip", ()), SKIP),
        translate=found.get("translate", False),
        package=found.get("package"),
    )
    dag = {key: _moment(value) for key, value in found.items() if key in _OF_DAG}
    return Sidecar(options, found.get("params", {}), dag)


def time_zone(name: str) -> tzinfo:
    from pendulum import timezone
    from pendulum.tz.local_timezone import get_local_timezone

    try:
        return get_local_timezone() if name == "system" else timezone(name)
    except ValueError:
        raise DefinitionError(f"there is no time zone {name!r}; write one such as Europe/Paris") from None


def _path_hint(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    return "; a Windows path needs 'single quotes'" if "\\" in line else ""


def _bounded(data: bytes) -> bytes:
    """The parser takes quadratic time and memory over the parts of a dotted key."""
    if len(data) > _LARGEST:
        raise ValueError(f"it is larger than the limit of {_LARGEST >> 20} MB")
    if _LONG_KEY.search(data):
        raise ValueError(f"its tables nest deeper than the limit of {_DEEPEST} levels")
    return data


def _check(found: dict[str, Any]) -> None:
    known = _OF_DAG | _OF_READER
    for key, value in found.items():
        if key not in known:
            raise ValueError(f"there is no setting {key!r}; there are: {', '.join(known)}")
        if nests_deeper(value, _DEEPEST):
            raise ValueError(f"{key} nests deeper than the limit of {_DEEPEST} levels")
        if not isinstance(value, known[key]):
            raise ValueError(f"{key} must be {_WORDS[known[key]]}, not {value!r}")
        if key == "files" and not all(isinstance(entry, dict) for entry in found[key].values()):
            raise ValueError("each entry of files must be a table, as in [files.'Sales file']")
        entries = found[key].values() if key in ("connections", "paths") else value if isinstance(value, list) else ()
        if not all(isinstance(entry, str) for entry in entries):
            raise ValueError(f"each entry of {key} must be text; a name with a dot in it needs quotes")


def _anchored(target: str, folder: Path) -> str:
    """A worker's working folder is nothing to rely on, so a relative target starts beside the file."""
    return target if "://" in target or not target.strip() else str(folder.absolute() / target)


def _moment(value: Any) -> Any:
    return datetime.combine(value, time()) if type(value) is date else value
