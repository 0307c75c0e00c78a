"""Reads SSIS packages, Biml and Conductor definitions into the model."""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

from airflow_ssis_provider.readers.package import Options, Package, UnreadableError

# Each module has ``read(path, options)`` and ``packages(path)``, and is imported only for a file of its kind.
READERS = {
    ".dtsx": "airflow_ssis_provider.readers.dtsx",
    ".dtproj": "airflow_ssis_provider.readers.dtsx",
    ".ispac": "airflow_ssis_provider.readers.dtsx",
    ".biml": "airflow_ssis_provider.readers.biml",
    ".json": "airflow_ssis_provider.readers.conductor",
}
_MARKS = {".json": rb'"taskReferenceName"|"DO_WHILE"', ".biml": rb"<Package\s+[^>]*?\bName\s*="}
_SEARCHED_BYTES = 4 * 2**20


def read(path: str | Path, options: Options | None = None) -> Package:
    """Read a file by its extension. Raise UnreadableError if it is no package; report all else as its problems."""
    package: Package = _reader(Path(path)).read(Path(path), options or Options())
    return package


def packages(path: str | Path, chosen: str | None = None) -> list[str | None]:
    """Give the values of ``Options.package`` to read a file with: ``chosen``, or each of several, or just None."""
    return [chosen] if chosen else _reader(Path(path)).packages(Path(path)) or [None]


def holds_packages(path: Path, root: Path) -> bool:
    """Say whether a file that turns up in a search of ``root`` is worth reading. It is not parsed."""
    suffix = path.suffix.lower()
    if suffix not in READERS or suffix == ".dtproj" or not path.is_file():
        return False
    folders = [folder for folder in path.parents if root in folder.parents and folder.name.lower() in ("bin", "obj")]
    if any(any(folder.parent.glob("*.dtproj")) for folder in folders):
        return False  # Visual Studio's build output repeats the project
    if suffix not in _MARKS:
        return True
    try:
        with path.open("rb") as stream:
            return bool(re.search(_MARKS[suffix], stream.read(_SEARCHED_BYTES).replace(b"\0", b"")))
    except OSError:
        return True  # reading it says why


def _reader(path: Path) -> ModuleType:
    module = READERS.get(path.suffix.lower())
    if module is None:
        raise UnreadableError(f"expected a file whose name ends in {', '.join(READERS)}")
    return import_module(module)
