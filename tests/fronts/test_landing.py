"""``only_new`` and ``settle``, over several runs."""

import os
import time
from datetime import timedelta
from pathlib import Path

import pytest
from airflow.models import Variable

from airflow_ssis_provider import (
    ContinueLoop,
    DataFlowOperator,
    DefinitionError,
    ExecuteSQLOperator,
    ExpressionOperator,
    FileEnumerator,
    FileSystemOperator,
    OnFailure,
    OnSuccess,
    PackageVariable,
    declare_variables,
)
from airflow_ssis_provider.dataflow import DatabaseDestination, DerivedColumn, FlatFileDestination, FlatFileSource
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.steps.enumerators import known_files
from airflow_ssis_provider.steps.enumerators.known_files import KnownFiles, Seen, key_of, stamp_of
from tests.steps.helpers import items, make_files, memory_store

as_operator = pytest.mark.parametrize("bench", ["operator"], indirect=True)


class Landing:
    """Each file is loaded, which gives a receipt, and then archived with that receipt."""

    def __init__(self, bench, folder, **keywords):
        self.bench, self.folder, self.bad = bench, folder, set()
        enumerator = FileEnumerator(str(folder), "*.csv", name_form="stem", only_new=True)
        variables = {"file": "", "receipt": ""}
        self.loop = bench.loop("Foreach", "files", self.body, enumerator=enumerator, variables=variables, **keywords)

    def body(self):
        def load(ssis):
            self.note(f"load {ssis.file}")
            ssis.receipt = ssis.file.upper()

        return [
            self.bench.step("load", load),
            self.bench.step("archive", lambda ssis: self.note(f"archive {ssis.receipt}")),
        ]

    def note(self, work):
        if work in self.bad:
            raise ValueError("boom")
        self.bench.seen.append(work)

    def run(self, *new, bad=(), expect="success"):
        make_files(self.folder, *(f"{name}.csv" for name in new))
        self.bad, self.bench.seen[:] = set(bad), []
        self.bench.run(expect)
        return ", ".join(self.bench.seen)


@pytest.mark.parametrize(("bench", "remote"), [("batches", False), ("operator", True)], indirect=["bench"])
def test_each_file_is_loaded_once_though_its_archiving_fails(bench, tmp_path, remote):
    landing = Landing(bench, memory_store(tmp_path.name) if remote else tmp_path)
    assert landing.run("b", "c", "d", "e", bad=["archive D"], expect="failed").endswith("archive C, load d")
    assert landing.run("a") == "archive D, load a, archive A, load e, archive E"
    (landing.folder / "b.csv").write_text("delivered again")
    assert landing.run() == "load b, archive B"
    assert bench.dag.max_active_runs == 1


@pytest.mark.parametrize(
    ("bench", "keywords", "expect"),
    [
        ("operator", {"max_error_count": 0}, "success"),
        ("operator", {"keep_going": True}, "failed"),
        ("batches", {"keep_going": True, "parallel": 2}, "failed"),
    ],
    indirect=["bench"],
)
def test_a_loop_that_goes_on_takes_its_failures_up_in_the_next_run(bench, tmp_path, keywords, expect):
    landing = Landing(bench, tmp_path, **keywords)
    landing.run("a", "b", "c", bad=["load a", "archive C"], expect=expect)
    assert sorted(landing.run().split(", ")) == ["archive A", "archive C", "load a"]
    assert landing.run() == ""
    assert Variable.get(f"ssis.files_part.{bench.dag.dag_id}.files.0", None) is None


@as_operator
def test_a_file_that_is_mended_for_a_retry_is_not_new_again(bench, tmp_path):
    def load(ssis):
        bench.seen.append((tmp_path / ssis.file).read_text())
        if bench.seen == ["bad"]:
            (tmp_path / ssis.file).write_text("mended")
            raise ValueError("boom")

    (tmp_path / "a.csv").write_text("bad")
    keywords = {"variables": {"file": ""}, "retries": 1, "retry_delay": timedelta(0)}
    bench.loop(
        "Foreach",
        "files",
        lambda: bench.step("load", load),
        enumerator=FileEnumerator(tmp_path, only_new=True),
        **keywords,
    )
    bench.run(), bench.run()
    assert bench.seen == ["bad", "mended"]


@as_operator
def test_a_file_that_is_replaced_after_its_load_is_loaded_again(bench, tmp_path):
    def check(ssis):
        if bench.seen == ["first"]:
            Path(ssis.file).write_text("the second")
            raise ValueError("boom")

    def body():
        return [
            bench.step("load", lambda ssis: bench.seen.append(Path(ssis.file).read_text())),
            bench.step("check", check),
        ]

    (tmp_path / "a.csv").write_text("first")
    keywords = {"variables": {"file": ""}, "retries": 1, "retry_delay": timedelta(0)}
    bench.loop("Foreach", "files", body, enumerator=FileEnumerator(tmp_path, only_new=True), **keywords)
    bench.run(), bench.run()
    assert bench.seen == ["first", "the second"]


