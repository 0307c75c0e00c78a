"""Hands a Data Flow to the reader for its file's format."""

from __future__ import annotations

from airflow_ssis_provider.model.nodes import Preparable
from airflow_ssis_provider.readers.ssis.task import TaskReader
from airflow_ssis_provider.readers.xml import tag


def data_flow(task: TaskReader) -> Preparable:
    """
    Read the pipeline in ``task.source.element``: a ``DTS:Executable``, or Biml's ``Dataflow``.

    A reader raises Unsupported for what it cannot run, and pops each of ``task.expressions`` that it honours.
    A manager's ``element`` is its ``DTS:ConnectionManager``, or Biml's connection element.
    """
    if tag(task.source.element) == "Dataflow":
        from airflow_ssis_provider.readers.biml.dataflow import read_data_flow
    else:
        from airflow_ssis_provider.readers.dtsx.dataflow import read_data_flow
    return read_data_flow(task)
