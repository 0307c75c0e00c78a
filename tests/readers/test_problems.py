import random

import pytest

from airflow_ssis_provider.readers.package import UnreadableError
from tests.readers import packages as p


def test_every_problem_is_found_and_has_an_override(tmp_path):
    path = p.write(
        tmp_path,
        p.manager("target"),
        p.for_loop("Loop", "@missing", p.script("Script"), p.assign("Typo", "@nope = 1")),
        p.task("Vendor.Tasks.Zip, Vendor, Version=1.0", "Zip", "<Data/>"),
        p.sql("Odd", "select 1", settings={"NewSetting": "True"}),
        p.sql("Computed", "select 1", p.expression("ResultSetType", "2")),
        p.sql("Lost", "{gone}", settings={"SqlStmtSourceType": "FileConnection"}),
        p.foreach("Blobs", "ForEachBlobEnumerator", "<Data/>", ["log"], p.note("in")),
        p.sequence("Ring", p.note("a"), p.note("b"), p.chain("a", "b", "a")),
        p.call("Child", "Gone.dtsx"),
        p.handler("OnProgress", p.note("w")),
        p.configuration(3, "Key"),
        EnableConfig="True",
    )
    found = p.problems(path)
    assert found == {
        "Package.Configurations[settings]": "Registry configuration",
        r"Package\Loop": "Invalid expression",
        r"Package\Loop\Script": "Script Task",
        r"Package\Loop\Typo": "Invalid expression",
        r"Package\Zip": "Vendor.Tasks.Zip",
        r"Package\Odd": "Execute SQL Task: NewSetting",
        r"Package\Computed": "Execute SQL Task: expression on ResultSetType",
        r"Package\Lost": "Missing connection manager",
        r"Package\Blobs.ForEachEnumerator": "Blob enumerator",
        r"Package\Ring": "Invalid setting",
        r"Package\Child": "Missing child package",
        "Package.EventHandlers[OnProgress]": "OnProgress handler",
    }
    overrides = dict.fromkeys(found, "skip") | {r"Package\Blobs.ForEachEnumerator": lambda ssis: ["x", "y"]}
    assert p.run(path, overrides=overrides)["log"] == "yin "


def test_an_override_is_found_by_name_and_a_misspelt_one_is_a_problem(tmp_path):
    def mark(ssis):
        ssis["log"] += str(ssis["i"])

    path = p.write(tmp_path, p.for_loop("Loop", 2, p.script("My script")))
    for key in ("My script", r"Loop\My script", r"Package\Loop\My script"):
        assert p.run(path, overrides={key: mark})["log"] == "01"
    assert p.problems(path, overrides={"My script": mark, "My scrip": mark}) == {"My scrip": "Unknown override"}


def test_an_overridden_enumerator_gives_rows_and_never_letters(tmp_path):
    import pandas as pd

    path = p.write(tmp_path, p.foreach("Blobs", "ForEachBlobEnumerator", "<Data/>", ["log"], p.note("in")))
    key = r"Package\Blobs.ForEachEnumerator"
    assert p.run(path, overrides={key: lambda: pd.DataFrame({"name": ["a.csv", "b.csv"]})})["log"] == "b.csvin "
    p.run(path, "failure", overrides={key: lambda: "a.csv"})


