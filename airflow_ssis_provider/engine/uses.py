"""
How a loop's body uses variables, which decides what an iteration must find when it goes on after others have run.

A variable that the body reads before it has set it, such as a total, is carried from one iteration to the next. Any
other that the body sets belongs to one iteration.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.sequence import SequenceExecutable, walk
from airflow_ssis_provider.engine.user_code import assignments
from airflow_ssis_provider.model.nodes import Loop, Step

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.loop import LoopExecutable


class Uses:
    def __init__(self, loop: LoopExecutable) -> None:
        self._loop = loop
        self._known = -1
        self._code = cache(lambda ctx: assignments(ctx.functions if isinstance(ctx.node, Step) else ()))

    @property
    def nodes(self) -> list[CompileContext]:
        """The body's, in the order in which they run, and then those of event handlers."""
        owners = (*self._body, *self._loop.ctx.outward())
        return self._body + [each.ctx for ctx in owners for handler in ctx.handlers.values() for each in walk(handler)]

    def learn(self, frame: Frame) -> None:
        """Pool what this process and those before it have seen Python steps read and set."""
        nodes = self.nodes
        if (known := sum(len(ctx.inputs) + len(ctx.sets) for ctx in nodes)) != self._known or "uses" not in frame.state:
            for ctx in nodes:
                inputs, sets = frame.state.get("uses", {}).get(ctx.path, ((), ()))
                ctx.inputs.update(inputs)
                ctx.sets.update(sets)
            frame.state["uses"] = {ctx.path: [sorted(ctx.inputs), sorted(ctx.sets)] for ctx in nodes}
            self._known = known

    def settable(self) -> set[str]:
        """Give the keys of the variables that can differ between iterations."""
        return {key for each in self.nodes for key in each.sets} | self._bound()

    def carried(self) -> set[str]:
        ctx = self._loop.ctx
        fresh, carried = self._bound() | set(ctx.own_keys if ctx.parallel else ()), set()
        for each in self.nodes:
            carried |= each.inputs - each.resets - fresh
            fresh |= each.sets
        return {key for key in carried if not key.startswith(f"{ctx.path}.")}

    def to_run(self, frame: Frame) -> list[CompileContext]:
        """List the nodes that the rest of the current iteration may run."""
        ended = set(_run_in(self._loop, frame, partly=False))
        return [ctx for ctx in self.nodes if ended.isdisjoint(ctx.outward())]

    def set_by(self, nodes: Iterable[CompileContext]) -> set[str]:
        """Give the keys that these nodes are known to set, even if they have yet to run for the first time."""
        return {key for ctx in nodes for key in ctx.sets | _keys(ctx, self._code(ctx).names | self._code(ctx).added)}

    def read_by(self, nodes: Iterable[CompileContext]) -> set[str]:
        return {key for ctx in nodes for key in ctx.inputs | _keys(ctx, self._code(ctx).reads)}

    def only_added_to(self, key: str) -> bool:
        """Whether the order of the changes to a variable makes no difference to what it holds in the end."""
        is_object = self._loop.ctx.scope.by_key[key].type.name == "Object"

        def adds(ctx: CompileContext) -> bool:
            code = self._code(ctx)
            return key in ctx.adds | _keys(ctx, code.added - code.replaced - (code.inspected if is_object else set()))

        def changes(ctx: CompileContext) -> bool:
            return key in self.set_by([ctx]) or (is_object and key in _keys(ctx, self._code(ctx).reads))

        return all(map(adds, filter(changes, self.nodes)))

    def halfway(self, frame: Frame, *, untried: bool) -> str | None:
        """
        Find a carried variable that this iteration is in the midst of changing, so that no other may come between.

        :param untried: the steps to come have never run, so any list or dict that they name they may change
        """
        begun, to_run = set(_run_in(self._loop, frame, partly=True)), self.to_run(frame)
        ran = [ctx for ctx in self.nodes if not begun.isdisjoint(ctx.outward())]
        named = {key for ctx in to_run for key in _keys(ctx, self._code(ctx).reads)} if untried else set()
        in_place = {key for ctx in ran for key in named & ctx.sets if ctx.scope.by_key[key].type.name == "Object"}
        for key in sorted(self.carried() & (self.set_by(to_run) | in_place) & self._loop.ctx.scope.by_key.keys()):
            before = {ctx for ctx in ran if key in ctx.inputs | ctx.sets}
            after = {ctx for ctx in to_run if key in self.set_by([ctx]) | _keys(ctx, self._code(ctx).reads)}
            is_total = self.only_added_to(key) and all(key in self.set_by([ctx]) for ctx in before)  # and no key
            if before and len(before | after) > 1 and not is_total:
                return key
        return None

    @cached_property
    def _body(self) -> list[CompileContext]:
        return [each.ctx for child in self._loop.children for each in walk(child)]

    def _bound(self) -> set[str]:
        return self._loop.ctx.sets & self._loop.ctx.control_keys


def _keys(ctx: CompileContext, names: Iterable[str]) -> set[str]:
    return {variable.symbol.key for name in names if (variable := ctx.scope.lookup(str(name)))}


def _run_in(container: Executable, frame: Frame, *, partly: bool) -> Iterator[CompileContext]:
    """:param partly: a loop counts as soon as it has run anything; otherwise only once it has ended"""
    for child in container.children if isinstance(container, SequenceExecutable) else ():
        inner = frame.children.get(child.name)
        if child.name in frame.outcomes or (partly and inner and inner.index):
            yield child.ctx
        elif inner and (partly or not isinstance(child.node, Loop)):
            yield from _run_in(child, inner, partly=partly)
