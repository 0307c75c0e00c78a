import sys
from datetime import datetime
from decimal import Decimal

import pytest

from tests.readers import packages as p

ROWS = {"ResultType": "ResultSetType_Rowset"}
ONE_ROW = {"ResultType": "ResultSetType_SingleRow"}


def test_an_expression_wins_over_an_assignment(tmp_path):
    tasks = p.assign("Set", "@ten = 3"), p.assign("Read", "@log = (DT_WSTR,9)@ten"), p.chain("Set", "Read")
    assert p.run(p.write(tmp_path, p.variable("ten", 0, "5 * 2"), *tasks))["log"] == "10"


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("translate", [False, True])
def test_sql_may_be_only_comments(tmp_path, database, translate):
    off = p.for_loop("Each", 3, p.sql("Off", "-- delete from sale\n/* later */"), p.note("a"))
    assert p.run(p.write(tmp_path, p.manager("target"), off), translate=translate)["log"] == "a a a "


def test_a_recordset_drives_a_loop_of_sql(tmp_path, database):
    ado = p.tag("FEEADO", EnumType="EnumerateRowsInFirstTable", VarName="User::rows")
    save = p.sql("Save", "insert into seen values (?, ?)", inputs={1: "User::name", 0: "User::id"})
    path = p.write(
        tmp_path,
        p.manager("target"),
        *(p.variable(*each) for each in (("rows", None), ("id", 0), ("name", ""), ("count", 0))),
        p.sql("Count", "select count(*) as n from seen", results={"n": "User::count"}, settings=ONE_ROW),
        p.sql("Make", "create table seen (id int, name text)"),
        p.sql("Read", "select 1, '{{ a }}' union all select 2, 'b''?'", results={0: "User::rows"}, settings=ROWS),
        p.foreach("Each", "Microsoft.ForEachADOEnumerator", ado, ["User::id", "User::name"], save),
        p.chain("Make", "Read", "Each", "Count"),
    )
    assert p.run(path)["count"] == 2
    assert database.query("select * from seen") == [(1, "{{ a }}"), (2, "b'?")]


def test_ado_net_binds_by_name_and_sql_comes_from_a_variable_or_a_file(tmp_path, database):
    (tmp_path / "make.sql").write_text("create table t (a int, b int)")
    path = p.write(
        tmp_path,
        p.manager("db", "ADO.NET:System.Data.SqlClient.SqlConnection, System.Data"),
        p.manager("script", "FILE", r"D:\SQL\Make.sql"),
        *(p.variable(*each) for each in (("a", 1), ("b", 2), ("text", "insert into t values (@a, @b)"))),
        p.sql("Make", "script", on="{db}", settings={"SqlStmtSourceType": "FileConnection"}),
        p.sql("Add", "User::text", on="db", inputs={"@b": "b", "@a": "a"}, settings={"SqlStmtSourceType": "Variable"}),
        p.chain("Make", "Add"),
    )
    p.run(path, connections={"DB": "target"}, paths={r"d:\sql": str(tmp_path)})
    assert database.query("select * from t") == [(1, 2)]


@pytest.mark.parametrize(
    ("fails", "settings", "runs"),
    [
        (False, {}, True),
        (True, {}, False),
        (True, {"Value": 1}, True),
        (True, {"Value": 2}, True),
        (True, {"EvalOp": 1, "Expression": "TRUE"}, True),
        (False, {"EvalOp": 3, "Expression": "FALSE"}, False),
        (True, {"EvalOp": 4, "Expression": "TRUE"}, True),
        (False, {"Expression": "left over ("}, True),
    ],
)
def test_constraints(tmp_path, fails, settings, runs):
    path = p.write(tmp_path, (p.broken if fails else p.note)("a"), p.note("b"), p.link("a", "b", **settings))
    assert ("b" in p.run(path, "failure" if fails else "success")["log"]) is runs


def test_a_missing_logical_and_means_or(tmp_path):
    links = p.link("a", "c") + p.link("b", "c", Value=1)
    path = p.write(tmp_path, p.note("a"), p.note("b"), p.note("c"), links.replace(' DTS:LogicalAnd="True"', ""))
    assert p.run(path)["log"] == "a b c "
    assert p.run(p.write(tmp_path, p.note("a"), p.note("b"), p.note("c"), links))["log"] == "a b "


