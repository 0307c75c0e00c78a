"""One task's view of its package, for the function that turns it into an action."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.readers.package import Unsupported
from airflow_ssis_provider.readers.ssis.objects import DtsExecutable, Manager, truth

if TYPE_CHECKING:
    from airflow_ssis_provider.readers.ssis.connections import Connections

# What these say has no bearing on what a run does.
_COSMETIC = {"Name", "Description", "DelayValidation", "LoggingMode", "OperationName", "WindowStyle"}
_SOURCE_TYPES = ("DirectInput", "FileConnection", "Variable")


class TaskReader:
    """
    Hands out an executable's settings, and remembers which were asked for, so that no other passes unnoticed.

    ``source.element`` is its XML. ``expressions`` holds the property expressions that nobody has taken yet.
    """

    def __init__(self, source: DtsExecutable, connections: Connections) -> None:
        self.source = source
        self.connections = connections
        self.options = connections.options
        self.paths = connections.paths
        self.expressions = dict(source.expressions)
        self.retained: list[Manager] = []
        self.timeout: Any = None  # the step's time limit, if a reader finds one
        self._unread = dict(source.properties)

    def text(self, name: str, default: str = "") -> str:
        """Return a property that must be known before the run."""
        self._unread.pop(name, None)
        return self.source.properties.get(name, default)

    def flag(self, name: str, default: bool = False) -> bool:
        return truth(self.text(name, str(default)))

    def setting(self, name: str, default: Any = "") -> Any:
        """Return a property in the type of ``default``, or the ``Expr`` that gives it."""
        text = self.text(name, str(default))
        if name in self.expressions:
            return Expr(self.expressions.pop(name))
        if isinstance(default, bool):
            return truth(text)
        if not isinstance(default, int):
            return text
        try:
            return int(text or default)
        except ValueError:
            raise Unsupported("Invalid setting", f"{name} must be a whole number, not {text!r}") from None

    def choice(self, name: str, choices: Mapping[str, Any], default: str) -> Any:
        """Look a property up, in any letter case."""
        text = self.text(name) or default
        for key, value in choices.items():
            if key.lower() == text.lower():
                return value
        raise Unsupported(f"{self.source.kind}: {name}", f"{name} is {text!r}; supported are {', '.join(choices)}")

    def sourced(self, name: str, source_type: str, fields: tuple[str, str, str]) -> dict[str, Any]:
        """Read a text that is given directly, in a file or in a variable, into whichever of three fields fits."""
        field = self.choice(source_type, dict(zip(_SOURCE_TYPES, fields, strict=True)), "DirectInput")
        if field == fields[0]:
            return {field: self.setting(name)}
        return {field: self.file(self.text(name)) if field == fields[1] else self.text(name)}

    def ignore(self, *names: str) -> None:
        """Pass over properties, and any expressions on them, that make no difference here."""
        for held in (self._unread, self.expressions):
            for name in held.keys() & names if held else ():
                del held[name]

    def variable(self, reference: str) -> str:
        """Name the variable or the parameter that a file refers to by its GUID, or else by its name."""
        reference = reference.strip()
        if not reference.startswith("{"):
            return reference
        document = self.connections.document
        for variable in (*document.parameters, *(each for part in document.root.walk() for each in part.variables)):
            if variable.id.strip("{}").lower() == reference.strip("{}").lower():
                return variable.name
        raise Unsupported("Missing variable", f"no variable or parameter has the id {reference}")

    def manager(self, reference: str) -> Manager:
        """Find a connection manager by its name, its GUID or its refId."""
        return self.connections.find(reference)

    def manager_setting(self, manager: Manager, name: str, default: str = "") -> str | Expr:
        """Return a connection manager's property, or the ``Expr`` that gives it. ``manager.expressions`` lists all."""
        return self.connections.setting(manager, name, default)

    def database(self, reference: str) -> dict[str, Any]:
        """Return the ``conn_id`` and the ``database`` of a connection manager; either may be an ``Expr``."""
        manager = self.manager(reference)
        if manager.flag("RetainSameConnection"):
            self.retained.append(manager)
        return self.connections.database(manager)

    def file(self, reference: str) -> str | Expr:
        """Return the path in a file, flat-file or Excel connection manager. The action maps it with ``paths``."""
        return self.connections.file(self.manager(reference))

    def finish(self) -> None:
        """Refuse whatever nobody has asked for."""
        self.ignore(*_COSMETIC)
        kind = self.source.kind
        for name in self.expressions:
            raise Unsupported(f"{kind}: expression on {name}", f"an expression on its {name} is not supported")
        for name, value in self._unread.items():
            if truth(value):
                raise Unsupported(f"{kind}: {name}", f"its setting {name} is not supported")
