import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from airflow import plugins_manager
from starlette.testclient import TestClient

from airflow_ssis_provider.ui.plugin import Page


def test_airflow_finds_the_plugin():
    assert "ssis_loops" in [plugin["name"] for plugin in plugins_manager.get_plugin_info()]


@pytest.mark.parametrize("loader", ["airflow.plugins_manager", "airflow.sdk.plugins_manager"])
def test_loading_it_imports_nothing_else(loader):
    code = f"import sys, {loader}; had = set(sys.modules); import airflow_ssis_provider.ui.plugin as p"
    code += "; assert not (new := {m for m in set(sys.modules) - had if not p.__name__.startswith(m)}), new"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_page_may_load_from_its_own_host_only():
    response = TestClient(Page()).get("/main.js")
    assert "javascript" in response.headers["content-type"]
    assert response.headers["content-security-policy"].startswith("default-src 'self'")


@pytest.mark.parametrize("wanted", [True, False])
def test_the_dag_processor_imports_the_provider_before_it_forks(airflow_db, tmp_path, wanted):
    with closing(sqlite3.connect(Path(os.environ["AIRFLOW_HOME"], "airflow.db"))) as migrated:
        migrated.execute("vacuum into ?", [str(tmp_path / "airflow.db")])
    (tmp_path / "dags").mkdir()
    seen = tmp_path / "seen"
    code = f"import pathlib, sys; pathlib.Path({str(seen)!r}).write_text(' '.join(sys.modules))  # airflow dag"
    (tmp_path / "dags" / "look.py").write_text(code)
    own = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__DAG_PROCESSOR__PARSING_PRE_IMPORT_MODULES": str(wanted)}
    subprocess.run([sys.executable, "-m", "airflow", "dag-processor", "-n", "1"], env=os.environ | own, check=True)
    modules = seen.read_text().split()
    assert ("airflow_ssis_provider.groups.loops" in modules) == wanted
    assert "pyarrow" not in modules  # it starts threads, which a fork does not inherit
