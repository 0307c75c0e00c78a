"""However a random nested model is cut short, at whichever step, resuming it must give what one clean run gives."""

from dataclasses import dataclass, replace
from itertools import count, pairwise
from random import Random

import pytest

from airflow_ssis_provider.engine.interrupts import Interrupted
from airflow_ssis_provider.engine.outcome import BreakLoop, ContinueLoop
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Constraint, Loop, SequenceNode, Status
from airflow_ssis_provider.steps.enumerators.ado import ADOEnumerator
from airflow_ssis_provider.steps.expression import Assign
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from tests.engine.resuming import Tries
from tests.support import package, step, variables


@dataclass(frozen=True)
class Probe:
    """A step that changes variables, lets the test strike, and only then has its effect."""

    world: "World"
    steers: type | None

    def prepare(self, ctx):
        counters = [ctx.reader(name) for name in ctx.scope.names() if name.startswith("User::n")]
        mix, own = ctx.writer("mix"), ctx.variable("trail").symbol.key

        def probe(run):
            seen = [read(run.values) for read in counters]
            mix(run.values, (run.values["User::mix"] * 31 + sum(seen) + len(ctx.path)) % 99991)
            run.values.lend(own).append(len(seen))
            self.world.strike(run)
            steers = self.steers and run.values["User::mix"] % 3 == 0
            if not (steers and self.steers is StepError):  # a step that fails while its task stops is tried again
                self.world.effects.append((ctx.path, *seen, run.values["User::mix"]))
            if steers:
                raise self.steers("steered")

        return probe


class World:
    """Builds a model from a seed, and strikes its steps as it is told to."""

    def __init__(self, seed, *, tolerant=False):
        self._random, self._names, self._tolerant = Random(seed), count(), tolerant
        self.effects, self.fault, self.due, self.struck = [], None, (), 0
        settings = {"max_error_count": 0} if tolerant else {}
        self.model = package(*self._children(0, None), variables={"mix": 1, "trail": []}, **settings)

    def strike(self, run):
        self.struck += 1
        if self.struck in self.due:
            self.fault(run)

    def play(self, fault=None, due=()):
        self.effects, self.fault, self.due, self.struck = [], fault, due, 0
        tries = Tries(self.model)
        while (outcome := tries.next()) is None or outcome.status is Status.FAILURE:
            assert tries.number <= len(due), outcome
        return self.effects, variables(tries.run), [str(failure) for failure in outcome.failures]

    def _children(self, depth, loop):
        children, random = [], self._random
        for _ in range(random.randint(1, 3)):
            name, after = f"n{next(self._names)}", ()
            if children:
                guard = "@mix % 4 != 0" if random.random() < 0.2 else None
                after = (
                    Constraint((random.choice(children) if self._tolerant else children[-1]).name, expression=guard),
                )
            if depth < 3 and random.random() < 0.75 - 0.25 * depth:
                children.append(self._container(name, after, depth, loop))
            else:
                ways = [None] * 6 + [BreakLoop, ContinueLoop] * bool(loop) + [StepError] * 3 * self._tolerant
                children.append(step(name, Probe(self, random.choice(ways)), after))
        return tuple(children)

    def _container(self, name, after, depth, loop):
        random = self._random
        shared = {"name": name, "constraints": after, "max_error_count": 0 if self._tolerant else 1}
        if random.random() < 0.2:
            return SequenceNode(children=self._children(depth + 1, loop), **shared)
        size = random.randint(0, 3)
        children = self._children(depth + 1, name)
        control = random.choice(
            [
                ForLoopControl(init=f"@{name} = 0", condition=f"@{name} < {size}", assign=f"@{name} = @{name} + 1"),
                ForeachControl(enumerator=ADOEnumerator(rows=[(n * 7,) for n in range(size)]), mappings={0: name}),
                DoWhileControl(condition=f"@{name} < {size}"),
            ]
        )
        children = (
            step("first", Probe(self, None)),
            *([step("count", Assign(expression=f"@{name} = @{name} + 1"))] * isinstance(control, DoWhileControl)),
            *children,
        )
        # After a failure the steps that do not depend on it still run, which would change the order.
        chained = (
            step if step.constraints else replace(step, constraints=(Constraint(before.name),))
            for before, step in pairwise(children)
        )
        children = (children[0], *chained)
        return Loop(control=control, variables={name: 0}, children=children, **shared)


def stop_within(run):
    run.interrupts.request(Interrupted("stop"))
    run.interrupts.check()


def stop_after(run):
    run.interrupts.request(Interrupted("stop"))


def fail(run):
    raise ValueError("boom")


def some_steps(world, most):
    steps = range(1, world.struck + 1)
    return Random(0).sample(steps, min(len(steps), most))


@pytest.mark.parametrize(
    ("fault", "tolerant"),
    [(stop_within, False), (stop_within, True), (stop_after, False), (stop_after, True), (fail, False)],
)
def test_a_model_cut_short_at_any_step_resumes_without_a_trace(fault, tolerant):
    for seed in range(20):
        world = World(seed, tolerant=tolerant)
        clean, steps = world.play(), world.struck
        for due in [*([number] for number in some_steps(world, 8)), range(1, 2 * steps + 1, 2)]:
            assert world.play(fault, due) == clean, f"seed {seed}, struck at {due}"
