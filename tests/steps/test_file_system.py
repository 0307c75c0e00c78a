import copy
import errno
import os
import shutil
from pathlib import Path

import pytest

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.exceptions import DefinitionError, StepError
from airflow_ssis_provider.model.nodes import Loop, Status, Transaction
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.steps import storage
from airflow_ssis_provider.steps.file_system import FileSystem, require_below_root, require_disposable
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.paths import PathMap
from tests.steps.helpers import contents, failure, make_files, memory_store, perform
from tests.support import package, run_package, step


def do(operation, source, destination=None, **options):
    return FileSystem(operation=operation, source=source, destination=destination, **options)


@pytest.fixture(params=["local", "remote"])
def here(request, tmp_path):
    folder = tmp_path / "here" if request.param == "local" else memory_store(f"{tmp_path.name}/here")
    return make_files(folder, "a[1].csv", "sub/b.csv")


@pytest.fixture(params=["local", "remote"])
def there(request, tmp_path):
    folder = tmp_path / "there" if request.param == "local" else memory_store(f"{tmp_path.name}/there")
    return make_files(folder, "old.csv")


@pytest.mark.parametrize(
    ("operation", "source", "destination", "gone", "made"),
    [
        ("copy_file", "a[1].csv", "", [], {"a[1].csv": "a[1].csv"}),
        ("CopyFile", "a[1].csv", "a.bak", [], {"a.bak": "a[1].csv"}),
        ("move_file", "a[1].csv", "", ["a[1].csv"], {"a[1].csv": "a[1].csv"}),
        ("move_file", "a[1].csv", "c.csv", ["a[1].csv"], {"c.csv": "a[1].csv"}),
        ("rename_file", "a[1].csv", "c", ["a[1].csv"], {"c": "a[1].csv"}),
        ("copy_directory", "", "", [], {"a[1].csv": "a[1].csv", "sub/b.csv": "sub/b.csv"}),
        ("move_directory", "sub", "new", ["sub/b.csv"], {"new/b.csv": "sub/b.csv"}),
    ],
)
def test_transfers(here, there, operation, source, destination, gone, made):
    left = {name: text for name, text in contents(here).items() if name not in gone}
    perform(do(operation, here / source, there / destination))
    assert contents(here) == left
    assert contents(there) == {"old.csv": "old.csv", **made}
    assert (here / source).exists() == (not gone)


def test_overwriting(here, there):
    assert "overwrite=True" in failure(do("move_file", here / "a[1].csv", there / "old.csv"))
    assert contents(there) == {"old.csv": "old.csv"}
    perform(do("move_file", here / "a[1].csv", there / "old.csv", overwrite=True))
    assert contents(there) == {"old.csv": "a[1].csv"}


def test_a_conflict_stops_a_folder_before_anything_moves(here, there):
    make_files(there, "sub/b.csv")
    assert "exists already" in failure(do("move_directory", here, there))
    assert (len(contents(here)), len(contents(there))) == (2, 2)


def test_creating_and_deleting(here):
    perform(do("create_directory", here / "x/y"))
    perform(do("create_directory", here / "x/y"))
    assert "use_existing" in failure(do("create_directory", here / "x/y", use_existing=False))
    for _ in range(2):
        perform(do("delete_file", here / "a[1].csv"))
        perform(do("delete_directory", here / "x"))
    assert [path.name for path in here.iterdir()] == ["sub"]
    perform(do("delete_directory_content", here))
    assert list(here.iterdir()) == []


@pytest.mark.parametrize(
    ("operation", "source", "destination", "message"),
    [
        ("move_file", "a[1].csv", "archive", "no folder"),
        ("move_file", "a[1].csv", "2026.01", "no folder"),
        ("copy_file", "a[1].csv", "archive/a.csv", "no folder"),
        ("move_file", "gone.csv", "sub/b.csv", "no file"),
        ("move_file", "a[1].csv", "", "both the source and the destination"),
        ("rename_file", "a[1].csv", "sub", "is a folder"),
        ("move_directory", "sub", "sub/deeper", "within the source"),
        ("copy_directory", "gone", "new", "no folder"),
        ("delete_file", "sub", None, "is a folder"),
        ("delete_file", "*.csv", None, "wildcard"),
        ("delete_directory", "a[1].csv", None, "is a file"),
    ],
)
def test_failures_change_nothing(here, operation, source, destination, message):
    before = contents(here)
    assert message in failure(
        do(operation, here / source, None if destination is None else here / destination, overwrite=True)
    )
    assert contents(here) == before


def test_between_file_systems(tmp_path, monkeypatch):
    def within_one_folder(real):
        def call(source, target, **options):
            if source.parent != target.parent:
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            real(source, target, **options)

        return call

    for name in ("link", "rename", "replace"):
        monkeypatch.setattr(os, name, within_one_folder(getattr(os, name)))
    make_files(tmp_path, "a.csv", "out/old")
    perform(do("move_file", tmp_path / "a.csv", tmp_path / "out"))
    assert contents(tmp_path) == {"out/a.csv": "a.csv", "out/old": "out/old"}


