"""What a DAG's tasks, edges and texts become in the model."""

from datetime import timedelta

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_ssis_provider import ForLoop, OnFailure
from airflow_ssis_provider.building.templates import templated
from airflow_ssis_provider.model.nodes import Constraint, Status
from airflow_ssis_provider.model.settings import Template
from airflow_ssis_provider.runtime.registry import find_package

TWICE = {"variables": {"i": 0}, "condition": "@i < 2", "assign": "@i = @i + 1"}


def node(dag, path):
    dag.validate()
    return find_package(dag).executables[path].node


def test_a_steps_retries_back_off_up_to_their_longest_delay():
    delays = {"retry_delay": timedelta(seconds=10), "max_retry_delay": timedelta(seconds=60)}
    with DAG("backing_off") as dag, ForLoop("loop", **TWICE):
        EmptyOperator(task_id="step", retries=4, retry_exponential_backoff=2, **delays)
    assert node(dag, "loop.step").retry_delays == (10, 20, 40, 60)


def test_a_constraint_on_an_edge_into_a_body_becomes_the_loops():
    with DAG("edge_into_body") as dag:
        first = EmptyOperator(task_id="first")
        with ForLoop("loop", **TWICE):
            first >> OnFailure() >> EmptyOperator(task_id="step")
    assert node(dag, "loop").constraints == (Constraint("first", Status.FAILURE),)


@pytest.mark.parametrize(
    ("text", "is_template"),
    [
        ("{{ ds }}", True),
        ("{% include 'a.sql' %}", True),
        ("{{ ds }", True),  # so that the mistake fails the step
        ("'{{1,2},{3,4}}'", False),
        ("'{{1,2}}'", False),
        ("plain", False),
    ],
)
def test_braces_alone_make_no_template(text, is_template):
    assert isinstance(templated(text), Template) is is_template


def test_text_beside_a_template_is_not_rendered():
    rendered = EmptyOperator(task_id="any").render_template(templated(["{{ ds }}", "{{1,2}}"]).value, {"ds": "today"})
    assert rendered == ["today", "{{1,2}}"]
