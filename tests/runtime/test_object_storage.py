"""With common.io's XCom backend, which puts each value in an object of its own."""

import json

import pytest
from airflow.models.xcom import XComModel
from airflow.providers.common.io.xcom import backend
from airflow.sdk import DAG, ObjectStoragePath, task
from airflow.sdk.bases.xcom import BaseXCom
from airflow.utils.session import create_session

from airflow_ssis_provider import ForLoop
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.runtime import store
from airflow_ssis_provider.runtime.store import XComStore

Backend = backend.XComObjectStorageBackend


@pytest.fixture
def objects(monkeypatch, tmp_path):
    """A function that lists the objects."""
    monkeypatch.setattr(store, "XCom", Backend)
    monkeypatch.setattr(backend, "_get_base_path", lambda: ObjectStoragePath(f"file://{tmp_path}"))
    monkeypatch.setattr(backend, "_get_threshold", lambda: 0)
    return lambda: sorted(path for path in tmp_path.rglob("*") if path.is_file())


@pytest.fixture
def in_task(request, run_dag):
    """A function that calls another in a task, with the store of the task before it."""

    def run(work):
        with DAG(request.node.name) as dag:
            first = task(task_id="first")(lambda: None)()
            first >> task(task_id="second")(lambda **context: work(XComStore(context, "first")))()
        run_dag(dag)

    return run


def test_a_loop_leaves_only_the_objects_that_are_in_use(objects, run_dag):
    seen = []
    with DAG("in_objects") as dag, ForLoop("loop", variables={"i": 0}, condition="@i < 4", assign="@i = @i + 1"):
        task(task_id="see")(lambda ssis=None: seen.append(ssis.i))()
    query = XComModel.get_many(run_id=run_dag(dag).run_id, dag_ids=dag.dag_id)
    with create_session() as session:
        values = [xcom.value for xcom in session.scalars(query) if xcom.key.startswith("ssis_")]
    used = [value for value in values if isinstance(value, str)]  # what the Loops tab reads stays in the database
    assert seen == [0, 1, 2, 3]
    assert [f"file://{path}" for path in objects()] == sorted(used)


def test_a_save_that_does_not_arrive_leaves_the_one_before(objects, in_task, monkeypatch):
    def work(xcoms):
        xcoms.put("key", "old")
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(Backend, "set", lambda *args, **kwargs: 1 / 0)
            xcoms.put("key", "new")
        assert xcoms.get("key") == "old"

    in_task(work)


def test_a_reader_that_meets_a_save_gets_the_new_value(objects, in_task, monkeypatch):
    def work(xcoms):
        def replaced_meanwhile(result):
            monkeypatch.setattr(Backend, "deserialize_value", deserialize)
            xcoms.put("key", "new")
            return deserialize(result)

        xcoms.put("key", "old")
        deserialize = Backend.deserialize_value
        monkeypatch.setattr(Backend, "deserialize_value", replaced_meanwhile)
        assert xcoms.get("key") == "new"
        (only,) = objects()
        assert "new" in json.loads(only.read_text())["data"]
        only.unlink()
        with pytest.raises(StepError, match="which held the XCom 'key' of task 'first', is gone"):
            xcoms.get("key")

    in_task(work)


def test_the_default_backend_is_asked_for_nothing_more(in_task, monkeypatch):
    def work(xcoms):
        monkeypatch.setattr(BaseXCom, "_get_xcom_db_ref", None)
        xcoms.put("key", "value")

    in_task(work)