@as_operator
@pytest.mark.parametrize("on_failure", [False, True])
def test_the_steps_after_a_file_was_archived_run_too_but_not_those_after_it_was_rejected(bench, tmp_path, on_failure):
    def body():
        load, check = bench.note("load"), bench.fail("check", lambda ssis: bad)
        move = bench.step("move", lambda ssis: os.remove(ssis.file))
        load >> check >> OnFailure() >> move if on_failure else load >> move >> check
        check >> bench.note("audit")

    bad = [make_files(tmp_path, "a.csv")]
    bench.loop("Foreach", "files", body, enumerator=FileEnumerator(tmp_path, only_new=True), variables={"file": ""})
    bench.run("failed")
    bad.clear()
    bench.run(), bench.run()
    assert bench.seen == (["load"] if on_failure else ["load", "audit"])


def sql(name, text):
    return ExecuteSQLOperator(task_id=name, conn_id="target", sql=text)


def test_work_that_a_failed_run_would_lose_is_refused(bench):
    declare_variables({"total": PackageVariable(0, persist=True)})
    files = {"enumerator": FileEnumerator("/in", only_new=True), "variables": {"file": ""}}
    sql("empty", "truncate table stage") >> bench.loop(
        "Foreach", "files", lambda: sql("load", "insert into stage values (1)"), **files
    )
    with pytest.raises(DefinitionError, match="'empty' would then empty stage of that file's rows"):
        bench.dag.validate()
    with pytest.raises(DefinitionError, match="what it has added to 'total' would then be lost"):
        bench.loop(
            "Foreach", "counted", lambda: ExpressionOperator(task_id="add", expression="@total = @total + 1"), **files
        )


@as_operator
def test_nested_folders_and_a_file_that_is_not_ready(bench, tmp_path):
    def check(ssis):
        if not os.path.exists(f"{ssis.file}.ready"):
            raise ContinueLoop

    def files():
        enumerator = FileEnumerator(f"{tmp_path}/{{{{ ssis.i }}}}", "*.csv", only_new=True)
        steps = lambda: [bench.step("check", check), bench.note("load", "i")]  # noqa: E731
        return bench.loop("Foreach", "files", steps, enumerator=enumerator, variables={"file": ""})

    bench.count("folders", 2, files)
    make_files(tmp_path, "0/a.csv", "0/a.csv.ready", "1/a.csv")
    bench.run()
    make_files(tmp_path, "1/a.csv.ready")
    bench.run(), bench.run()
    assert bench.seen == [("load", 0), ("load", 1)]


@pytest.mark.parametrize("outer", [{"parallel": 2}, {"transaction": "iteration"}])
def test_where_it_could_not_be_right_it_is_refused(bench, outer):
    def files():
        return bench.loop(
            "Foreach", "files", lambda: bench.note("load"), enumerator=FileEnumerator("/in", only_new=True)
        )

    with pytest.raises(DefinitionError, match="only_new cannot work inside ForLoop 'folders'"):
        bench.count("folders", 2, files, **outer)


def new_files(bench, body, folder="/in", **keywords):
    enumerator = FileEnumerator(str(folder), "*.csv", only_new=True)
    return bench.loop("Foreach", "files", body, enumerator=enumerator, variables={"file": ""}, **keywords)


def flow(name, path, *components):
    return DataFlowOperator(task_id=name, components=[FlatFileSource(path=path), *components])


def collects(bench):
    new_files(bench, lambda: bench.note("read"), collect="file") >> bench.note("load")


def lists(bench):
    declare_variables({"names": []})
    loop = new_files(bench, lambda: bench.step("read", lambda ssis: ssis.names.append(ssis.file)))
    loop >> bench.step("load", lambda ssis: print(ssis.names))


def writes_a_file(bench):
    loop = new_files(bench, lambda: flow("read", "{{ ssis.file }}", FlatFileDestination(path="/out/all.csv")))
    loop >> flow("load", "/out/all.csv", DatabaseDestination(conn_id="target", table="sale"))


def is_nested(bench):
    bench.count("regions", 2, lambda: new_files(bench, lambda: bench.note("load", "i")))


