"""A value cannot lead a path out of the folder that its author wrote."""

import pytest
from airflow.sdk import DAG

from airflow_ssis_provider import (
    DataFlowOperator,
    ExecuteProcessOperator,
    ExpressionOperator,
    FileSystemOperator,
    ForeachADOOperator,
    PackageVariable,
    declare_variables,
)
from airflow_ssis_provider.dataflow import FlatFileDestination, FlatFileSource
from tests.steps.helpers import contents, make_files

OUTSIDE = [None, "..", "../other", "a/../../other", "..\\other"]
EMPTY = ["", " ", ".", "/", "a/.."]
FORMS = {
    "template": lambda root: {"source": f"{root}/{{{{ ssis.name }}}}"},
    "filter": lambda root: {"source": f"{root}/{{{{ ssis.name | lower }}}}/"},
    "joined": lambda root: {"source": f"{{{{ '{root}/' ~ ssis.name }}}}"},
    "expression": lambda root: {"expressions": {"source": '@root + "/" + @name'}},
    "function": lambda root: {"expressions": {"source": 'LOWER(@root + "/" + @name)'}},
    "variable": lambda root: {"source": "{{ ssis.built }}"},
    "assigned": lambda root: {"source": "{{ ssis.assigned }}"},
    "reassigned": lambda root: {"expressions": {"source": '@assigned + "/"'}},
}


@pytest.fixture
def for_names(request, run_dag, tmp_path):
    """Runs a step once for each name, whatever becomes of the others."""

    def run(names, make_step):
        with DAG(request.node.name.replace("[", "_").strip("]")) as dag:
            declare_variables({"root": f"{tmp_path}/customers"})
            own = {"name": "", "assigned": "", "built": PackageVariable("", expression='@root + "/" + @name')}
            source = [(name,) for name in names]
            body = [ExpressionOperator(task_id="assign", expression='@assigned = @root + "/" + @name'), make_step()]
            ForeachADOOperator(
                task_id="each", source=source, variables=own, mappings={0: "name"}, body=body, max_error_count=0
            )
        run_dag(dag)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_only_the_named_folder_is_deleted(for_names, tmp_path, form):
    kept = contents(make_files(tmp_path, "customers/a/1", "customers/none/1", "customers/None/1", "other/1"))
    make_files(tmp_path, "customers/gone/1", "customers/a/b/1")
    settings = FORMS[form](tmp_path / "customers")
    names = [*OUTSIDE, *EMPTY, "gone", "a/b"]
    for_names(names, lambda: FileSystemOperator(task_id="it", operation="delete_directory", **settings))
    assert contents(tmp_path) == kept


@pytest.mark.parametrize("kind", ["copy", "flow"])
def test_nothing_is_written_outside(for_names, tmp_path, kind):
    make_files(tmp_path, "in.csv", "customers/a/1")
    source, target = str(tmp_path / "in.csv"), "{{ ssis.root }}/{{ ssis.name }}.csv"

    def write():
        if kind == "copy":
            return FileSystemOperator(task_id="it", operation="copy_file", source=source, destination=target)
        return DataFlowOperator(
            task_id="it", components=[FlatFileSource(path=source), FlatFileDestination(path=target)]
        )

    for_names([None, "../x", "a/../../x", "ok", "a/ok"], write)
    assert set(contents(tmp_path)) == {"in.csv", "customers/a/1", "customers/ok.csv", "customers/a/ok.csv"}


def test_a_variable_may_hold_a_whole_path(for_names, tmp_path):
    make_files(tmp_path, "customers/a/1", "other/1")
    step = {"task_id": "it", "operation": "delete_directory", "source": "{{ ssis.name }}"}
    for_names([f"{tmp_path}/customers/../other"], lambda: FileSystemOperator(**step))
    assert set(contents(tmp_path)) == {"customers/a/1"}


def test_a_template_may_give_null_a_default(for_names, tmp_path):
    step = {"task_id": "it", "operation": "create_directory", "source": "{{ ssis.root }}/{{ ssis.name or 'unknown' }}"}
    for_names([None], lambda: FileSystemOperator(**step))
    assert [path.name for path in (tmp_path / "customers").iterdir()] == ["unknown"]


@pytest.mark.parametrize("how", ["template", "expression"])
def test_a_path_in_a_programs_argument(for_names, tmp_path, how):
    (tmp_path / "customers").mkdir()
    given = {
        "template": {"arguments": ["--", f"{tmp_path}/customers/{{{{ ssis.name }}}}"]},
        "expression": {"expressions": {"arguments": '"-- " + @root + "/" + @name'}},
    }
    for_names([None, "../other", "a"], lambda: ExecuteProcessOperator(task_id="it", executable="touch", **given[how]))
    assert list(contents(tmp_path)) == ["customers/a"]