def test_a_full_disk_leaves_the_destination_whole(tmp_path, monkeypatch):
    def fill(source, target, **options):
        target.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fill)
    make_files(tmp_path, "a.csv", "b.csv")
    assert "No space" in failure(do("copy_file", tmp_path / "a.csv", tmp_path / "b.csv", overwrite=True))
    assert contents(tmp_path) == {"a.csv": "a.csv", "b.csv": "b.csv"}


@pytest.mark.parametrize("source_removed", [False, True])
@pytest.mark.parametrize(("operation", "source"), [("move_file", "a[1].csv"), ("move_directory", "")])
def test_a_killed_move_resumes(here, there, operation, source, source_removed):
    saved, reads, expected = [], [], contents(here)
    model = package(
        step("read", lambda: reads.append((here / "a[1].csv").read_bytes())),
        step("move", do(operation, here / source, there), after=["read"]),
    )
    run_package(model, save=lambda position: saved.append(copy.deepcopy(position)))
    if not source_removed:
        make_files(here, "a[1].csv")
    assert run_package(model, saved[-1]).outcome.status is Status.SUCCESS
    assert len(reads) == 1
    assert not (here / source).exists()
    assert contents(there) | contents(here) == {"old.csv": "old.csv", **expected}


def test_links_are_never_followed_out_of_a_folder(tmp_path):
    make_files(tmp_path, "keep/a", "in/b")
    (tmp_path / "in/link").symlink_to(tmp_path / "keep")
    perform(do("copy_directory", tmp_path / "in", tmp_path / "copy"))
    perform(do("move_directory", tmp_path / "copy", tmp_path / "moved"))
    assert (tmp_path / "moved/link").is_symlink()
    perform(do("delete_directory", tmp_path / "moved"))
    perform(do("delete_directory_content", tmp_path / "in"))
    assert contents(tmp_path) == {"keep/a": "keep/a"}


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    make_files(tmp_path, "a", "b")
    with pytest.raises(FileExistsError):
        storage.move_file(tmp_path / "a", tmp_path / "b", overwrite=False)
    assert contents(tmp_path) == {"a": "a", "b": "b"}


def test_windows_letter_case(tmp_path):
    make_files(tmp_path, "a.csv", "out/A.CSV")
    paths = PathMap({r"C:\x": tmp_path})
    assert "exists already" in failure(do("move_file", r"C:\x\a.csv", r"C:\x\OUT", paths=paths))
    perform(do("rename_file", r"C:\x\a.csv", r"C:\x\A.csv", paths=paths))
    assert contents(tmp_path) == {"A.csv": "a.csv", "out/A.CSV": "out/A.CSV"}


def test_attributes(tmp_path, caplog):
    file = make_files(tmp_path, "a") / "a"
    perform(do("set_attributes", file, attributes="ReadOnly, Hidden"))
    assert not file.stat().st_mode & 0o222
    assert "hidden" in caplog.text
    perform(do("set_attributes", file))
    assert file.stat().st_mode & 0o200


def test_what_an_empty_variable_leaves_is_refused(tmp_path, monkeypatch):
    make_files(tmp_path, "home/me/a", "work/b", "drive/c")
    monkeypatch.setenv("HOME", str(tmp_path / "home/me"))
    monkeypatch.chdir(tmp_path / "work")
    assert "the path is empty" in failure(do("delete_directory", Expr("@folder")), folder="")
    for folder in (".", tmp_path / "home", tmp_path / "work/../home/me", "C:\\"):
        emptying = do("delete_directory_content", folder, paths=PathMap({"C:": tmp_path / "drive"}))
        assert "will not be emptied" in failure(emptying)
    assert len(contents(tmp_path)) == 3


def test_roots_are_refused(tmp_path):
    """Only the guards are called, so that a broken one cannot delete anything."""
    bucket = memory_store(tmp_path.name).parent
    for folder in (Path("/"), Path("/data"), Path("/data/in/.."), bucket):
        with pytest.raises(StepError):
            require_disposable(folder, "x")
    with pytest.raises(StepError):
        require_below_root(Path("/a.csv").parent)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (do("shred", "a"), "operation must be one of"),
        (do("copy_file", "a"), "needs a destination"),
        (do("create_directory", "a", "b"), "leave out destination"),
    ],
)
def test_mistakes_show_at_once(action, message):
    with pytest.raises(DefinitionError, match=message):
        perform(action)


def test_a_move_must_opt_out_of_a_transaction_over_many_iterations():
    def build(loops, steps):
        move = step("move", do("move_file", "a", "b"), transaction=steps)
        compile_node(
            package(Loop(name="each", control=ForLoopControl(condition="FALSE"), children=(move,), transaction=loops))
        )

    build(Transaction.ITERATION, Transaction.JOIN)
    build(Transaction.WHOLE, Transaction.NONE)
    with pytest.raises(DefinitionError, match="transaction=False"):
        build(Transaction.WHOLE, Transaction.JOIN)