def has_a_gate(bench):
    def body():
        bench.note("check") >> OnSuccess('@file != ""') >> sql("load", "insert into sale values (1)")

    new_files(bench, body)


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (collects, "that file's part of what it collects would never reach the tasks after the loop"),
        (lists, "that file's part of 'names' would never reach"),
        (writes_a_file, "that file's part of /out/all.csv would never reach"),
        (is_nested, "would give all new files to the first iteration of ForLoop 'regions'"),
        (has_a_gate, "cannot tell whether a file is finished when the constraint before 'files.load' turns it down"),
    ],
)
def test_a_file_is_not_remembered_where_its_rows_could_be_lost(bench, build, problem):
    with pytest.raises(DefinitionError, match=problem):
        build(bench), bench.dag.validate()


@as_operator
@pytest.mark.parametrize("by_flow", [False, True])
def test_rows_that_one_run_has_staged_are_found_by_the_next(bench, database, tmp_path, by_flow):
    def body():
        staged = DerivedColumn(columns={"batch": "@batch"}), DatabaseDestination(conn_id="target", table="stage")
        bound = {"conn_id": "target", "parameters": ["batch"]}
        return [
            flow("stage", "{{ ssis.file }}", *staged)
            if by_flow
            else ExecuteSQLOperator(task_id="stage", sql="insert into stage values ('x', ?)", **bound),
            bench.fail("check", lambda ssis: len(runs) == 1),
            ExecuteSQLOperator(task_id="merge", sql="insert into sale select * from stage where batch = ?", **bound),
        ]

    def begin(ssis):
        runs.append(1)
        ssis.batch = len(runs)

    runs = []
    for table in ("stage", "sale"):
        database.query(f"create table {table} (name text, batch int)")
    declare_variables({"batch": 0})
    bench.step("begin", begin) >> new_files(bench, body, tmp_path)
    for name, expect in (("a", "failed"), ("b", "success")):
        (tmp_path / f"{name}.csv").write_text("name\nx\n")
        bench.run(expect)
    assert database.query("select batch from sale order by 1") == [(1,), (2,)]


@as_operator
def test_a_file_that_was_moved_and_then_rolled_back_is_missed(bench, database, tmp_path):
    def body():
        load = sql("load", "insert into sale values (1)")
        return [load, bench.step("move", lambda ssis: os.remove(ssis.file)), bench.fail("check", lambda ssis: bad)]

    database.query("create table sale (id int)")
    bad = [make_files(tmp_path / "in", "a.csv")]
    new_files(bench, body, tmp_path / "in", transaction="iteration")
    bench.run("failed")
    bad.clear()
    bench.run("failed").errors.clear()
    assert "a.csv away, and then rolled its rows back" in bench.run("failed").error
    make_files(tmp_path / "in", "a.csv")
    bench.run(), bench.run()
    assert database.query("select id from sale") == [(1,)]


@as_operator
def test_a_file_that_the_loop_has_renamed_is_not_new(bench, tmp_path):
    def body():
        rename = {"operation": "rename_file", "source": "{{ ssis.file }}", "destination": str(tmp_path / "done.csv")}
        return [bench.note("load"), FileSystemOperator(task_id="rename", **rename)]

    make_files(tmp_path, "a.csv")
    new_files(bench, body, tmp_path)
    bench.run(), bench.run()
    assert (bench.seen, os.listdir(tmp_path)) == (["load"], ["done.csv"])


def test_settle_leaves_out_what_has_just_changed(tmp_path):
    make_files(tmp_path, "old.csv", "new.csv")
    os.utime(tmp_path / "old.csv", (time.time() - 7_200,) * 2)
    assert items(FileEnumerator(tmp_path, name_form="stem", settle=timedelta(hours=1))) == ["old"]
    remote = str(make_files(memory_store(tmp_path.name), "new.csv"))
    assert [items(FileEnumerator(remote, name_form="stem", settle=each)) for each in (3_600, 1e-6)] == [[], ["new"]]


def deliver(known, folder, names, day):
    files = [Seen(key_of(folder), key_of(str(name)), stamp_of(1, 1)) for name in names]
    known.prune({key_of(folder): {file.name for file in files}}, sum(not known.has_done(each) for each in files), day)
    known.add(files)
    return files


def test_the_record_is_bounded_and_never_forgets_a_file_that_is_there(monkeypatch):
    monkeypatch.setattr(known_files, "MOST_GONE", 5)
    monkeypatch.setattr(known_files, "MOST_FILES", 30)
    known = KnownFiles()
    for day in range(1, 50):
        known = KnownFiles.unpack(known.packed())
        stays, latest = deliver(known, "in", ["stays", day], day)
    assert (known.has_done(stays), known.has_done(latest), len(known.done[stays.folder])) == (True, True, 7)
    for day in range(50, 99):
        deliver(known, f"in/{day}", "ab", day)
    assert (len(known.done), known.horizon) == (10, 88)
    with pytest.raises(StepError, match="can remember 30 files"):
        deliver(known, "in", range(30), 99)
