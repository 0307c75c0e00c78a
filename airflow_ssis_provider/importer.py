"""
Makes a DAG of each package in the dags folder, with no Python file. Switch it on in Airflow's configuration::

    [dag_processor]
    dag_importer_configs = ["airflow_ssis_provider.importer.PackageImporter"]
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG

from airflow_ssis_provider import readers
from airflow_ssis_provider.building.imported import import_dag
from airflow_ssis_provider.exceptions import DefinitionError, SsisError
from airflow_ssis_provider.readers.package import identifier
from airflow_ssis_provider.readers.sidecar import Sidecar, read_sidecar, time_zone
from airflow_ssis_provider.runtime.compat import require_3_4

require_3_4("the Dag importer", "call load_package() from a Python file")

from airflow.sdk.importers.base import (  # noqa: E402
    AbstractDagImporter,
    DagDefinition,
    DagImportError,
    DagImportResult,
    DagSourceCode,
    FilesystemDagDefinition,
    find_file_dag_definitions,
    get_file_suffix,
)


class PackageImporter(AbstractDagImporter[FilesystemDagDefinition]):
    """
    Imports .dtsx, .ispac, .biml and Conductor .json files, each with the settings in a TOML file of the same name.

    :param extensions: only these kinds of file
    """

    def __init__(self, extensions: list[str] | None = None) -> None:
        # A .dtproj's packages are found as files of their own.
        self.supported_extensions = extensions or [suffix for suffix in readers.READERS if suffix != ".dtproj"]

    def can_handle(self, definition: DagDefinition | str | Path) -> bool:
        return get_file_suffix(definition) in self.supported_extensions

    def list_dag_definitions(self, bundle: Any, *, safe_mode: bool = True) -> Iterator[FilesystemDagDefinition]:
        found = find_file_dag_definitions(bundle.path, self.supported_extensions)
        return (definition for definition in found if readers.holds_packages(definition.path, Path(bundle.path)))

    def import_definition(self, definition: FilesystemDagDefinition, bundle: Any) -> DagImportResult:
        result = DagImportResult(definition=definition)
        errors = []
        with definition.as_file() as path:
            try:
                sidecar = read_sidecar(path)
                ids = _dag_ids(path, Path(bundle.path), sidecar)
            except SsisError as error:
                ids, errors = {}, [str(error)]
            for dag_id, name in ids.items():
                try:
                    result.dags.append(_make(path, sidecar, dag_id, name))
                except Exception as error:  # Airflow refuses a schedule or an id with errors of many kinds
                    errors.append(str(error) if isinstance(error, SsisError) else f"{type(error).__name__}: {error}")
        if errors:
            result.errors.append(DagImportError(source_reference=repr(definition), message="\n".join(errors)))
        return result

    def get_source_code(self, definition: DagDefinition, dag_id: str | None = None) -> DagSourceCode:
        """Airflow stores this in its database and shows it, so it has no secrets."""
        with definition.as_file() as path:
            try:
                options = read_sidecar(path).options
                names = readers.packages(path, options.package)
                meant = [name for name in names if name and (dag_id or "").endswith(f".{_part(name)}")]
                source = readers.read(path, replace(options, package=(meant or names)[0])).source()
            except SsisError as error:
                source = str(error)
        return DagSourceCode(source_code=source, language="json" if path.suffix.lower() == ".json" else "xml")


def _dag_ids(path: Path, root: Path, sidecar: Sidecar) -> dict[str, str | None]:
    """Name a DAG after the file's place in the bundle, since every project has a Package.dtsx."""
    folders = path.parent.relative_to(root).parts if path.parent.is_relative_to(root) else ()
    base = sidecar.dag.get("dag_id") or ".".join(map(identifier, (*folders, path.stem)))
    names = readers.packages(path, sidecar.options.package)
    if len(names) == 1:
        return {base: names[0]}
    if sidecar.dag.get("schedule") or sidecar.params or sidecar.options.overrides:
        # A schedule for all of them would run each child package twice: on its own, and within its parent.
        return {base: None}
    return {f"{base}.{_part(name or '')}": name for name in names}


def _part(name: str) -> str:
    return identifier(name.removesuffix(".dtsx"))


def _make(path: Path, sidecar: Sidecar, dag_id: str, name: str | None) -> DAG:
    options: dict[str, Any] = sidecar.dag | {"dag_id": dag_id}
    options["default_args"] = {key: options.pop(key) for key in ("owner", "retries") if key in options}
    if options.get("catchup") and "start_date" not in options:
        raise DefinitionError("catchup needs a start_date")
    if zone := options.pop("timezone", None):
        options.setdefault("start_date", datetime(2000, 1, 1))  # a DAG takes its time zone from this
        for key in options.keys() & {"start_date", "end_date"}:
            options[key] = options[key].replace(tzinfo=options[key].tzinfo or time_zone(zone))
    return import_dag(path, replace(sidecar.options, package=name), sidecar.params, **options)
