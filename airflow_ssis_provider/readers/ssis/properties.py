"""Reads the properties of a task or a component, and refuses those that nothing has read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_ssis_provider.readers.package import Unsupported
from airflow_ssis_provider.readers.ssis.objects import truth


class PropertyReader:
    """:param owner: how the kind of each problem starts, such as ``Data Flow``"""

    def __init__(self, properties: Mapping[str, str], owner: str) -> None:
        self._properties, self._owner = properties, owner
        self._asked: set[str] = set()

    def text(self, name: str, default: str = "") -> str:
        self._asked.add(name)
        return self._properties.get(name, default)

    def flag(self, name: str, default: bool = False) -> bool:
        return truth(self.text(name, str(default)))

    def number(self, name: str, default: int = 0) -> int:
        return whole_number(self.text(name) or str(default), name)

    def choice(self, name: str, choices: Mapping[str, Any], default: str = "") -> Any:
        """Look a property up, in any letter case. With no ``default``, it is the first choice."""
        text = self.text(name) or default or next(iter(choices))
        for key, value in choices.items():
            if key.lower() == text.lower():
                return value
        raise self.unsupported(name, f"{name} is {text!r}; supported are {', '.join(choices)}")

    def ignore(self, *names: str) -> None:
        """Pass over properties that make no difference here."""
        self._asked.update(names)

    def finish(self) -> None:
        """Refuse any property that is set and has not been asked for."""
        for name, value in self._properties.items():
            if name not in self._asked and truth(value):
                raise self.unsupported(name, f"its setting {name} is not supported")

    def unsupported(self, what: str, message: str) -> Unsupported:
        return Unsupported(f"{self._owner}: {what}", message)


def whole_number(text: str, name: str) -> int:
    try:
        return int(text or 0)
    except ValueError:
        raise Unsupported("Invalid setting", f"{name} must be a whole number, not {text!r}") from None