def test_what_ssis_never_evaluates_blocks_nothing(tmp_path):
    off = p.sequence("Off", p.script("Script"), p.assign("Typo", "@x = ("), Disabled="True")
    faulty = p.variable("bad", "", "@gone + 1"), p.variable("day", "31/31/2020", type=7)
    unused = p.manager("unused", "FILE", "", p.expression("ConnectionString", "@gone"))
    path = p.write(tmp_path, *faulty, unused, off, p.note("next"), p.chain("Off", "next"))
    assert p.run(path, overrides={"Script": "skip"})["log"] == "next "
    (problem,) = p.read(p.write(tmp_path, *faulty, p.assign("Use", "@log = @bad"))).problems
    assert str(problem) == r"Package\Use: variable 'bad': unknown variable gone, in @gone + 1"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (p.dtsx(p.note("a")).encode()[:-40], "cut short"),
        (b"id,name\n1,a\n", "not XML"),
        (b"PK\3\4", "zip archive"),
        (b'<?xml version="1.0" encoding="utf-16"?><Executable/>', "not saved so"),
        (b"<html/>", "not an SSIS package"),
        (b'<EncryptedData xmlns="http://www.w3.org/2001/04/xmlenc#"/>', "encrypted"),
        (b'<!DOCTYPE a [<!ENTITY e "x">]><Executable>&e;</Executable>', "DOCTYPE"),
        (b"<Executable>" * 300 + b"</Executable>" * 300, "limit of 256"),
        (b"<Executable ExecutableType='STOCK:SEQUENCE'>" * 99 + b"</Executable>" * 99, "limit of 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_package_gets_a_one_line_cause(tmp_path, data, cause):
    (tmp_path / "x.dtsx").write_bytes(data)
    with pytest.raises(UnreadableError, match=cause) as raised:
        p.read(tmp_path / "x.dtsx")
    assert "\n" not in str(raised.value)


def test_an_external_entity_is_never_read(tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    doctype = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    (tmp_path / "x.dtsx").write_text(f"{doctype}<Executable>&e;</Executable>")
    with pytest.raises(UnreadableError, match="DOCTYPE"):
        p.read(tmp_path / "x.dtsx")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    path = tmp_path / "Übersicht 表.dtsx"
    path.write_bytes(p.dtsx(p.note("é表")).replace("><", ">\r\n<").encode(encoding))
    assert p.run(path)["log"] == "é表 "


def test_the_stored_source_has_no_secrets(tmp_path):
    path = p.write(
        tmp_path,
        p.manager("a", "OLEDB", "Data Source=kept;Password=hunter2;User ID=me"),
        p.manager("b", "ODBC", 'Pwd="hunter2;hunter2";Dsn=x', p.dts("Password", "hunter2", Sensitive=1)),
        p.manager("c", "HTTP", "https://me:hunter2@host/", p.expression("Password", '"hunter2"')),
        p.parameter("Any", "hunter2", Sensitive="True"),
        p.variable("FtpPassword", "hunter2"),
        p.variable("Text", "", '"Server=x;PWD=" + "hunter2"'),
        p.script("Script", 'Login("me", "hunter2")'),
    )
    package = p.read(path)
    assert "hunter2" not in package.source()
    assert "Data Source=kept" in package.source()
    assert "Any" not in package.parameters


def test_damage_gives_a_cause_or_problems_and_never_a_crash(tmp_path):
    body = p.sql("Add", "select ?", inputs={0: "log"}), p.call("Self", "Load.dtsx", bindings={"N": "i"})
    whole = p.dtsx(
        p.manager("target", "OLEDB", "x", p.expression("ServerName", "@log")),
        p.parameter("N", 1),
        p.for_loop("Loop", 2, *body, p.link("Add", "Self", EvalOp=3, Expression="@i > 0"), MaxErrorCount=2),
        p.each_item("Items", [1], "log", p.note("a", p.handler("OnError", p.note("b")))),
        p.configuration(0, "x", r"\Package.Variables[User::log].Properties[Value]"),
        EnableConfig="True",
    )
    rng, parts = random.Random(7), whole.split('"')
    for _ in range(400):
        damaged = list(parts)
        for _ in range(3):
            damaged[rng.randrange(7, len(parts), 2)] = rng.choice(["", "-5", "²", "@", "9" * 30, *parts[7::2]])
        (tmp_path / "Load.dtsx").write_text('"'.join(damaged), encoding="utf-8")
        try:
            assert "Not understood" not in p.problems(tmp_path / "Load.dtsx").values()
        except UnreadableError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (p.executable("Acme.Tasks.Sequence", "a"), "Acme.Tasks.Sequence"),
        (p.note("a", p.note("inner")), "Expression Task"),
        (p.note("a", p.dts("Retries")), "Unknown element"),
        (p.note("a") + p.note("b") + p.link("a", "b", EvalOp=9), "Invalid constraint"),
    ],
)
def test_what_only_resembles_something_known_is_reported(tmp_path, content, kind):
    assert list(p.problems(p.write(tmp_path, content)).values()) == [kind]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<Executable xmlns="urn:other"/>', "not an SSIS package"),
        (p.dtsx("<EncryptedData/>"), "encrypted"),
        (p.dtsx(name="\xe9"), "encoding"),
    ],
)
def test_a_file_with_nothing_readable_is_not_an_empty_package(tmp_path, text, cause):
    (tmp_path / "x.dtsx").write_text(text, encoding="cp1252")
    with pytest.raises(UnreadableError, match=cause):
        p.read(tmp_path / "x.dtsx")
