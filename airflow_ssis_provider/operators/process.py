"""SSIS's Execute Process Task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Unpack

from airflow_ssis_provider.building.keywords import StepKeywords
from airflow_ssis_provider.model.settings import Computed
from airflow_ssis_provider.operators.base import StepOperator, action_from
from airflow_ssis_provider.steps.paths import PathMap
from airflow_ssis_provider.steps.process import ExecuteProcess


class ExecuteProcessOperator(StepOperator):
    """
    Runs a program, with no shell. Its output is the exit code.

    :param executable: a path, or a name to look for on PATH
    :param arguments: a list, or one string, which is split by Windows's rules
    :param working_directory: where it runs
    :param env: environment variables to add to the worker's
    :param stdin_variable: the variable whose text it reads
    :param stdout_variable: the variable that takes its output, instead of the log; ``stderr_variable`` likewise
    :param success_code: the exit code that means success
    :param check: fail on any other code
    :param timeout: seconds, or a timedelta
    :param kill_on_timeout: with False, the step fails at the timeout but the program is left running
    :param encoding: that of its input and output
    :param paths: where Windows folders are here
    """

    def __init__(
        self,
        *,
        executable: str | Computed = "",
        arguments: str | Sequence[Any] | Computed = (),
        working_directory: str | Computed | None = None,
        env: Mapping[str, Any] | str | Computed | None = None,
        stdin_variable: str | None = None,
        stdout_variable: str | None = None,
        stderr_variable: str | None = None,
        success_code: int | str | Computed = 0,
        check: bool | str | Computed = True,
        timeout: timedelta | float | str | Computed | None = None,
        kill_on_timeout: bool | str | Computed = True,
        encoding: str | Computed = "utf-8",
        paths: PathMap | None = None,
        **kwargs: Unpack[StepKeywords],
    ) -> None:
        super().__init__(action=action_from(ExecuteProcess, locals()), **kwargs)
