"""What a user's type checker makes of the public names."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
from airflow.sdk import DAG, BaseOperator, TaskGroup

import airflow_ssis_provider as provider
from airflow_ssis_provider.building import keywords, settings

ROOT = Path(__file__).parent.parent
USES = Path(__file__).parent / "typed_uses.py"


@pytest.fixture(scope="module")
def complaints(tmp_path_factory, pytestconfig):
    """Run mypy once, and give its errors as (file name, line, code, message)."""
    folder = tmp_path_factory.mktemp("typed")
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)):
            code = re.sub(r"(@task.*\n *def .*\bssis)(?=[,)])", r"\1=None", code)  # as reference.md says under Types
            (folder / f"docs_{page.stem.replace('-', '_')}_{number}.py").write_text(code)
    (folder / "names.py").write_text(f"from airflow_ssis_provider import {', '.join(provider.__all__)}")
    options = ["--config-file=", "--check-untyped-defs", "--follow-imports=silent", "--ignore-missing-imports"]
    files = [USES, *folder.glob("*.py"), *(ROOT / "dags").glob("*.py")]
    command = [sys.executable, "-m", "mypy", *options, f"--cache-dir={pytestconfig.cache.mkdir('mypy')}", *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert f"(checked {len(files)} source files)" in done.stdout, done.stdout + done.stderr
    found = re.findall(r"^(\S+):(\d+): error: (.*?) +\[([\w-]+)\]$", done.stdout, re.M)
    return [(Path(file).name, int(line), code, message) for file, line, message, code in found]


def test_the_wrong_uses_are_caught_and_no_others(complaints):
    lines = enumerate(USES.read_text().splitlines(), 1)
    marked = {(number, line.partition("# wrong: ")[2]) for number, line in lines if "# wrong: " in line}
    assert {(line, code) for file, line, code, _ in complaints if file == USES.name} == marked


def test_every_public_name_and_every_example_passes(complaints):
    assert [complaint for complaint in complaints if complaint[0] != USES.name] == []


def test_the_stub_names_nothing_that_cannot_be_imported():
    stub = (ROOT / "airflow_ssis_provider" / "__init__.pyi").read_text()
    assert sorted(re.findall(r" as (\w+)", stub)) == provider.__all__


@pytest.mark.parametrize(
    ("ours", "theirs", "left_out", "newer"),
    [
        (keywords.OperatorKeywords, BaseOperator, {"kwargs"}, {"retry_policy"}),
        (keywords.TaskGroupKeywords, TaskGroup, {"group_id", "prefix_group_id"}, {"doc_md"}),
        (keywords.DagKeywords, DAG, {"dag_id", "schedule", "params"}, {"rerun_with_latest_version"}),
    ],
)
def test_airflows_keywords_are_those_that_it_takes(ours, theirs, left_out, newer):
    taken = inspect.signature(theirs.__init__).parameters.keys() - {"self", *left_out}
    assert ours.__annotations__.keys() == taken | newer


@pytest.mark.parametrize("name", ["force_result", "transaction", "join", "mode"])
def test_the_choices_that_are_offered_are_those_that_are_accepted(name):
    hint = get_type_hints(settings.LoopSettings)[name]
    literal = next(each for each in (hint, *get_args(hint)) if get_origin(each) is Literal)
    assert set(get_args(literal)) == settings._CHOICES[name].keys() - {True, False}
