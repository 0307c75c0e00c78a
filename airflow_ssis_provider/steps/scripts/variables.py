"""A script's reading and writing of variables."""

from __future__ import annotations

import datetime as dt
import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import ExpressionError, SsisError, StepError
from airflow_ssis_provider.expressions.dates import time_zone, wall_time
from airflow_ssis_provider.expressions.verbatim import seventh_digit, with_seventh_digit
from airflow_ssis_provider.model.variables import Variable
from airflow_ssis_provider.steps.scripts import wire

_LOCKED = re.compile(r'Lock(?:One)?For(Read|Write)\s*\(\s*"([^"]+)"', re.IGNORECASE)


class ScriptVariables:
    """:param text: the source, in which a dispenser may name more"""

    def __init__(self, ctx: CompileContext, read_only: Sequence[str], read_write: Sequence[str], text: str) -> None:
        self._ctx = ctx
        self._readers: dict[str, Callable[[Any], Any]] = {}
        self.listed = [self._lock(name, False) for name in read_only] + [self._lock(name, True) for name in read_write]
        for way, name in _LOCKED.findall(text):
            with suppress(SsisError):  # that line may never run
                self._lock(name, way.lower() == "write")

    def lock(self, name: str, write: bool) -> list[Any] | None:
        try:
            return self._lock(name, write)
        except ExpressionError:
            if self._ctx.scope.lookup(name):
                raise
            return None

    def get(self, run: Run, name: str) -> list[Any]:
        """Give the value, the .NET types that a script last left there, and whether it left this very value."""
        variable, value = self._ctx.variable(name), self._readers[name](run.values)
        if isinstance(value, dt.datetime) and value.tzinfo and variable.type.name != "Object":
            value = wall_time(value, time_zone(run.values))
        digest, shape = run.values.get(_shape_key(variable), ("", ""))
        return [value, wire.decode(shape.encode()), digest == _digest(value)] if digest else [value, None, True]

    def set(self, run: Run, name: str, value: Any, shape: Any) -> None:
        variable = self._ctx.variable(name)
        if variable.declaration.persist and variable.type.name == "Object":
            message = f"a script cannot set {name}, a persisted Object, whose .NET types the next run would not know"
            raise StepError(message, permanent=True, fatal=True)
        if isinstance(value, dt.datetime) and variable.type.name == "DateTime" and not self._ctx.ssis_rules:
            value = _like(self._readers[name](run.values), value, time_zone(run.values))
        self._ctx.writer(name)(run.values, value)
        if variable.type.name == "Object":
            run.values.set(_shape_key(variable), (_digest(value), wire.encode(shape).decode()))

    def _lock(self, name: str, write: bool) -> list[Any]:
        """Give what ``Variable`` in ``Variables.cs`` is made from."""
        ctx, variable = self._ctx, self._ctx.variable(name)
        symbol, declared = variable.symbol, variable.declaration
        self._readers[symbol.name] = ctx.reader(symbol.name)
        if write and not symbol.read_only:
            ctx.writer(symbol.name)
        kind = {"Date": "DateTime"}.get(variable.type.name, variable.type.name)
        return [symbol.name, kind, write, symbol.read_only, declared.sensitive, not ctx.ssis_rules]


def _like(before: dt.datetime | None, wall: dt.datetime, zone: dt.tzinfo) -> dt.datetime:
    """A script's DateTime has no zone, but a variable that held an instant must go on doing so."""
    if not (before and before.tzinfo):
        return wall
    if wall == wall_time(before, zone):
        return before
    moment = wall.replace(tzinfo=zone)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise StepError(f"{wall} is not one instant in {zone}, whose clocks change then", permanent=True)
    return with_seventh_digit(moment, seventh_digit(wall))


def _shape_key(variable: Variable) -> str:
    return f"{variable.symbol.key}/shape"


def _digest(value: Any) -> str:
    return hashlib.blake2b(wire.encode(value), digest_size=10).hexdigest()
