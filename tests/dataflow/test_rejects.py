"""No row vanishes: a run never writes over its own output unless it is asked to."""

import pytest
from airflow.sdk import DAG

from airflow_ssis_provider import DataFlowOperator, DefinitionError, Expr, FileEnumerator, Foreach
from airflow_ssis_provider.dataflow import DataFlow, FlatFileDestination, FlatFileSource, Lookup, Multicast
from airflow_ssis_provider.model.nodes import Loop, Status, Transaction
from airflow_ssis_provider.steps.enumerators.item import ItemEnumerator
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from tests.dataflow.helpers import rows_of, source
from tests.engine.resuming import Tries
from tests.support import package, step

BARE = {"qualifier": "", "header": False}


@pytest.fixture
def files(tmp_path):
    (tmp_path / "in").mkdir()
    for n in (1, 2, 3):
        (tmp_path / "in" / f"{n}.csv").write_text(f"id\n{n}\nbad{n}\n")
    (tmp_path / "out.csv").write_text("old\n")
    return sorted(map(str, (tmp_path / "in").iterdir()))


def loop_over(files, *more, **settings):
    each = ForeachControl(enumerator=ItemEnumerator(files), mappings={0: "file"})
    return Loop(name="each", control=each, variables={"file": ""}, children=more, **settings)


def copy(tmp_path, **settings):
    out = FlatFileDestination(path=str(tmp_path / "out.csv"), **BARE, **settings)
    return step("flow", DataFlow(components=(FlatFileSource(path=Expr("@file")), out)))


def lines(tmp_path):
    return (tmp_path / "out.csv").read_text().split()


def test_a_reject_file_has_the_rows_of_the_whole_run_and_of_no_other(files, tmp_path, run_dag):
    with DAG("rejects") as dag:
        each = {"enumerator": FileEnumerator(tmp_path / "in"), "variables": {"file": ""}, "mappings": {0: "file"}}
        with Foreach("each", **each):
            read = FlatFileSource(name="read", path="{{ ssis.file }}", columns={"id": int}, on_error="redirect")
            out = FlatFileDestination(input="read.error", path=str(tmp_path / "out.csv"), columns=["ErrorRow"], **BARE)
            DataFlowOperator(task_id="load", components=[read, out])
    for _ in range(2):
        run_dag(dag)
        assert lines(tmp_path) == ["bad1", "bad2", "bad3"]


@pytest.mark.parametrize(
    ("overwrite", "expected"),
    [(True, "3 bad3"), ("once", "1 bad1 2 bad2 3 bad3"), (False, "old 1 bad1 2 bad2 3 bad3"), (None, "1 bad1")],
)
def test_other_rows_are_written_twice_only_as_asked(files, tmp_path, overwrite, expected):
    outcome = Tries(package(loop_over(files, copy(tmp_path, overwrite=overwrite)))).next()
    assert lines(tmp_path) == expected.split()
    assert "written by this run already" in outcome.cause.message if overwrite is None else not outcome.cause


def test_an_imported_flow_overwrites_as_in_ssis(files, tmp_path):
    Tries(package(loop_over(files, copy(tmp_path)), ssis_rules=True)).next()
    assert lines(tmp_path) == ["3", "bad3"]


@pytest.mark.parametrize("overwrite", ["once", False])
@pytest.mark.parametrize("failing", [0, 1])
def test_a_rollback_takes_the_rows_back_so_that_a_resume_writes_them_once(files, tmp_path, overwrite, failing):
    once = iter([True])

    def fail(ssis):
        assert not (ssis["file"] == files[failing] and next(once, False))

    body = copy(tmp_path, overwrite=overwrite), step("fail", fail, ["flow"])
    tries = Tries(package(loop_over(files, *body, transaction=Transaction.WHOLE)))
    assert (tries.next().status, lines(tmp_path)) == (Status.FAILURE, ["old"])
    assert tries.next().status is Status.SUCCESS
    assert lines(tmp_path) == ["old"] * (not overwrite) + ["1", "bad1", "2", "bad2", "3", "bad3"]
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out.csv"}


def test_parallel_iterations_cannot_share_a_file_that_each_would_replace(tmp_path):
    each = {"enumerator": FileEnumerator(tmp_path), "variables": {"file": ""}, "mappings": {0: "file"}}
    parts = [FlatFileSource(path="{{ ssis.file }}"), FlatFileDestination(path="/tmp/all.csv")]
    with pytest.raises(DefinitionError, match="overwrite=False"), DAG("shared"), Foreach("each", parallel=2, **each):
        DataFlowOperator(task_id="load", components=parts)


def test_a_redirect_needs_a_reader(tmp_path):
    read = source(tmp_path, "id\n1\nx\n", {"id": int}, on_error="redirect")
    with pytest.raises(DefinitionError, match=r'input="in\.error"'):
        rows_of(read)
    with pytest.raises(DefinitionError, match="'no_match', which nothing reads"):
        rows_of(source(tmp_path, "id\n1\n", name="b"), Lookup(conn_id="a", table="t", keys=["id"], no_match="redirect"))
    assert rows_of(read, Multicast(name="dropped", input="in.error"), Multicast(input="in")) == [(1,)]
