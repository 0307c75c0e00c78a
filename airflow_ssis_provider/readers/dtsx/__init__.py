"""Reads .dtsx packages, alone or from a .dtproj or an .ispac."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from airflow_ssis_provider.readers.dtsx.project import MANIFEST, Project, open_archive, open_folder
from airflow_ssis_provider.readers.package import Options, Package, UnreadableError, choose_package, read_bytes
from airflow_ssis_provider.readers.ssis.builder import build
from airflow_ssis_provider.readers.ssis.connections import FILES
from airflow_ssis_provider.readers.ssis.objects import Document, DtsVariable
from airflow_ssis_provider.readers.xml import Element, attributes, load_xml

_PROJECT_PARAMETER = re.compile(r"\$Project::\w+")


def read(path: Path, options: Options) -> Package:
    if path.suffix.lower() == ".dtsx":
        project = open_folder(path.parent)
        if path.name not in project.files:
            raise UnreadableError("there is no such file")
        document = project.package(path.name)
        if not any(name.lower() == "project.params" for name in project.files):
            _ask_for_parameters(document)
        return build(document, options)
    project, manifest = _open(path)
    listed = _listed(manifest) or _held(project, path)
    package = build(project.package(choose_package(list(listed), options, [n for n in listed if listed[n]])), options)
    if any("::" in (name.text or "") for name in manifest.iterfind(".//ConfigurationSetting/Name")):
        warning = "the values of Visual Studio's build configurations are not applied; give them as params"
        package = replace(package, warnings=(*package.warnings, warning))
    return package


def packages(path: Path) -> list[str]:
    if path.suffix.lower() == ".dtsx":
        return []
    project, manifest = _open(path)
    if path.suffix.lower() == ".ispac":
        project.check_size()
    return list(_listed(manifest) or _held(project, path))


def _ask_for_parameters(document: Document) -> None:
    """Without Project.params, each project parameter that the package reads is text, which a run must give."""
    from lxml import etree

    own = _PROJECT_PARAMETER.findall(etree.tostring(document.root.element, encoding="unicode"))
    needed = dict.fromkeys(own, True)
    for manager in document.managers:
        # An Airflow connection already says where a database is.
        for name in _PROJECT_PARAMETER.findall(" ".join(manager.expressions.values())):
            needed[name] = needed.get(name, False) or manager.kind in FILES
    for name, required in needed.items():
        document.parameters.append(DtsVariable(name=name, kind="String", properties={"Required": str(required)}))
    if needed:
        document.warnings.append(f"there is no Project.params beside it, so these are text: {', '.join(needed)}")


def _open(path: Path) -> tuple[Project, Element]:
    if path.suffix.lower() == ".dtproj":
        return open_folder(path.parent), load_xml(read_bytes(path))
    project = open_archive(path)
    if MANIFEST not in project.files:
        raise UnreadableError(f"it is not an .ispac: the archive has no {MANIFEST}")
    return project, project.tree(MANIFEST)


def _listed(manifest: Element) -> dict[str, bool]:
    """Name the project's packages, and say of each whether it is an entry point."""
    entries = map(attributes, manifest.iterfind(".//{*}Packages/{*}Package"))
    found = {entry.get("Name", ""): entry.get("EntryPoint") == "1" for entry in entries}
    older = (name.text for name in manifest.iterfind(".//DtsPackage/Name"))
    return found or dict.fromkeys(filter(None, older), True)


def _held(project: Project, path: Path) -> dict[str, bool]:
    """An archive holds only its own packages, whereas a folder may hold any."""
    names = [name for name in project.files if name.lower().endswith(".dtsx") and not re.search(r"[/\\]", name)]
    if not names or path.suffix.lower() == ".dtproj":
        raise UnreadableError("it lists no packages; if it is encrypted, save it with DontSaveSensitive")
    return dict.fromkeys(names, True)
