import logging
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.settings import Expr, Template
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.steps import process
from airflow_ssis_provider.steps.command_line import split_arguments
from airflow_ssis_provider.steps.paths import PathMap
from airflow_ssis_provider.steps.process import ExecuteProcess
from tests.steps.helpers import failure, make_files, perform
from tests.support import package, run_package, step, variables


def script(text, *arguments, **options):
    return ExecuteProcess(executable="sh", arguments=["-c", text, "sh", *arguments], **options)


def has_ended(pid):
    for _ in range(200):
        try:
            if ") Z" in Path(f"/proc/{pid}/stat").read_text():
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"a b" c\t d ""', ["a b", "c", "d", ""]),
        (r"C:\a\\b 'x y'", [r"C:\a\\b", "'x", "y'"]),
        (r'a\\\"b "c\\" d', [r"a\"b", "c\\", "d"]),
        ('"a""b c" -o"d e', ['a"b c', "-od e"]),
    ],
)
def test_windows_splitting(text, expected):
    assert split_arguments(text) == expected


def test_splitting_undoes_windows_quoting():
    chance = random.Random(1)
    for _ in range(2000):
        arguments = ["".join(chance.choices('a "\\\t', k=chance.randrange(6))) for _ in range(chance.randrange(4))]
        assert split_arguments(subprocess.list2cmdline(arguments)) == arguments


def test_variables_in_and_out(tmp_path):
    streams = {"stdin_variable": "given", "stdout_variable": "out", "stderr_variable": "err"}
    action = script('cat; pwd; echo "$1$N" >&2', 4, env={"N": 2}, working_directory=tmp_path, **streams)
    found = variables(perform(action, given="é" * 100_000, out="", err=0))
    assert (found["out"], found["err"]) == ("é" * 100_000 + str(tmp_path), 42)


def test_no_shell_reads_the_arguments():
    action = ExecuteProcess(executable="echo", arguments=Expr("@text"), stdout_variable="out")
    assert variables(perform(action, text="$HOME; *", out=""))["out"] == "$HOME; *"


def test_exit_codes():
    assert perform(script("exit 3", success_code=3)).outputs["it"] == 3
    assert perform(script("exit 3", check=False)).outputs["it"] == 3
    run = run_package(package(step("it", script("echo oh >&2; exit 3", stderr_variable="err")), variables={"err": ""}))
    assert run.outcome.cause.message == "sh exited with code 3, not 0: oh"
    assert variables(run)["err"] == "oh"


@pytest.mark.parametrize(("own", "steps"), [(0.5, None), (None, 0.5)])
def test_a_timeout_ends_the_whole_group(tmp_path, monkeypatch, own, steps):
    monkeypatch.setattr(process, "_GRACE", 0.1)
    stubborn = script('trap "" TERM; sleep 30 & echo $! > "$1"; wait', tmp_path / "pid", timeout=own)
    assert "timeout of 0.5 s" in run_package(package(step("it", stubborn, timeout=steps))).outcome.cause.message
    assert has_ended(int((tmp_path / "pid").read_text()))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_process_can_outlive_its_timeout():
    message = failure(ExecuteProcess(executable="sleep", arguments="30", timeout=0.05, kill_on_timeout=False))
    pid = int(message.rpartition(" ")[2])
    os.kill(pid, signal.SIGTERM)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGTERM


def test_output_is_bounded(caplog):
    caplog.set_level(logging.INFO)
    perform(script("head -c 5000000 /dev/zero; seq 200000"))
    assert len(caplog.records) < 1010
    assert len(caplog.text) < 200_000
    assert "first 1000 lines" in caplog.text
    assert "16 MiB" in failure(script("head -c 17000000 /dev/zero", stdout_variable="out"), out="")


def test_encodings():
    latin = r"printf '\351'"
    assert "encoding=" in failure(script(latin, stdout_variable="out"), out="")
    assert variables(perform(script(latin, stdout_variable="out", encoding="cp1252"), out=""))["out"] == "é"


def test_a_secret_stays_out_of_the_log(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("AIRFLOW_VAR_KEY", "it's-hidden")
    perform(ExecuteProcess(executable="echo", arguments=Expr("@key")), key=PackageVariable("key", sensitive=True))
    assert "stdout: ***" in caplog.text
    assert "hidden" not in caplog.text


def test_windows_paths_are_mapped(tmp_path):
    make_files(tmp_path, "a b.csv")
    paths = PathMap({r"C:\in": tmp_path, r"C:\Python\python.exe": sys.executable})
    given = rf'-c "import sys; print(sys.argv[1:])" "C:\IN\A B.csv" -oC:\in\ --to=c:/in/x {tmp_path}\y a\b http://h/x'
    action = ExecuteProcess(executable=r"C:\python\Python.exe", arguments=given, stdout_variable="out", paths=paths)
    expected = [f"{tmp_path}/a b.csv", f"-o{tmp_path}/", f"--to={tmp_path}/x", f"{tmp_path}/y", r"a\b", "http://h/x"]
    assert variables(perform(action, out=""))["out"] == str(expected)
    assert "paths=" in failure(ExecuteProcess(executable="echo", arguments=r"D:\x", paths=paths))


def test_what_cannot_start(tmp_path):
    assert "arguments=" in failure(ExecuteProcess(executable="echo hello"))
    assert "could not be started" in failure(ExecuteProcess(executable=make_files(tmp_path, "a") / "a"))
    assert "no folder" in failure(ExecuteProcess(executable="true", working_directory=tmp_path / "gone"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arguments": Template("-n {{ ssis.x }}")}, "with a template as a list"),
        ({"arguments": [None]}, "argument 1 must be"),
        ({"timeout": -1}, "timeout must be"),
    ],
)
def test_mistakes_show_at_once(options, message):
    with pytest.raises(DefinitionError, match=message):
        perform(ExecuteProcess(executable="true", **options))
