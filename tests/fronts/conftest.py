"""Builds the same loop through each front, and runs it with ``dag.test()``."""

import re
from dataclasses import dataclass
from itertools import pairwise

import pytest
from airflow.models.xcom import XComModel
from airflow.sdk import DAG, task
from airflow.sdk.serde import deserialize
from airflow.utils.session import create_session

import airflow_ssis_provider as provider


@dataclass
class Finished:
    dag_run: object
    errors: dict

    def states(self, task_id):
        instances = [ti for ti in self.dag_run.get_task_instances() if ti.task_id == task_id]
        return [ti.state for ti in sorted(instances, key=lambda ti: ti.map_index)]

    def state(self, task_id):
        (state,) = self.states(task_id)
        return state

    def labels(self, task_id):
        instances = [ti for ti in self.dag_run.get_task_instances() if ti.task_id == task_id]
        return [ti.rendered_map_index for ti in sorted(instances, key=lambda ti: ti.map_index)]

    def output(self, loop):
        run, task_id = self.dag_run, loop.output.operator.task_id
        query = XComModel.get_many(run_id=run.run_id, dag_ids=run.dag_id, task_ids=task_id, key="return_value")
        with create_session() as session:
            return deserialize(session.scalars(query).one().value)

    @property
    def error(self):
        """The message of the first alert."""
        return next(iter(self.errors.values()))


class Bench:
    """A DAG under construction. ``seen`` is what its steps have recorded."""

    def __init__(self, name, run_dag, front="mapped"):
        self.front = front
        self.seen = []
        self._errors = {}
        self._run_dag = run_dag
        self._depth = 0
        self.dag = DAG(re.sub(r"\W", "_", name), default_args={"on_failure_callback": self._alert})

    def _alert(self, context):
        self._errors.setdefault(context["ti"].task_id, str(context["exception"]))

    def loop(self, kind, name, body, **keywords):
        """``body()`` makes the steps. If it returns a list, they run one after the other."""
        outermost, self._depth = self._depth == 0, self._depth + 1
        try:
            if self.front == "operator":
                before = set(self.dag.task_dict)
                _chain(body())
                steps = [step for task_id, step in self.dag.task_dict.items() if task_id not in before]
                return getattr(provider, f"{kind}Operator")(task_id=name, body=steps, **keywords)
            own = {"batches": {"batch_size": 2}, "tasks": {"mode": "tasks"}}.get(self.front, {}) if outermost else {}
            with getattr(provider, kind)(name, **own | keywords) as group:
                _chain(body())
            return group
        finally:
            self._depth -= 1

    def count(self, name, n, body, counter="i", **keywords):
        header = {"init": f"@{counter} = 0", "condition": f"@{counter} < {n}", "assign": f"@{counter} = @{counter} + 1"}
        variables = {counter: 0, **keywords.pop("variables", {})}
        return self.loop("ForLoop", name, body, variables=variables, **header | keywords)

    def step(self, name, function, **keywords):
        return task(task_id=name, **keywords)(lambda ssis=None: function(ssis))()

    def note(self, name, *variables, **keywords):
        """A step that records its name, or the values of these variables after it."""

        def record(ssis):
            self.seen.append((name, *(ssis[variable] for variable in variables)) if variables else name)

        return self.step(name, record, **keywords)

    def fail(self, name, when=lambda ssis: True, **keywords):
        def check(ssis):
            if when(ssis):
                raise ValueError("boom")

        return self.step(name, check, **keywords)

    def run(self, expect="success", **options):
        self.dag.validate()
        dag_run = self._run_dag(self.dag, None, **options)
        assert dag_run.state == expect, self._errors
        return Finished(dag_run, self._errors)


def _chain(steps):
    for before, after in pairwise(steps if isinstance(steps, list) else ()):
        before >> after


@pytest.fixture
def bench(request, run_dag, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "16")  # dag.test() starts even the instances that go unused
    bench = Bench(request.node.name, run_dag, getattr(request, "param", "mapped"))
    with bench.dag:
        yield bench
