"""``exactly_once`` on each database. tests/engine/test_resume.py has it under random kills."""

import pytest

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.interrupts import SaveFailed
from airflow_ssis_provider.engine.ledger import Ledger
from airflow_ssis_provider.exceptions import DefinitionError, StepError
from airflow_ssis_provider.model.nodes import Event, Loop, SequenceNode, Status, Transaction
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.engine.resuming import Killed, Tries
from tests.support import package, step


def insert(name="insert", conn_id="target", **settings):
    return step(name, ExecuteSQL(conn_id=conn_id, sql="insert into t values (?)", parameters=["i"]), **settings)


def loop(*children, **settings):
    control = ForLoopControl(init="@i = 0", condition="@i < 4", assign="@i = @i + 1")
    return Loop(name="loop", control=control, variables={"i": 0}, children=children, exactly_once=True, **settings)


def stored(database):
    return [i for (i,) in database.query("select i from t order by i")]


@pytest.mark.parametrize("transaction", [Transaction.JOIN, Transaction.WHOLE])
@pytest.mark.parametrize("ending", ["killed", "connection lost"])
def test_a_commit_that_nobody_heard_of_is_not_repeated(each_database, monkeypatch, transaction, ending):
    commit = Session.commit

    def commit_unheard(session):
        commit(session)
        if not session.depth and len(stored(each_database)) > 1:
            monkeypatch.setattr(Session, "commit", commit)
            session.close()
            raise Killed if ending == "killed" else StepError("lost")

    each_database.query("create table t (i int)")
    monkeypatch.setattr(Session, "commit", commit_unheard)
    tries = Tries(package(loop(insert(), transaction=transaction, max_error_count=0)))
    assert tries.next() is None
    outcome = tries.next()
    assert (outcome.status, list(outcome.failures), stored(each_database)) == (Status.SUCCESS, [], [0, 1, 2, 3])
    tries.run.ledger.release(tries.run)
    assert each_database.query("select * from ssis_positions") == []


def test_a_try_that_has_been_overtaken_cannot_commit(each_database):
    each_database.query("create table t (i int)")
    tries = Tries(package(loop(insert())))
    overtaken, later = tries.begin(), tries.begin()
    with pytest.raises(SaveFailed, match="a later try has taken over"):
        overtaken.execute()
    later.execute()
    assert stored(each_database) == [0, 1, 2, 3]


def test_the_record_of_another_plan_is_ignored(database):
    database.query("create table t (i int)")
    model = package(loop(insert()))
    Tries(model).next()
    tries = Tries(model)
    run = tries.begin()
    assert run.commits == 4
    run = type(run)(compile_node(model), run.host)
    Ledger("task", "try", "other base", tries.store).claim(run)
    assert run.commits == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (package(loop(step("python", lambda: None))), "no step of it writes to a database"),
        (package(loop(insert(transaction=Transaction.NONE))), "no step of it writes to a database"),
        (package(loop(insert(), insert("other", "elsewhere"))), "cannot span the databases"),
        (package(loop(insert(conn_id=Expr('"tar" + "get"')))), "is computed"),
        (package(loop(insert(), transaction=Transaction.NONE)), "cannot have transaction=False"),
        (package(handlers={Event.ERROR: SequenceNode(name="handler", children=(loop(insert()),))}), "event handler"),
    ],
)
def test_what_cannot_be_honoured_is_refused(model, message):
    with pytest.raises(DefinitionError, match=message):
        compile_node(model)
