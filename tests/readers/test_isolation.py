import logging

import pytest

from airflow_ssis_provider.engine.databases import pool
from airflow_ssis_provider.sql.session import Session
from tests.readers import packages as p

ONE_ROW = {"ResultType": "ResultSetType_SingleRow"}
SERVERS = pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)


def count(name, table):
    return p.sql(name, f"select count(*) from {table}", results={0: "User::n"}, settings=ONE_ROW)


def package(folder, *tasks, **attributes):
    """The tasks are named a, b, and so on."""
    work = p.sequence("All", *tasks, p.chain(*"abcd"[: len(tasks)]), TransactionOption=2, **attributes)
    return p.write(folder, p.manager("target"), p.variable("n", 0), work)


@SERVERS
@pytest.mark.parametrize(("level", "kept"), [({}, [(1,), (2,)]), ({"ISOLevel": 4096}, [(1,)])])
def test_a_row_that_arrives_between_copy_and_delete(tmp_path, database, monkeypatch, level, kept):
    """Only a package that asks for ReadCommitted loses it, as it would in SSIS."""
    database.query("create table stage (a int)"), database.query("create table archive (a int)")
    database.query("insert into stage values (1)")
    execute, blocked = Session.execute, []
    patience = "" if database.uri.startswith("postgres") else "set statement innodb_lock_wait_timeout = 0 for "

    def with_another_writer(session, sql, *args, **kwargs):
        if session.statement(sql).plain.startswith("delete from stage"):
            try:
                database.query(f"{patience}insert into stage values (2)")
            except Exception as error:
                blocked.append(str(error))
        return execute(session, sql, *args, **kwargs)

    monkeypatch.setattr(Session, "execute", with_another_writer)
    tasks = p.sql("a", "insert into archive select a from stage"), p.sql("b", "delete from stage")
    p.run(package(tmp_path, *tasks, **level))
    for error in blocked:
        assert "Lock wait" in error
        database.query("insert into stage values (2)")
    assert database.query("select a from archive union all select a from stage order by a") == kept


@SERVERS
def test_a_transaction_sees_what_its_own_steps_commit_outside_it(tmp_path, database, caplog):
    database.query("create table t (a int)"), database.query("create table stage (a int)")
    outside = p.sql("b", "insert into stage values (1)", TransactionOption=0)
    with caplog.at_level(logging.WARNING, pool.__name__):
        assert p.run(package(tmp_path, count("a", "t"), outside, count("c", "stage")))["n"] == 1
    assert ("READ COMMITTED" in caplog.text) == database.uri.startswith("postgres")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_level_ends_with_the_transaction(tmp_path, database):
    def show(name, variable):
        return p.sql(name, "show transaction_isolation", results={0: variable}, settings=ONE_ROW)

    work = p.sequence("All", show("a", "User::inner"), TransactionOption=2), show("After", "User::log")
    found = p.run(p.write(tmp_path, p.manager("target"), p.variable("inner", ""), *work, p.chain("All", "After")))
    assert (found["inner"], found["log"]) == ("repeatable read", "read committed")


@pytest.mark.parametrize(("content", "level"), [("", 5), (p.expression("IsolationLevel", "4096"), 4096)])
def test_a_level_that_is_not_known_is_a_problem(tmp_path, content, level):
    work = p.sequence("All", p.note("a"), content, TransactionOption=2, ISOLevel=level)
    assert list(p.problems(p.write(tmp_path, work))) == ["Package\\All"]