def test_the_format_of_2005(tmp_path):
    def old(name, *content, **properties):
        written = "".join(p.dts("Property", value.replace("<", "&lt;"), Name=key) for key, value in properties.items())
        return f"<DTS:{name}>{written}{''.join(content)}</DTS:{name}>"

    def step(name, **properties):
        data = p.dts("ObjectData", p.tag("ExpressionTask", Expression=f'@log = @log + "{name}"'))
        return old("Executable", data, ObjectName=name, DTSID=name, CreationName="ExpressionTask", **properties)

    def counter(name, kind, value):
        return old("Variable", p.dts("VariableValue", value, DataType=kind), ObjectName=name, Namespace="User")

    ends = p.tag("DTS:Executable", IDREF="a", **{"DTS:IsFrom": -1}) + p.tag(
        "DTS:Executable", IDREF="b", **{"DTS:IsFrom": 0}
    )
    body = step("b", Disabled="0"), step("a"), step("c", Disabled="-1")
    link = old("PrecedenceConstraint", ends, Value="0", EvalOp="2", LogicalAnd="-1", Expression="")
    header = {"EvalExpression": "@i < 2", "AssignExpression": "@i = @i + 1", "InitExpression": ""}
    loop = old("Executable", *body, link, ObjectName="Loop", CreationName="STOCK:FORLOOP", **header)
    text = old(
        "Executable", counter("log", 8, ""), counter("i", 3, "0"), loop, PackageFormatVersion="2", ObjectName="P"
    )
    (tmp_path / "old.DTSX").write_text(text.replace(">", f" {p.NAMESPACES}>", 1))
    assert p.run(tmp_path / "old.DTSX")["log"] == "abab"


def test_variables_have_their_saved_types(tmp_path):
    saved = {"when": ("2/19/2019 8:01:30 PM", 7), "money": ("1.50", 14), "on": ("-1", 11), "big": ("5000000000", 20)}
    declared = [p.variable(name, text, type=kind) for name, (text, kind) in saved.items()]
    path = p.write(tmp_path, *declared, p.variable("blank", "\n    "), p.variable("twice", 0, "@money > 1 ? 2 : 0"))
    expected = {"when": datetime(2019, 2, 19, 20, 1, 30), "money": Decimal("1.5"), "on": True, "big": 5_000_000_000}
    assert p.run(path) == expected | {"blank": "", "twice": 2, "log": ""}


def test_containers_keep_their_variables_between_passes(tmp_path):
    inner = p.sequence("Inner", p.variable("n", 0), p.assign("a", "@n := @n + 1"), p.assign("b", "@total = @n"))
    assert p.run(p.write(tmp_path, p.variable("total", 0), p.for_loop("Loop", 3, inner)))["total"] == 3


def test_a_loop_that_only_a_failure_ends_imports(tmp_path):
    path = p.write(tmp_path, p.for_loop("Poll", 0, p.broken("Stop"), EvalExpression="1 == 1"))
    assert "iteration 1" in p.run(path, "failure")["error"]


