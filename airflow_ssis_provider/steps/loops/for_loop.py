"""SSIS's For Loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from airflow_ssis_provider.engine.context import Assigner, CompileContext
from airflow_ssis_provider.engine.driver import Driver
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.steps.loops.condition import Condition
from airflow_ssis_provider.steps.loops.endless import require_change


@dataclass(frozen=True, kw_only=True)
class ForLoopControl:
    """
    Runs ``init`` once, then the body and ``assign`` for as long as ``condition`` holds.

    :param lenient: accept an ``init`` or ``assign`` that assigns nothing, as SSIS does
    """

    condition: str | Callable[..., Any]
    init: str | Expr | None = None
    assign: str | Expr | None = None
    lenient: bool = False

    kind: ClassVar[str] = "ForLoop"

    @property
    def header(self) -> list[Any]:
        return [self.init, self.condition, self.assign, None]

    def prepare(self, ctx: CompileContext) -> Driver:
        return _ForLoopDriver(self, ctx)


class _ForLoopDriver(Driver):
    def __init__(self, loop: ForLoopControl, ctx: CompileContext) -> None:
        super().__init__(ctx)
        self._condition = Condition(ctx, loop.condition)
        self._loop = loop
        self._init = ctx.compiled(loop.init, "init", partial(self._assigner, "init"))
        self._assign = ctx.compiled(loop.assign, "assign", partial(self._assigner, "assign"))
        step = self._assigner("assign", loop.assign) if isinstance(loop.assign, str) else None
        counter = step.key if step else None
        self.names = (ctx.short_name(counter),) if counter else ()
        init, assign = (part.text if isinstance(part, Expr) else part or "" for part in (loop.init, loop.assign))
        self.summary = f"for ({init}; {self._condition.text}; {assign})"
        ctx.control_keys = self._condition.reads | (step.value.reads | {counter} if step and counter else frozenset())
        volatile = self._condition.volatile or (step and step.value.volatile)
        self.predictable = not (volatile or isinstance(loop.assign, Expr))
        self._countable = counter in self._condition.reads and not volatile
        self._counter, self.replays = counter or "", bool(counter)
        if ctx.parallel and not self._countable:
            raise ctx.refuse("parallel= needs an exact count: a condition, with no clock, on what assign= moves")

    def complete(self) -> None:
        if not isinstance(self._loop.assign, Expr):
            require_change(self.ctx, self._condition, self._loop.condition, counter=self._counter)

    def _assigner(self, part: str, text: str | None) -> Assigner | None:
        if text is None or text == "":
            return None
        assigner = self.ctx.assignment(text, part, control=True)
        if assigner.key is None and not self._loop.lenient:
            raise self.ctx.refuse(f"{part} must have the form @variable = value, but it is {text!r}")
        return assigner

    def start(self, run: Run, frame: Frame) -> None:
        if init := self._init(run):
            init(run.values)

    def item(self, run: Run, frame: Frame) -> Any:
        return frame.state["counter"]

    def replay(self, run: Run, frame: Frame, items: Recordset) -> None:
        self.start(run, frame)
        frame.state["items"] = items
        self._move_to(run, items, 0)

    def enter(self, run: Run, frame: Frame) -> bool:
        self.bind(run, frame)  # a skipped iteration is not bound, but its counter is still needed
        return frame.index < len(frame.state["items"]) if "items" in frame.state else self._condition.holds(run)

    def bind(self, run: Run, frame: Frame) -> None:
        if self.replays:
            frame.state["counter"] = run.values[self._counter]  # the body may move it

    def leave(self, run: Run, frame: Frame) -> None:
        if "items" in frame.state:
            self._move_to(run, frame.state["items"], frame.index + 1)
        elif assign := self._assign(run):
            assign(run.values)

    def _move_to(self, run: Run, items: Recordset, index: int) -> None:
        if index < len(items):
            run.values.set(self._counter, items[index])

    def reason(self, run: Run, frame: Frame) -> str:
        return "the failed iterations have run again" if "items" in frame.state else self._condition.explain(run)

    def count(self, run: Run, frame: Frame, limit: int) -> int | None:
        if "items" in frame.state:
            return len(frame.state["items"])
        if not self._countable or self.ctx.writes & self.ctx.control_keys:
            return None
        for count in range(frame.index, limit + 1):
            if not self._condition.holds(run):
                return count
            self.leave(run, frame)
        return None
