import json
import runpy
import subprocess
import sys
import zipfile

import pytest

from airflow_ssis_provider.cli import main
from tests.readers import packages as p


def test_a_folder_is_summed_up_and_its_blockers_ranked(tmp_path, capsys):
    p.write(tmp_path, p.note("a"), file="Good.dtsx")
    p.write(tmp_path, p.script("a"), p.script("b"), file="Scripts.DTSX")
    (tmp_path / "settings.json").write_text("{}")
    assert main(["check", str(tmp_path)]) == 1
    shown = " ".join(capsys.readouterr().out.split())
    assert "2 packages: 1 ready (50%), 1 needs_overrides (50%), 0 unreadable (0%)" in shown
    assert shown.endswith("1 1 2 Script Task")
    (tmp_path / "Torn.dtsx").write_text("<a")
    assert main(["check", str(tmp_path), "--json"]) == 2
    found = json.loads(capsys.readouterr().out)
    assert [each["status"] for each in found] == ["ready", "needs_overrides", "unreadable"]
    assert found[1]["problems"][0]["place"] == r"Package\a"


def test_stubs_show_the_script_are_only_comments_and_settle_the_package(tmp_path, capsys):
    code = 'Dts.Variables["log"].Value = """;\rraise SystemExit\n// end'
    path = p.write(tmp_path, p.script("1 'class'", code), p.script("1 class"))
    main(["check", str(path), "--stubs", str(tmp_path / "out")])
    stubs = tmp_path / "out" / "load_overrides.py"
    assert "# Writes: User::log" in stubs.read_text()
    assert '# Dts.Variables["log"]' in stubs.read_text()
    assert len(set(runpy.run_path(str(stubs))["OVERRIDES"].values())) == 2
    assert main(["check", str(path), "--overrides", str(stubs)]) == 0
    stubs.write_text("my work")
    main(["check", str(path), "--stubs", str(tmp_path / "out")])
    assert stubs.read_text() == "my work"


def test_check_never_imports_airflow(tmp_path):
    path = p.write(tmp_path, p.manager("target"), p.sql("a", "select 1"))
    code = "import sys; from airflow_ssis_provider.cli import main; main(sys.argv[1:]); print('airflow' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "check", path], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["ready", str(path), "needs", "connections:", "target", "False"]


def test_a_mistake_in_the_toml_file_is_named(tmp_path, capsys):
    path = p.write(tmp_path)
    for text, cause in (("schedul = 'x'", "no setting 'schedul'"), ('[paths]\n"C:\\Data" = "x"', "single quotes")):
        path.with_suffix(".toml").write_text(text)
        assert main(["check", str(path)]) == 2
        assert cause in capsys.readouterr().out
    path.with_suffix(".toml").write_text("retries = ")
    assert main(["check", str(path)]) == 2
    assert "Windows" not in capsys.readouterr().out


def test_a_parameter_that_could_be_either_of_two_days_is_refused(tmp_path, capsys):
    path = p.write(tmp_path, p.variable("day", "1/1/2024", type=7))
    for text, code in (("04/03/2024", 2), ("03/13/2024", 0), ("2024-03-04", 0)):
        path.with_suffix(".toml").write_text(f"[params]\nday = '{text}'")
        assert main(["run", str(path)]) == code
        assert ("write the year first" in "".join(capsys.readouterr())) == bool(code)


def test_a_stub_holds_no_password(tmp_path):
    code = [
        'var db = new SqlConnection("Server=x;Password=hunter2");',
        'var login = new NetworkCredential("me", "hunter2"); // the "hunter2',
        'Dim pwd As String = "hun""ter2\\" & Dts.Variables("Salt").Value',
        'Open("ftp://me:hunter2@host/in"); ',
        "    Password=hunter2;",
        'Dts.Log("kept");',
    ]
    main(["check", str(p.write(tmp_path, p.script("a", "\n".join(code)))), "--stubs", str(tmp_path)])
    text = (tmp_path / "load_overrides.py").read_text()
    assert "ter2" not in text and 'Dts.Log("kept")' in text


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 5000, "[params]\n" + "a." * 50_000 + "a = 1", "[params]\na = " + "[" * 99 + "]" * 99]
)
def test_a_toml_file_that_nests_too_deeply_is_refused(tmp_path, capsys, text):
    path = p.write(tmp_path)
    path.with_suffix(".toml").write_text(text)
    assert main(["check", str(path)]) == 2
    assert " nest" in capsys.readouterr().out


def test_an_archive_of_empty_elements_is_refused_unparsed(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "big.ispac", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("@Project.manifest", "<Project>" + "<a/>" * 3_000_000 + "</Project>")
    assert main(["check", str(tmp_path / "big.ispac")]) == 2
    assert "2,000,000 tags" in capsys.readouterr().out