def test_files_are_found_and_moved_by_mapped_paths(tmp_path):
    for name in ("In/b.csv", "In/a.CSV", "In/c.txt", "Done/.keep"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    settings = p.tag("FEFEProperty", Folder=r"C:\Old") + p.tag("FEFEProperty", FileSpec="*.csv")
    move = p.tag(
        "FileSystemData",
        TaskOperationType="MoveFile",
        TaskSourcePath="User::file",
        TaskIsSourceVariable="True",
        TaskDestinationPath="{archive}",
    )
    loop = p.foreach(
        "Files",
        "DTS.ForEachFileEnumerator.3",
        p.tag("ForEachFileEnumeratorProperties", settings),
        ["User::file"],
        p.task("Microsoft.FileSystemTask", "Archive", move),
        expressions=p.expression("Directory", '@[$Package::Root] + "\\\\in"'),
    )
    archive = p.manager("archive", "FILE", r"C:\Data\Done")
    path = p.write(tmp_path, p.parameter("Root", r"C:\Data"), p.variable("file", ""), archive, loop)
    assert r"C:\Data\in is a Windows path" in p.run(path, "failure")["error"]
    p.run(path, paths={r"C:\Data": str(tmp_path)})
    assert sorted(each.name for each in (tmp_path / "Done").iterdir()) == [".keep", "a.CSV", "b.csv"]


def test_a_node_list(tmp_path):
    nodes = p.tag(
        "FEENODELIST",
        EnumerationType="NodeText",
        OuterXPathSourceType="DirectInput",
        OuterXPathString="//n",
        InnerElementType="NodeText",
        SourceType="Variable",
        SourceDocument="User::xml",
    )
    loop = p.foreach("Each", "Microsoft.ForEachNodeListEnumerator", nodes, ["n"], p.assign("Add", "@log = @log + @n"))
    assert (
        p.run(p.write(tmp_path, p.variable("xml", "<a><n>x</n><n>y</n></a>"), p.variable("n", ""), loop))["log"] == "xy"
    )


def test_a_windows_program_is_a_problem_until_it_is_mapped(tmp_path):
    data = p.tag(
        "ExecuteProcessData",
        Executable=r"C:\Py\python.exe",
        Arguments='-c "print(6 * 7)"',
        StandardOutputVariable="log",
    )
    path = p.write(tmp_path, p.task("Microsoft.ExecuteProcess", "Run", data))
    assert p.problems(path, paths={"C:\\": str(tmp_path)}) == {r"Package\Run": "Windows program"}
    assert p.run(path, paths={r"c:\py\python.exe": sys.executable})["log"].strip() == "42"


def test_handlers_see_their_source_and_can_stop_an_error(tmp_path):
    tell = p.assign("Tell", '@log = @log + @[System::SourceName] + " in " + @[System::PackageName]')
    quiet = p.variable("Propagate", "0", type=11, Namespace="System")
    path = p.write(tmp_path, p.broken("Bad step"), p.handler("OnError", tell))
    assert p.run(path, "failure")["log"] == "Bad step in Load"
    path = p.write(tmp_path, p.broken("Bad step", p.handler("OnError", quiet)), p.handler("OnError", tell))
    assert p.run(path)["log"] == ""


def test_an_expression_disables_a_task_afresh_on_each_pass(tmp_path):
    loop = p.for_loop("Loop", 4, p.note("x", p.expression("Disable", "@i % 2 == 0"), Disabled="True"))
    assert p.run(p.write(tmp_path, loop))["log"] == "x x "


def test_required_rolls_back(tmp_path, database):
    database.query("create table t (a int)")
    work = p.sequence(
        "All", p.sql("Add", "insert into t values (1)"), p.broken("x"), p.chain("Add", "x"), TransactionOption=2
    )
    p.run(p.write(tmp_path, p.manager("target"), work), "failure")
    assert database.query("select * from t") == []


def test_a_retained_connection_marks_the_smallest_container_of_its_users(tmp_path):
    users = p.sequence("Both", p.sql("a", "select 1"), p.for_loop("Loop", 2, p.sql("b", "select 1")))
    root = p.read(p.write(tmp_path, p.manager("target", Retain="True"), p.sequence("Outer", users))).root
    assert [node.name for node in root.walk() if getattr(node, "retain_connection", False)] == ["Both"]


def test_each_server_that_an_expression_names_has_its_own_connection(tmp_path, make_database):
    databases = {name: make_database("sqlite", name) for name in ("usual", "east", "west")}
    text = '"Data Source=" + @server + ";Initial Catalog=Sales;Password=" + @[$Package::Key]'
    path = p.write(
        tmp_path,
        p.parameter("Key", "", Sensitive="True"),
        p.variable("server", ""),
        p.manager("target", "OLEDB", "Data Source=srv;Initial Catalog=Sales;", p.expression("ConnectionString", text)),
        p.each_item("Servers", ["SRV", r"E\1", "west", "north"], "server", p.sql("Make", "create table t (a int)")),
    )
    found = p.run(path, "failure", connections={"target": "usual", r"e\1": "east"})
    assert "no Airflow connection 'north'" in found["error"]
    assert all(database.query("select * from t") == [] for database in databases.values())


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_database_follows_an_expression_only_when_that_changes(tmp_path, database):
    def package(*content):
        catalog = p.expression("InitialCatalog", "@db")
        saved = p.manager("target", "OLEDB", "Data Source=srv;Initial Catalog=postgres", catalog)
        return p.write(tmp_path, p.variable("db", "postgres"), saved, *content)

    ask = p.sql("Ask", "select current_database()", results={0: "log"}, settings=ONE_ROW)
    assert p.run(package(ask))["log"] == database.query("select current_database()")[0][0]
    assert p.run(package(p.each_item("Each", ["postgres"], "db", ask)))["log"] == "postgres"


def test_a_connections_expression_sees_the_packages_variables_not_the_tasks(tmp_path):
    data = p.tag("FileSystemData", TaskOperationType="CreateDirectory", TaskSourcePath="{folder}")
    make = p.task("Microsoft.FileSystemTask", "Make", data, p.variable("where", str(tmp_path / "inner")))
    folder = p.manager("folder", "FILE", "", p.expression("ConnectionString", "@where"))
    p.run(p.write(tmp_path, p.variable("where", str(tmp_path / "outer")), folder, make))
    assert (tmp_path / "outer").is_dir()


def test_names_become_distinct_ids_and_are_kept_as_labels(tmp_path):
    names = ["Größe 1", "Größe  1", "***", "OnError"]
    children = p.read(p.write(tmp_path, *map(p.note, names))).root.children
    assert [child.label for child in children] == names
    assert [child.name for child in children] == ["Größe_1", "Größe_1_2", "task", "OnError_2"]


def test_constraints_find_tasks_that_have_no_ref_id(tmp_path):
    tasks = (p.note("b") + p.note("a")).replace(' DTS:refId="a"', "").replace(' DTS:refId="b"', "")
    assert p.run(p.write(tmp_path, tasks, p.link("Package\\a", "Package\\b")))["log"] == "a b "


def test_sql_that_ends_like_a_file_name_is_sql(tmp_path, database):
    query = "select 1 from (select 1 as sql) t where 1 = t.sql"
    counted = p.variable("n", 0, DTSID="{AB}"), p.sql("q", query, ExecValueVariable="{ab}")
    assert p.run(p.write(tmp_path, p.manager("target"), *counted))["n"] == 1
