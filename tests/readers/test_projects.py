import zipfile

import pytest

from airflow_ssis_provider import readers
from airflow_ssis_provider.readers.package import UnreadableError
from tests.readers import packages as p

PARAMS = """<SSIS:Parameters xmlns:SSIS="www.microsoft.com/SqlServer/SSIS"><SSIS:Parameter SSIS:Name="Size">
<SSIS:Properties><SSIS:Property SSIS:Name="Value">5</SSIS:Property><SSIS:Property SSIS:Name="DataType">9</SSIS:Property>
</SSIS:Properties></SSIS:Parameter></SSIS:Parameters>"""
MANIFEST = """<SSIS:Project xmlns:SSIS="www.microsoft.com/SqlServer/SSIS"><SSIS:Packages>
<SSIS:Package SSIS:Name="Load.dtsx" SSIS:EntryPoint="1"/><SSIS:Package SSIS:Name="My Child.dtsx" SSIS:EntryPoint="0"/>
</SSIS:Packages></SSIS:Project>"""
LOG = r"\Package.Variables[User::log].Properties[Value]"


@pytest.fixture
def project(tmp_path, database):
    database.query("create table t (a int)")
    folder = tmp_path / "project"
    folder.mkdir()
    shared = p.manager("target").removeprefix("<DTS:ConnectionManagers>").removesuffix("</DTS:ConnectionManagers>")
    (folder / "Target.conmgr").write_text(shared.replace(" ", f" {p.NAMESPACES} ", 1))
    (folder / "Project.params").write_text(PARAMS)
    (folder / "All.dtproj").write_text(f"<Project>{MANIFEST}</Project>")
    save = p.sql("Save", "insert into t values (? * ?)", inputs={0: "$Package::N", 1: "$Project::Size"})
    p.write(folder, p.parameter("N", -1), p.variable("i", 100), save, file="My Child.dtsx")
    p.write(folder, p.for_loop("Loop", 3, p.call("Run", "my child.dtsx", bindings={"N": "User::i"})))
    with zipfile.ZipFile(folder / "All.ispac", "w") as archive:
        for name in ("Load.dtsx", "My Child.dtsx", "Target.conmgr", "Project.params"):
            archive.write(folder / name, name.replace(" ", "%20"))
        archive.writestr("@Project.manifest", MANIFEST)
    return folder


@pytest.mark.parametrize("name", ["Load.dtsx", "All.dtproj", "All.ispac"])
def test_a_child_gets_its_bindings_and_the_projects_settings(project, database, name):
    path = (project / name).rename(project.parent / name) if name == "All.ispac" else project / name
    p.run(path)
    assert database.query("select * from t") == [(0,), (5,), (10,)]
    assert {name: each.default for name, each in p.read(path).parameters.items()} == {"Size": 5}


def test_a_package_is_chosen_by_name(project, database):
    assert readers.packages(project / "All.ispac") == ["Load.dtsx", "My Child.dtsx"]
    p.run(project / "All.ispac", package="my child")
    assert database.query("select * from t") == [(-5,)]
    with pytest.raises(UnreadableError, match=r"choose one of Load\.dtsx, My Child\.dtsx"):
        p.read(project / "All.ispac", package="other")


