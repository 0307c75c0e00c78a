"""SSIS's File System Task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from airflow_ssis_provider.building.keywords import StepKeywords
from airflow_ssis_provider.model.settings import Computed
from airflow_ssis_provider.operators.base import StepOperator, action_from
from airflow_ssis_provider.steps.file_system import FileSystem, Operation
from airflow_ssis_provider.steps.paths import PathMap


class FileSystemOperator(StepOperator):
    """
    Copies, moves, creates or deletes a file or a folder, locally or in object storage. Its output is the path.

    :param operation: copy_file, move_file, rename_file, delete_file, copy_directory, move_directory, create_directory,
        delete_directory, delete_directory_content or set_attributes
    :param source: the path or URL to work on, or for create_directory to make
    :param destination: where to copy or move it
    :param overwrite: replace files that are there
    :param use_existing: create_directory accepts a folder that exists
    :param attributes: for set_attributes, ``read_only`` or ``normal``
    :param paths: where Windows folders are here
    :param conn_id: the connection for object storage
    :param destination_conn_id: the destination's connection, if it is another
    """

    def __init__(
        self,
        *,
        operation: Operation | Computed,
        source: str | Computed = "",
        destination: str | Computed | None = None,
        overwrite: bool | str | Computed = False,
        use_existing: bool | str | Computed = True,
        attributes: str | Sequence[str | Computed] | Computed = "normal",
        paths: PathMap | None = None,
        conn_id: str | Computed | None = None,
        destination_conn_id: str | Computed | None = None,
        **kwargs: Unpack[StepKeywords],
    ) -> None:
        super().__init__(action=action_from(FileSystem, locals()), **kwargs)
