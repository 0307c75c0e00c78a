"""The libraries of the extra ``dataflow``, which only a running flow imports. Parsing a DAG needs none of them."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from airflow_ssis_provider.exceptions import StepError


def load_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        message = f"a data flow needs {error.name}; install the provider with its extra 'dataflow'"
        raise StepError(message, permanent=True, fatal=True) from error


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # inspect, copy and pytest look for such names on anything
            raise AttributeError(attribute)
        value = self.__dict__[attribute] = getattr(load_extra(self._name), attribute)
        return value


pa: Any = _LazyModule("pyarrow")
pc: Any = _LazyModule("pyarrow.compute")
arrow_csv: Any = _LazyModule("pyarrow.csv")
