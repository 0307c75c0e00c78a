"""A loop that tests after its body, as Conductor's DO_WHILE does."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.driver import Driver
from airflow_ssis_provider.engine.notes import UNCOUNTED
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions import compile_javascript
from airflow_ssis_provider.model.settings import Expr, Template
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.steps.loops.condition import Condition, boolean, require_bound
from airflow_ssis_provider.steps.loops.history import History


@dataclass(frozen=True, kw_only=True)
class DoWhileControl:
    """
    Runs the body, and again for as long as ``condition`` holds.

    :param language: ``"ssis"`` or ``"javascript"``
    :param inputs: read-only values for the condition and the steps
    :param keep_last: how many iterations' step outputs the loop's output keeps
    """

    condition: str | Callable[..., Any]
    language: str = "ssis"
    inputs: Mapping[str, Any] = field(default_factory=dict)
    keep_last: int | None = None

    kind: ClassVar[str] = "DoWhile"

    @property
    def header(self) -> list[Any]:
        return [None, self.condition, None, None]

    def prepare(self, ctx: CompileContext) -> Driver:
        if self.language not in ("ssis", "javascript"):
            raise ctx.refuse(f"language must be 'ssis' or 'javascript', not {self.language!r}")
        if self.keep_last is not None and (not isinstance(self.keep_last, int) or self.keep_last < 0):
            raise ctx.refuse(f"keep_last must be a whole number from 0, not {self.keep_last!r}")
        if ctx.parallel:
            raise ctx.refuse("parallel= needs an exact count, which a DoWhile never has")
        scripted = self.language == "javascript" and not callable(self.condition)
        return _ScriptDriver(self, ctx) if scripted else _ConditionDriver(self, ctx)


class _DoWhileDriver(Driver):
    def __init__(self, loop: DoWhileControl, ctx: CompileContext, *, remembers: bool) -> None:
        super().__init__(ctx)
        self._history = History(ctx.node.name, loop.keep_last)
        self._remembers = remembers
        self._rendered = {}
        for name, value in loop.inputs.items():
            typed = value if isinstance(value, PackageVariable) else PackageVariable(value)
            if isinstance(typed.value, Template):
                self._rendered[f"Input::{name}"] = ctx.setting(typed.value, f"input {name!r}")
                value = PackageVariable(object, typed.type)
            elif isinstance(value, Expr):
                value = PackageVariable(expression=value.text)
            ctx.scope.declared[f"Input::{name}"] = value
            ctx.variable(f"Input::{name}")

    def start(self, run: Run, frame: Frame) -> None:
        for name, render in self._rendered.items():
            variable = self.ctx.variable(name)
            with self.ctx.checking(name):
                run.values.set(variable.symbol.key, variable.type.coerce(render(run)))

    def leave(self, run: Run, frame: Frame) -> None:
        if not self._remembers:
            return
        prefix = f"{self.ctx.path}."
        outputs: dict[str, Any] = {name: None for name, end in frame.outcomes.items() if end.status == "success"}
        for path, output in run.outputs.items():
            if path.startswith(prefix) and "/" not in path:
                outputs[path.rpartition(".")[2]] = copy.deepcopy(output)  # the step may go on changing it
        self._history.add(frame, outputs)
        frame.state["latest"] = frame.state.get("latest", {}) | outputs

    stop = leave


class _ConditionDriver(_DoWhileDriver):
    def __init__(self, loop: DoWhileControl, ctx: CompileContext) -> None:
        super().__init__(loop, ctx, remembers=loop.keep_last is not None)
        self._condition = Condition(ctx, loop.condition)
        self.summary = f"do … while {self._condition.text}"

    def enter(self, run: Run, frame: Frame) -> bool:
        return frame.index == 0 or self._condition.holds(run)

    def reason(self, run: Run, frame: Frame) -> str:
        return self._condition.explain(run)

    def output(self, run: Run, frame: Frame, standard: dict[str, Any]) -> dict[str, Any]:
        return standard | History.snapshot(frame) if self._remembers else standard


class _ScriptDriver(_DoWhileDriver):
    def __init__(self, loop: DoWhileControl, ctx: CompileContext) -> None:
        super().__init__(loop, ctx, remembers=True)
        self._text = text = str(loop.condition)
        with ctx.checking("condition"):
            self._script = compile_javascript(text)
        if text.strip(" \t\r\n;()") == "true":
            require_bound(ctx, text)
        self.summary = f"do … while {text}"
        # Only what the script mentions is read, so that no secret is fetched and no recordset is copied for nothing.
        names = [name for name in ctx.scope.names() if name.startswith(("User::", "$Package::"))]
        self._readers = {
            name.partition("::")[2]: ctx.reader(name) for name in reversed(names) if name.partition("::")[2] in text
        }
        self._readers |= {name: ctx.reader(f"Input::{name}") for name in loop.inputs}
        own, *steps = (node.name for node in ctx.node.walk())
        for name in self._readers:
            as_loop = name == own and self._mentions(name, r"""[\].'"\[]+iteration\b|[\]'"]*\[['"]\d""")
            if as_loop or (name in steps and self._mentions(name)):
                raise ctx.refuse(f"in its condition, $.{name} could be a variable or an output; rename one of them")

    def _mentions(self, name: str, followed_by: str = r"\b") -> bool:
        return bool(re.search(rf"""[.'"]{re.escape(name)}(?:{followed_by})""", self._text))

    def enter(self, run: Run, frame: Frame) -> bool:
        if frame.index == 0:
            return True
        for path in UNCOUNTED.of_all(run.outputs):
            name = path.rpartition(".")[2]
            if self.ctx.owns(path) and self._mentions(name):
                message = f"its condition reads {name!r}, for whose SQL the database gives no row count"
                raise StepError(f"{message}; put the count in a variable with outputs= or results=", permanent=True)
        bindings = {"iteration": frame.index} | {name: read(run.values) for name, read in self._readers.items()}
        hiding = {name: value for name, value in bindings.items() if name == self.ctx.node.name}
        outputs = hiding | frame.state.get("latest", {})
        return boolean(self._history.test(self._script, frame, bindings, outputs), self._text)

    def reason(self, run: Run, frame: Frame) -> str:
        return f"{self._text} is false"

    def output(self, run: Run, frame: Frame, standard: dict[str, Any]) -> dict[str, Any]:
        return History.snapshot(frame) | {name: standard[name] for name in ("collected", "failures") if standard[name]}
