import random
from types import SimpleNamespace

import pytest

from airflow_ssis_provider.exceptions import DefinitionError, StepError
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.steps.paths import PathMap, resolve
from tests.steps.helpers import make_files, memory_store

RUN = SimpleNamespace(host=AirflowHost())


@pytest.fixture
def paths(tmp_path):
    folders = {"C:\\Data": "data", "c:/data/old/": "old", r"\\nas\share": "nas", r"D:\one.csv": "1.csv", "E:": "e"}
    return PathMap({source: tmp_path / target for source, target in folders.items()})


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (r"C:\Data\a.csv", "data/a.csv"),
        (r"c:/DATA//sub\\.\a.csv ", "data/sub/a.csv"),
        (r"C:\Data\Old\a.csv", "old/a.csv"),
        (r"C:\Data\Older\a.csv", "data/Older/a.csv"),
        (r"C:\Data\Old\..\a.csv", "data/a.csv"),
        (r"\\NAS\Share\a", "nas/a"),
        (r"\\?\UNC\nas\share\a", "nas/a"),
        (r"\\?\C:\Data", "data"),
        (r"d:\ONE.csv", "1.csv"),
        (r"E:\..\..\a", "e/a"),
        (r"{here}/data\sub\a.csv", "data/sub/a.csv"),
        (r"file://{here}/data\a.csv", "data/a.csv"),
    ],
)
def test_maps(paths, tmp_path, location, expected):
    assert resolve(RUN, location.format(here=tmp_path), paths) == tmp_path / expected


@pytest.mark.parametrize("location", [r"C:\Database\a", r"C:\Data\..\a", r"\\nas\other", r"\a", r"{here}/data\..\a"])
def test_what_is_outside_the_map_is_refused(paths, tmp_path, location):
    with pytest.raises(StepError, match="paths="):
        resolve(RUN, location.format(here=tmp_path), paths)


def test_without_a_map_paths_are_literal(tmp_path):
    make_files(tmp_path, "A.csv")
    assert resolve(RUN, f"{tmp_path}/a.csv") == tmp_path / "a.csv"
    assert resolve(RUN, f"{tmp_path}/a\\b") == tmp_path / "a\\b"
    with pytest.raises(StepError, match="paths="):
        resolve(RUN, r"C:\a")
    with pytest.raises(StepError, match="empty"):
        resolve(RUN, " ")


def test_no_mix_of_segments_leaves_the_mapped_folder(tmp_path):
    chance, paths, inside = random.Random(1), PathMap({r"C:\in": tmp_path / "in"}), 0
    for _ in range(1000):
        location = chance.choice([r"C:\in", f"{tmp_path}/in"]) + "".join(
            chance.choice("\\/") + chance.choice(["..", ".", "", "a", "in"]) for _ in range(chance.randrange(6))
        )
        try:
            path = resolve(RUN, location, paths)
        except StepError:
            continue
        assert path.resolve().is_relative_to(tmp_path / "in"), location
        inside += 1
    assert inside > 500


def test_letter_case(paths, tmp_path):
    make_files(tmp_path, "data/In/Sales.CSV", "data/b", "data/B", "data/cc", "data/CC")
    assert resolve(RUN, r"C:\data\in\sales.csv", paths) == tmp_path / "data/In/Sales.CSV"
    assert resolve(RUN, r"C:\data\IN\New.csv", paths) == tmp_path / "data/In/New.csv"
    assert resolve(RUN, r"C:\data\B", paths) == tmp_path / "data/B"
    with pytest.raises(StepError, match="CC, cc"):
        resolve(RUN, r"C:\data\Cc", paths)


def test_a_file_just_made_in_a_large_folder_is_found_in_another_case(paths, tmp_path):
    make_files(tmp_path / "data", *map(str, range(300)))
    resolve(RUN, r"C:\data\New.csv", paths).touch()
    assert resolve(RUN, r"C:\data\NEW.CSV", paths, new=True).name == "New.csv"
    (tmp_path / "data" / "Theirs.csv").touch()
    assert resolve(RUN, r"C:\data\THEIRS.CSV", paths).name == "Theirs.csv"


def test_object_storage(tmp_path):
    folder = memory_store(tmp_path.name)
    make_files(folder, "In/a#1?.csv")
    paths = PathMap({r"C:\x": f"memory://store/{tmp_path.name}"})
    assert resolve(RUN, r"C:\X\in\A#1?.csv", paths, "mem").read_bytes() == b"In/a#1?.csv"
    assert resolve(RUN, f"memory://mem@store/{tmp_path.name}/In/a#1?.csv").read_bytes() == b"In/a#1?.csv"
    assert resolve(RUN, folder / "In/a#1?.csv").read_bytes() == b"In/a#1?.csv"


@pytest.mark.parametrize("folders", [{"C:\\a": ""}, {"C:\\a": "/x", "c:/A/": "/y"}])
def test_bad_maps(folders):
    with pytest.raises(DefinitionError):
        PathMap(folders)
