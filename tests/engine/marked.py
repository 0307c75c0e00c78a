"""Small loops that fill a table ``t``."""

import pytest

from airflow_ssis_provider.dataflow import (
    DataFlow,
    FlatFileSource,
)
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.support import step


def on(*kinds):
    return pytest.mark.parametrize("database", kinds, indirect=True)


def insert(name="insert", conn_id="target", sql="insert into t values (?)", after=(), **settings):
    return step(name, ExecuteSQL(conn_id=conn_id, sql=sql, parameters=["i"] * sql.count("?")), after, **settings)


def loop(*children, count=4, **settings):
    control = ForLoopControl(init="@i = 0", condition=f"@i < {count}", assign="@i = @i + 1")
    return Loop(name="loop", control=control, variables={"i": 0}, children=children, **settings)


def once(*children, **settings):
    return loop(*children, exactly_once=True, **settings)


def stored(database):
    return [i for (i,) in database.query("select i from t order by i")]


def flow(tmp_path, *destinations):
    (tmp_path / "in.csv").write_text("i\n7\n")
    source = FlatFileSource(name="read", path=str(tmp_path / "in.csv"), columns={"i": int})
    return step("flow", DataFlow(components=[source, *destinations]))
