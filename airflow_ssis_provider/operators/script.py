"""SSIS's Script Task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

from airflow_ssis_provider.building.keywords import StepKeywords
from airflow_ssis_provider.building.templates import search_path
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.operators.base import StepOperator
from airflow_ssis_provider.runtime.compat import current_dag
from airflow_ssis_provider.steps.paths import PathMap
from airflow_ssis_provider.steps.scripts.connections import ScriptConnections, ScriptManager
from airflow_ssis_provider.steps.scripts.script import Script
from airflow_ssis_provider.steps.scripts.source import Source
from airflow_ssis_provider.steps.scripts.task import ScriptTask


class ScriptOperator(StepOperator):
    """
    Runs a C# or Visual Basic Script Task. Its output is the script's ``ExecutionValue``.

    :param source: a ``.cs`` or ``.vb`` file; a relative path starts at the DAG file's folder
    :param read_only: the variables that it reads
    :param read_write: those that it may also set
    :param connections: the Airflow connection for each name in ``Dts.Connections``, or for each server that it names
    :param locale: how it writes and reads dates and numbers
    :param entry_point: the method to call
    :param translate: translate its SQL from T-SQL to the database's dialect
    :param paths: where Windows folders are here
    """

    verbatim = True

    def __init__(
        self,
        *,
        source: str | PathLike[str],
        read_only: Sequence[str] = (),
        read_write: Sequence[str] = (),
        connections: Mapping[str, str] | None = None,
        locale: str = "en-US",
        entry_point: str = "Main",
        translate: bool = False,
        paths: PathMap | None = None,
        **kwargs: Unpack[StepKeywords],
    ) -> None:
        if isinstance(read_only, str) or isinstance(read_write, str):
            raise DefinitionError("read_only and read_write are lists of variables' names")
        places = [Path(folder, source) for folder in search_path(kwargs.get("dag") or current_dag())] or [Path(source)]
        code = Source.of_file(next(filter(Path.is_file, places), places[0]), entry_point)
        if faults := code.plain_faults():
            raise DefinitionError(f"the script {source} cannot run: {faults[0]}")
        servers = dict(connections or {})
        managers = tuple(
            ScriptManager(name=name, kind="ADO.NET", server=name, conn_id=servers[name]) for name in servers
        )
        reached = ScriptConnections(managers=managers, servers=servers, by_name=False, translate=translate)
        script = Script(
            source=code, read_only=read_only, read_write=read_write, connections=reached, locale=locale, paths=paths
        )
        super().__init__(action=ScriptTask(script), **kwargs)
