"""The files around a package: its project's parameters, connection managers and other packages."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from airflow_ssis_provider.exceptions import SsisError
from airflow_ssis_provider.model.nodes import Preparable
from airflow_ssis_provider.readers.dtsx.parser import parse_manager, parse_package
from airflow_ssis_provider.readers.package import (
    MAX_FILE_BYTES,
    FileAbsentError,
    FileUnmappedError,
    UnreadableError,
    read_bytes,
)
from airflow_ssis_provider.readers.ssis.objects import Document, DtsVariable, Manager
from airflow_ssis_provider.readers.ssis.task import TaskReader
from airflow_ssis_provider.readers.xml import Element, attributes, content, count_nodes, load_xml, members
from airflow_ssis_provider.steps.paths import PathMap, is_windows

MAX_ARCHIVE_BYTES = 512 * 2**20
MAX_ARCHIVE_FILES = 10_000
MAX_ARCHIVE_NODES = 20_000_000
MAX_PROJECT_NODES = 4_000_000
MANIFEST = "@Project.manifest"

# Project.params numbers its types as .NET's TypeCode does, from Boolean's 3.
_TYPE_CODES = "Boolean Char SByte Byte Int16 UInt16 Int32 UInt32 Int64 UInt64 Single Double Decimal DateTime"
_TYPES = {str(code): name for code, name in enumerate(_TYPE_CODES.split(), 3)}


class Project:
    """
    A folder or an .ispac. As on Windows, a name is found in any letter case.

    :param files: the function that reads each file
    :param folder: where a relative path starts
    """

    def __init__(self, files: Mapping[str, Callable[[], bytes]], folder: Path) -> None:
        self.files = files
        self.folder = folder
        self._names = {name.casefold(): name for name in files}
        self._trees: dict[str, Element] = {}
        self._nodes = 0
        self._faults: list[str] = []

    def check_size(self) -> None:
        """Refuse at once what would take minutes to read one package after another."""
        nodes = 0
        for read in self.files.values():
            with suppress(UnreadableError):  # reported with the package that needs it
                nodes += count_nodes(read())
            if nodes > MAX_ARCHIVE_NODES:
                raise UnreadableError(f"it is past the limit of {MAX_ARCHIVE_NODES:,} tags and attributes; split it")

    def tree(self, name: str) -> Element:
        name = self._spelling(name)
        if name not in self._trees:
            if self._nodes > MAX_PROJECT_NODES:
                raise UnreadableError(
                    f"with the files that it needs, it is past the limit of {MAX_PROJECT_NODES:,} tags and attributes"
                )
            self._nodes += count_nodes(data := self.files[name]())
            self._trees[name] = load_xml(data)
        return self._trees[name]

    def package(self, name: str) -> Document:
        name = self._spelling(name if name.lower().endswith(".dtsx") else f"{name}.dtsx")
        document = parse_package(self.tree(name), name, _read_data_flow)
        document.project = self
        # Configurations change a manager, and only for the package that has them.
        for each in self._managers:
            document.managers.append(
                replace(each, properties=dict(each.properties), expressions=dict(each.expressions))
            )
        document.parameters += self._parameters
        document.warnings += self._faults
        return document

    def package_at(self, location: str, paths: PathMap) -> Document:
        project, name = self._locate(location, paths)
        return project.package(name)

    def tree_at(self, location: str, paths: PathMap) -> Element:
        project, name = self._locate(location, paths)
        return project.tree(name)

    def _locate(self, location: str, paths: PathMap) -> tuple[Project, str]:
        """Find a file where ``paths`` puts it. Failing a mapping, it is in the project if the project has its name."""
        name = PureWindowsPath(location).name
        if is_windows(location) and not paths.covers(location):
            if name.casefold() in self._names:
                return self, name
            raise FileUnmappedError(
                f"{location} is a Windows path; put the file beside the package, or map it in paths"
            )
        try:
            start, names = paths.split(location)
        except SsisError as error:
            raise UnreadableError(str(error)) from None
        path = self.folder / start
        for part in names:
            path = next((path / other for other in _listing(path) if other.casefold() == part.casefold()), path / part)
        return self if path.parent == self.folder and path.name in self.files else open_folder(path.parent), path.name

    def _spelling(self, name: str) -> str:
        if name in self.files:
            return name
        if name.casefold() not in self._names:
            raise FileAbsentError(f"there is no {name} in {self.folder}")
        return self._names[name.casefold()]

    @cached_property
    def _managers(self) -> list[Manager]:
        return [parse_manager(root) for root in self._shared(".conmgr")]

    @cached_property
    def _parameters(self) -> list[DtsVariable]:
        return [_parameter(each) for root in self._shared("project.params") for each in members(root, "Parameter")]

    def _shared(self, ending: str) -> list[Element]:
        found = []
        for name in sorted(name for name in self.files if name.lower().endswith(ending)):
            try:
                found.append(self.tree(name))
            except UnreadableError as error:
                self._faults.append(f"{name} is left out: {error}")  # whatever needs it is then a problem
        return found


def open_folder(folder: Path) -> Project:
    return Project({name: partial(read_bytes, folder / name) for name in _listing(folder)}, folder)


def open_archive(path: Path) -> Project:
    """Nothing is written to disk, so no name in the archive can lead anywhere."""
    import io
    import zipfile
    import zlib

    try:
        archive = zipfile.ZipFile(io.BytesIO(read_bytes(path)))
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UnreadableError("it is not an .ispac: it is no zip archive, or is cut short") from None
    entries = archive.infolist()
    if len(entries) > MAX_ARCHIVE_FILES or sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
        raise UnreadableError(
            f"the archive is past the limit of {MAX_ARCHIVE_FILES:,} files or {MAX_ARCHIVE_BYTES >> 20} MB unpacked"
        )

    def unpack(entry: zipfile.ZipInfo) -> bytes:
        if entry.file_size > MAX_FILE_BYTES:
            raise UnreadableError(f"{entry.filename} unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MB")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableError(f"{entry.filename} is packed in a way that SSIS never uses")
        try:
            with archive.open(entry) as stream:
                return stream.read(entry.file_size + 1)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError):
            raise UnreadableError(f"{entry.filename} in the archive is damaged or encrypted") from None

    return Project({unquote(entry.filename): partial(unpack, entry) for entry in entries}, path.parent)


def _listing(folder: Path) -> list[str]:
    try:
        return [child.name for child in folder.iterdir()]
    except OSError:
        return []


def _read_data_flow(task: TaskReader) -> Preparable:
    """Only a package that has a Data Flow Task pays for importing the components."""
    from airflow_ssis_provider.readers.dtsx.dataflow import read_data_flow

    return read_data_flow(task)


def _parameter(element: Element) -> DtsVariable:
    properties = {attributes(each).get("Name", ""): content(each) for each in element.iter("{*}Property")}
    kind = _TYPES.get(properties.get("DataType", ""), "String")
    return DtsVariable(name=f"$Project::{attributes(element).get('Name')}", kind=kind, properties=properties)
