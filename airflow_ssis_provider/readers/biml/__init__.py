"""Reads Biml that is plain XML."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from airflow_ssis_provider.model.nodes import Preparable
from airflow_ssis_provider.readers.biml.parser import parse_package
from airflow_ssis_provider.readers.dtsx.project import Project, open_folder
from airflow_ssis_provider.readers.package import Options, Package, UnreadableError, choose_package, read_bytes
from airflow_ssis_provider.readers.ssis.builder import build
from airflow_ssis_provider.readers.ssis.objects import Document
from airflow_ssis_provider.readers.ssis.task import TaskReader
from airflow_ssis_provider.readers.xml import Element, load_xml, members, tag

# These directives only tell the compiler how to treat code, so without any code they do nothing.
_IDLE_DIRECTIVE = re.compile(rb"<#@\s*(?:template|import|assembly|output)\b[^#]*#>\s*")


class BimlProject(Project):
    """A Biml file's packages, before the .dtsx files in its folder."""

    def __init__(self, path: Path) -> None:
        folder = open_folder(path.parent)
        super().__init__(folder.files, folder.folder)
        self.root = _load(read_bytes(path))
        self.packages = {package.get("Name", ""): package for package in members(self.root, "Package")}
        self._roots = [self.root]
        defined = {each.get("Name") for each in self.root.iterfind("{*}Connections/*")}
        if not defined.issuperset(self.root.xpath(".//@ConnectionName")):
            self._roots += self._neighbours(path)

    def package(self, name: str) -> Document:
        element = self.packages.get(name, self.packages.get(name.removesuffix(".dtsx")))
        if element is None:
            return super().package(name)
        document = parse_package(element, self._roots, _read_data_flow)
        document.project = self
        return document

    def _neighbours(self, path: Path) -> list[Element]:
        """Connections are often kept in a file of their own."""
        found = []
        for name in sorted(name for name in self.files if name.lower().endswith(".biml") and name != path.name):
            with suppress(UnreadableError):  # a connection that only this file has is reported where it is used
                found.append(_load(self.files[name]()))
        return found


def read(path: Path, options: Options) -> Package:
    project = BimlProject(path)
    if not project.packages:
        raise UnreadableError("it defines no Package")
    calls = project.root.iterfind(".//{*}ExecutePackage/*")
    called = {(call.get("PackageName") or call.get("Package", "")).removesuffix(".dtsx") for call in calls}
    name = choose_package(list(project.packages), options, [name for name in project.packages if name not in called])
    return build(project.package(name), options)


def packages(path: Path) -> list[str]:
    names = list(BimlProject(path).packages)
    return names if len(names) > 1 else []


def _read_data_flow(task: TaskReader) -> Preparable:
    """Only a package that has a Data Flow Task pays for importing the components."""
    from airflow_ssis_provider.readers.biml.dataflow import read_data_flow

    return read_data_flow(task)


def _load(data: bytes) -> Element:
    data = _IDLE_DIRECTIVE.sub(b"", data)
    if b"<#" in data.replace(b"\0", b""):
        raise UnreadableError(
            "it holds BimlScript (<# #>); expand it to plain Biml or to .dtsx first, with BimlExpress"
        )
    root = load_xml(data)
    if tag(root) != "Biml":
        raise UnreadableError(f"it is not Biml: its root element is <{tag(root)}>, not <Biml>")
    return root
