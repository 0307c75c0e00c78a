"""The code blocks of the README and docs/, and the means to run them."""

import os
import re
from pathlib import Path

import pytest
from airflow.models.xcom import XComModel
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization
from airflow.utils.session import create_session

from tests.steps.helpers import make_files

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    f"{page.stem}:{number}": (language, code)
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S), 1)
}


class Reader:
    """Someone who tries the examples, with one PostgreSQL database behind all their connections."""

    def __init__(self, run_dag, database, folder, monkeypatch):
        self.run_dag, self.query, self.folder, self.monkeypatch = run_dag, database.query, folder, monkeypatch
        for conn_id in ("shop", "dwh", "billing", "ledger", "sales"):
            monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", database.uri)
        monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "2")  # Each instance costs dag.test() several starts.
        monkeypatch.setenv("PATH", f"{folder}/bin{os.pathsep}{os.environ['PATH']}")
        monkeypatch.chdir(folder)

    def execute(self, code, **names):
        """Return the DAGs that some code makes."""
        made, original = [], DAG.__attrs_post_init__
        file = str(self.folder / "from_the_docs.py")
        code = re.sub(r'"/(data|mnt|srv)/', rf'"{self.folder}/\1/', code)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(DAG, "__attrs_post_init__", lambda dag: (original(dag), made.append(dag)))
            self.names = {"__file__": file, "__name__": "from_the_docs", **names}
            exec(compile(code, file, "exec"), self.names)
        made = [dag for dag in made if dag.tasks]
        for dag in made:
            dag.validate()
            assert DagSerialization.to_dict(dag)["dag"]["tasks"]
        return made

    def run(self, code, **options):
        (dag,) = self.execute(code)
        self.last = self.run_dag(dag, **options)

    def output(self, task_id):
        query = XComModel.get_many(
            run_id=self.last.run_id, dag_ids=self.last.dag_id, task_ids=task_id, key="return_value"
        )
        with create_session() as session:
            return session.scalars(query).one().value

    def program(self, name):
        """Put a program on the path, and return a function that gives the words of each call."""
        file = make_files(self.folder, f"bin/{name}") / "bin" / name
        file.write_text(f'#!/bin/sh\nprintf "%s\\n" "$*" >> {file}.calls\n')
        file.chmod(0o755)
        return lambda: Path(f"{file}.calls").read_text().splitlines()
