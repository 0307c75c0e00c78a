"""A loop that tests after its body, as Conductor's DO_WHILE does."""

from __future__ import annotations

import copy
import re
from abc import abstractmethod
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
from airflow_ssis_provider.expressions.javascript import Script
from airflow_ssis_provider.model.settings import Expr, Template
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.steps.loops.condition import Condition, boolean, require_bound
from airflow_ssis_provider.steps.loops.endless import require_change

# A condition cannot overwrite these keys of the loop's output.
_RESERVED_KEYS = ("iteration", "loopIndex", "loopItem", "item")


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
        if not isinstance(self.inputs, Mapping):
            raise ctx.refuse(f'inputs must be a dict of names and values, as {{"limit": 5}}, not {self.inputs!r}')
        if ctx.parallel:
            raise ctx.refuse("parallel= needs an exact count, which a DoWhile never has")
        scripted = self.language == "javascript" and not callable(self.condition)
        return _WithScript(self, ctx) if scripted else _WithExpression(self, ctx)


class DoWhileDriver(Driver):
    """
    Repeats the body, and keeps its steps' outputs as ``{"1": {step: output}, "2": {...}, "iteration": 2}``.

    A subclass says how the condition is tested, and where the steps' outputs are.

    :param name: what a script calls this history
    :param keep_last: how many iterations the history keeps; None is all
    """

    def __init__(self, ctx: CompileContext, name: str, keep_last: int | None) -> None:
        super().__init__(ctx)
        self.name, self.keep_last = name, keep_last
        ctx.may_read_outputs()

    @abstractmethod
    def holds(self, run: Run, frame: Frame) -> bool:
        """Test the condition, after an iteration."""

    @abstractmethod
    def step_outputs(self, run: Run, frame: Frame) -> dict[str, Any]:
        """Give the outputs of the iteration that is ending, by step."""

    def enter(self, run: Run, frame: Frame) -> bool:
        return frame.index == 0 or self.holds(run, frame)

    def leave(self, run: Run, frame: Frame) -> None:
        number, history = frame.index + 1, history_of(frame)
        history["iteration"], history[str(number)] = number, self.step_outputs(run, frame)
        if self.keep_last is not None:
            history.pop(str(number - self.keep_last), None)

    def stop(self, run: Run, frame: Frame) -> None:
        self.leave(run, frame)

    def output(self, run: Run, frame: Frame, standard: dict[str, Any]) -> dict[str, Any]:
        return copy_history(frame)

    def run_script(self, script: Script, frame: Frame, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
        """Run a condition that sees the history under the loop's name, and may store keys of its own there."""
        history = history_of(frame)
        writes: list[tuple[tuple[str, ...], Any]] = []
        result = script.run({**inputs, self.name: history, **outputs}, writes)
        for (root, *path), value in writes:
            if root == self.name and path and not path[0].isdigit() and path[0] not in _RESERVED_KEYS:
                history[path[0]] = _with(history.get(path[0]), path[1:], value)
        return result


def history_of(frame: Frame) -> dict[str, Any]:
    """Give the dict that grows while the loop runs. The values in it never change."""
    history: dict[str, Any] = frame.state.setdefault("history", {"iteration": 0})
    return history


def copy_history(frame: Frame) -> dict[str, Any]:
    history = history_of(frame).copy()
    history["iteration"] = history.pop("iteration")  # last, as Conductor shows it
    return history


def _with(holder: Any, path: list[str], value: Any) -> Any:
    return {**holder, path[0]: _with(holder.get(path[0]), path[1:], value)} if path else value


class _PythonDoWhile(DoWhileDriver):
    """In a Python DAG, the inputs are variables and the outputs are what the steps return."""

    def __init__(self, loop: DoWhileControl, ctx: CompileContext) -> None:
        super().__init__(ctx, ctx.node.name, loop.keep_last)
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

    def step_outputs(self, run: Run, frame: Frame) -> dict[str, Any]:
        prefix = f"{self.ctx.path}."
        outputs: dict[str, Any] = {name: None for name, end in frame.outcomes.items() if end.status == "success"}
        for path, output in run.outputs.items():
            if path.startswith(prefix) and "/" not in path:
                outputs[path.rpartition(".")[2]] = copy.deepcopy(output)  # the step may go on changing it
        frame.state["latest"] = frame.state.get("latest", {}) | outputs
        return outputs


class _WithExpression(_PythonDoWhile):
    def __init__(self, loop: DoWhileControl, ctx: CompileContext) -> None:
        super().__init__(loop, ctx)
        self._condition = Condition(ctx, loop.condition)
        self.summary = f"do … while {self._condition.text}"
        self._given = loop.condition

    def complete(self) -> None:
        require_change(self.ctx, self._condition, self._given)

    def holds(self, run: Run, frame: Frame) -> bool:
        return self._condition.holds(run)

    def leave(self, run: Run, frame: Frame) -> None:
        if self.keep_last is not None:  # only a script can read the history, so here it is kept on request
            super().leave(run, frame)

    def reason(self, run: Run, frame: Frame) -> str:
        return self._condition.explain(run)

    def output(self, run: Run, frame: Frame, standard: dict[str, Any]) -> dict[str, Any]:
        return standard if self.keep_last is None else standard | copy_history(frame)


class _WithScript(_PythonDoWhile):
    def __init__(self, loop: DoWhileControl, ctx: CompileContext) -> None:
        super().__init__(loop, ctx)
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

    def holds(self, run: Run, frame: Frame) -> bool:
        for path in UNCOUNTED.of_all(run.outputs):
            name = path.rpartition(".")[2]
            if self.ctx.owns(path) and self._mentions(name):
                message = f"its condition reads {name!r}, for whose SQL the database gives no row count"
                raise StepError(f"{message}; put the count in a variable with outputs= or results=", permanent=True)
        bindings = {"iteration": frame.index} | {name: read(run.values) for name, read in self._readers.items()}
        hiding = {name: value for name, value in bindings.items() if name == self.name}
        outputs = hiding | frame.state.get("latest", {})
        return boolean(self.run_script(self._script, frame, bindings, outputs), self._text)

    def reason(self, run: Run, frame: Frame) -> str:
        return f"{self._text} is false"

    def output(self, run: Run, frame: Frame, standard: dict[str, Any]) -> dict[str, Any]:
        return copy_history(frame) | {name: standard[name] for name in ("collected", "failures") if standard[name]}
