import json

import pytest
from airflow.models.xcom import XComModel
from airflow.providers.standard.operators.bash import BashOperator
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_ssis_provider import load_package
from tests.readers.conductor.workflows import call, echo, jq, loop, run, switch, task, terminate, workflow

PICK = jq("pick", ".all[.n - 1]", all="${loop.input.all}", n="${loop.output.iteration}")
PICKING = loop("$.loop.iteration < $.all.length", PICK, inputs={"all": "${workflow.input.all}"})


@pytest.fixture
def xcoms(run_dag, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "3")  # dag.test() starts even the instances that go unused

    def run_file(definition, overrides=None, expect="success", **conf):
        path = tmp_path / f"{tmp_path.name}.json"
        path.write_text(json.dumps(definition))
        dag_run = run_dag(load_package(path, overrides=overrides), expect, run_conf=conf)
        with create_session() as session:
            rows = session.scalars(select(XComModel).filter_by(dag_id=dag_run.dag_id, run_id=dag_run.run_id))
            return {(row.task_id, row.key): row.value for row in rows}

    return run_file


def test_state_passes_between_tasks_groups_and_sub_workflows(xcoms):
    child = workflow(terminate("COMPLETED", {"got": "${workflow.input.n}"}), task("never"))
    branches = [[PICKING], [call("sub", child, {"n": "${workflow.variables.n}"})]]
    definition = workflow(
        task("set", "SET_VARIABLE", {"n": 7}),
        task("fork", "FORK_JOIN", forkTasks=branches),
        task("join", "JOIN", joinOn=["loop", "sub"]),
        task("bad", optional=True),
        switch(
            "on",
            "${bad.status}",
            {"COMPLETED": [echo("wrong", 1)]},
            [task("say", inputs={"word": "${pick.output.result}"})],
        ),
        outputParameters={
            "all": ["${join.output.sub.got}", "${loop.output.iteration}", "${say.output.result}", "${wrong}"]
        },
    )
    say = BashOperator(task_id="say", bash_command='echo "$WORD"', env={"WORD": "{{ ssis.word }}"})
    found = xcoms(definition, {"never": lambda: 1 / 0, "bad": lambda: 1 / 0, "say": say}, all=["a", "{{ 7 * 7 }}"])
    assert found["fork.loop.finish", "return_value"] == run(PICKING, all=["a", "{{ 7 * 7 }}"]).output
    assert found["output", "return_value"] == {"all": [7, 2, "{{ 7 * 7 }}", None]}


def test_terminate_fails_the_run_and_nothing_follows(xcoms):
    found = xcoms(workflow(terminate("TERMINATED"), echo("late", 1)), expect="failed")
    assert ("late", "return_value") not in found
