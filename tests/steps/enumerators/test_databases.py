import datetime as dt

import pandas as pd
import pytest

from airflow_ssis_provider import ADOEnumerator, DefinitionError, Expr, SchemaRowsetEnumerator, SMOEnumerator
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.runtime.host import AirflowHost
from tests.support import package

TABLES = [Recordset([(1,), (2,)], ["a"]), Recordset([(3,)], ["a"])]


def items(enumerator, **declared):
    run = Run(compile_node(package(variables=declared)), AirflowHost())
    try:
        return list(enumerator.prepare(run.root.ctx)(run))
    finally:
        run.databases.close()


@pytest.mark.parametrize(
    ("value", "mode", "expected"),
    [
        ([], "first_table", []),
        ([(1, "a"), [2, "b"]], "first_table", [(1, "a"), [2, "b"]]),
        ([{"a": 1, "b": 2}, {"b": 4, "a": 3}], "first_table", [(1, 2), (3, 4)]),
        (TABLES, "first_table", [(1,), (2,)]),
        (TABLES, "all_rows", [(1,), (2,), (3,)]),
        ([[(1,)], [(2,)]], "all_rows", [(1,), (2,)]),
        (TABLES, "tables", [([{"a": 1}, {"a": 2}],), ([{"a": 3}],)]),
        (
            pd.DataFrame({"n": [1, 2], "t": pd.to_datetime(["2024-01-02", None])}),
            "first_table",
            [(1, dt.datetime(2024, 1, 2)), (2, None)],
        ),
    ],
)
def test_ado_sources(value, mode, expected):
    assert items(ADOEnumerator(source="rows", mode=mode), rows=value) == expected


def test_an_unfilled_variable_is_not_zero_rows():
    with pytest.raises(StepError, match="never filled"):
        items(ADOEnumerator(source="rows"), rows=object)
    with pytest.raises(DefinitionError, match="Object variable"):
        items(ADOEnumerator(source="rows"), rows="")


def test_the_catalogue(each_database):
    each_database.query("create table shelf (b int, a int, note varchar(9) default 'x', primary key (a, b))")
    rule = "NO ACTION" if each_database.kind == "duckdb" else "CASCADE"
    each_database.query(f"create table box (x int, y int, foreign key (x, y) references shelf (a, b) on delete {rule})")
    each_database.query("create view few as select a from shelf")

    def rowset(schema, restrictions, *places):
        found = items(SchemaRowsetEnumerator(conn_id="target", schema=schema, restrictions=restrictions))
        return [tuple(row[place] for place in places) for row in found]

    def smo(kind, **settings):
        return items(SMOEnumerator(conn_id="target", kind=kind, **settings))

    assert rowset("tables", {}, 2, 3) == [("box", "TABLE"), ("few", "VIEW"), ("shelf", "TABLE")]
    assert rowset("views", [None, None, "FEW"], 2) == [("few",)]
    columns = [("b", 1, False, False), ("a", 2, False, False), ("note", 3, True, True)]
    assert rowset("columns", {"table_name": "shelf"}, 3, 6, 7, 10) == columns
    assert rowset("primary_keys", {}, 2, 3, 6) == [("shelf", "a", 1), ("shelf", "b", 2)]
    keys = [("shelf", "a", "box", "x", rule), ("shelf", "b", "box", "y", rule)]
    assert rowset("foreign_keys", {}, 2, 3, 8, 9, 14) == keys
    assert (smo("tables"), smo("views"), smo("columns", table="box")) == (["box", "shelf"], ["few"], ["x", "y"])
    shelf = smo("tables", form="objects")[1]
    assert shelf["urn"].endswith(f"/Table[@Name='shelf' and @Schema='{shelf['schema']}']")
    assert shelf["schema"] in smo("schemas")
    assert shelf["table_catalog"] in smo("databases")
    if each_database.kind not in ("sqlite", "duckdb"):
        body = {"postgres": "() begin atomic end", "mssql": "as return"}.get(each_database.kind, "() begin end")
        each_database.query(f"create procedure p {body}")
        assert smo("procedures") == ["p"]
    if each_database.kind != "mssql":
        with pytest.raises(StepError, match="has no jobs"):
            smo("jobs")
    with pytest.raises(StepError, match="TABLE_SCHEMA is empty"):
        smo("tables", schema=Expr('""'))
