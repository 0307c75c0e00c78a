"""Runs a model in the test's own process, with no DAG."""

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Constraint, Loop, SequenceNode, Step
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.steps.function import Function
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl


def step(name, action, after=(), **settings):
    """Make a step of an action or a function. ``after`` holds constraints, or names for success constraints."""
    constraints = tuple(Constraint(source) if isinstance(source, str) else source for source in after)
    return Step(name=name, action=Function(action) if callable(action) else action, constraints=constraints, **settings)


def counting(count, *children, name="loop", counter="i", **settings):
    """Make a For Loop from 0 up to ``count``, which may be an expression."""
    control = ForLoopControl(condition=f"@{counter} < {count}", assign=f"@{counter} = @{counter} + 1")
    return Loop(name=name, control=control, variables={counter: 0}, children=children, **settings)


def package(*children, **settings):
    return SequenceNode(name="package", children=children, **settings)


def run_package(model, position=None, **options):
    """Return the finished run: see its ``outcome`` and ``position()``, and ``variables(run)``."""
    run = Run(compile_node(model), AirflowHost(), position, **options)
    with run.interrupts.listening({}):
        run.execute()
    return run


def run_alone(node):
    """Run a node as a task does, with no package around it to judge it or to drop its frame."""
    run = Run(compile_node(package(node)).children[0], AirflowHost())
    run.execute()
    return run


def variables(run):
    return run.values.visible(run.root.ctx.scope)