def test_an_archive_cannot_explode(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.ispac", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("@Project.manifest", MANIFEST)
        archive.writestr("Load.dtsx", b" " * (65 << 20))
        archive.writestr("../escaped", "x")
    with pytest.raises(UnreadableError, match="limit of 64 MB"):
        p.read(tmp_path / "x.ispac")
    assert not (tmp_path.parent / "escaped").exists()


def test_a_child_starts_afresh_and_writes_its_parents_variables(tmp_path):
    count = p.assign("a", "@n = @n + 1"), p.assign("b", "@log = @log + @[System::PackageName] + (DT_WSTR, 5)@n")
    p.write(tmp_path, p.sequence("Inner", p.variable("n", 0), *count), file="Child.dtsx", log=False)
    assert p.run(p.write(tmp_path, p.for_loop("Loop", 2, p.call("Run", "Child.dtsx"))))["log"] == "Child1Child1"


def test_binding_raises_no_events_of_its_own(tmp_path):
    p.write(tmp_path, p.parameter("N", ""), file="Child.dtsx", log=False)
    tell = p.handler("OnPreExecute", p.assign("Tell", '@log = @log + @[System::SourceName] + " "'))
    assert (
        p.run(p.write(tmp_path, p.call("Run", "Child.dtsx", bindings={"N": "log"}), tell))["log"] == "Load Run Child "
    )


def test_a_child_is_named_at_run_time(tmp_path):
    p.write(tmp_path, p.note("one"), file="One.dtsx", log=False)
    p.write(tmp_path, p.script("Script"), file="Two.dtsx", log=False)
    run = p.call("Run", "Placeholder.dtsx", p.expression("PackageName", "@name"))
    path = p.write(tmp_path, p.variable("name", ""), p.each_item("Each", ["One.dtsx", "Two.dtsx"], "name", run))
    failed = p.run(path, "failure")
    assert failed["log"] == "one "
    assert r"Two.dtsx\Script: its source has no method Main" in failed["error"]
    p.run(path, overrides={r"Two.dtsx\Script": "skip"})


def test_a_package_may_call_itself(tmp_path):
    again = p.call("Again", "Child.dtsx"), p.link("x", "Again", EvalOp=3, Expression="LEN(@log) < 6")
    p.write(tmp_path, p.note("x"), *again, file="Child.dtsx", log=False)
    assert p.run(p.write(tmp_path, p.call("Run", "Child.dtsx")))["log"] == "x x x "


def test_a_child_by_file_takes_a_parent_variable(tmp_path):
    (tmp_path / "kids").mkdir()
    inherit = p.configuration(0, "given", r"\Package.Variables[User::mine].Properties[Value]")
    content = p.variable("mine", "own"), inherit, p.assign("Tell", "@log = @mine")
    p.write(tmp_path / "kids", *content, file="Child.dtsx", log=False, EnableConfig="True")
    run = p.task("SSIS.ExecutePackageTask.3", "Run", p.tag("ExecutePackageTask", p.tag("Connection", "{child}")))
    path = p.write(tmp_path, p.manager("child", "FILE", r"C:\Old\CHILD.dtsx"), p.variable("given", "parent's"), run)
    assert p.problems(path) == {r"Package\Run": "Missing child package"}
    assert p.run(path, paths={r"C:\Old": str(tmp_path / "kids")})["log"] == "parent's"


def test_an_xml_configuration(tmp_path):
    entries = {LOG: "set ", r"\Package\Seq\off.Properties[Disable]": "-1", r"\Package\Gone.Disable": "0"}
    rows = [p.tag("Configuration", p.tag("ConfiguredValue", value), Path=key) for key, value in entries.items()]
    body = p.sequence("Seq", p.note("off"), p.note("on")), p.configuration(1, r"C:\Config\Live.dtsConfig")
    path = p.write(tmp_path, *body, EnableConfig="True")
    assert "is a Windows path" in p.run(path, "failure")["error"]
    (tmp_path / "live.dtsconfig").write_text(p.tag("DTSConfiguration", *rows))
    assert p.run(path)["log"] == "set on "
    assert "Gone" in p.read(path).warnings[0]
    assert p.run(p.write(tmp_path, *body))["log"] == "off on "


def test_an_environment_configuration(tmp_path, monkeypatch):
    path = p.write(tmp_path, p.configuration(2, "Region", LOG), EnableConfig="True")
    assert "Region is not set" in p.read(path).warnings[0]
    monkeypatch.setenv("REGION", "north")
    assert p.run(path)["log"] == "north"


def test_a_table_configuration_is_read_before_the_first_event(tmp_path, database):
    database.query("create table settings (ConfigurationFilter text, ConfiguredValue text, PackagePath text)")
    rows = {
        LOG: "set ",
        r"\Package.Connections[folder].Properties[ConnectionString]": str(tmp_path / "made"),
        r"\Package.Connections[target].Properties[ConnectionString]": "Data Source=elsewhere",
    }
    for key, value in rows.items():
        database.query("insert into settings values ('live', ?, ?), ('test', 'wrong', ?)", value, key, key)
    data = p.tag("FileSystemData", TaskOperationType="CreateDirectory", TaskSourcePath="{folder}")
    path = p.write(
        tmp_path,
        p.manager("target"),
        p.manager("folder", "FILE", r"C:\Old"),
        p.configuration(7, '"target";"[settings]";"live";'),
        p.task("Microsoft.FileSystemTask", "Make", data),
        p.handler("OnPreExecute", p.assign("Tell", '@log = @log + @[System::SourceName] + " "')),
        EnableConfig="True",
    )
    assert p.run(path)["log"] == "set Load Make "
    assert (tmp_path / "made").is_dir()
    database.query("insert into settings values ('live', '-1', ?)", r"\Package\Make.Properties[Disable]")
    assert r"sets \Package\Make" in p.run(path, "failure")["error"]


def test_a_package_without_its_project_asks_for_what_is_missing(project, database):
    (project / "Target.conmgr").unlink()
    (project / "Project.params").unlink()
    package = p.read(project / "My Child.dtsx")
    assert package.problems == ()
    assert package.needs["connections"] == ["target"]
    assert {name: each.required for name, each in package.parameters.items()} == {"N": False, "Size": True}


def test_an_archive_of_many_bloated_packages_is_refused_as_a_whole(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.ispac", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("@Project.manifest", MANIFEST)
        for number in range(11):
            archive.writestr(f"{number}.dtsx", b"<a/>" * 1_900_000)
    with pytest.raises(UnreadableError, match="limit of 20,000,000 tags"):
        readers.packages(tmp_path / "x.ispac")
