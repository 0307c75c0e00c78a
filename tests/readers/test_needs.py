"""What ``check`` says that a package needs is all that it needs, and can be supplied under that name."""

import pytest

from tests.readers import packages as p

MAKE = "create table t (a int)"


@pytest.mark.parametrize("name", ["(local).Shop", r".\SQLEXPRESS.Shop", "Sales DB", "__Shop"])
@pytest.mark.parametrize("declared", [True, False])
def test_a_connection_is_mapped_by_the_name_that_is_listed(tmp_path, database, name, declared):
    path = p.write(tmp_path, p.manager(name) * declared, p.sql("Make", MAKE, on=f"{{{name}}}"))
    [listed] = p.read(path).needs["connections"]
    p.run(path, connections={listed: "target"})
    assert database.query("select * from t") == []


def test_a_server_is_mapped_by_the_name_that_the_error_gives(tmp_path, database):
    path = p.write(
        tmp_path,
        p.variable("server", ""),
        p.manager("db", "OLEDB", "Data Source=srv;", p.expression("ServerName", "@server")),
        p.each_item("Servers", [r"east\1"], "server", p.sql("Make", MAKE, on="db")),
    )
    assert "no Airflow connection 'east_1'" in p.run(path, "failure")["error"]
    p.run(path, connections={"east_1": "target"})
    assert database.query("select * from t") == []


def test_the_mapping_of_one_manager_does_not_move_another_with_a_like_name(tmp_path):
    path = p.write(tmp_path, p.manager("a b"), p.manager("a_b"), p.sql("Make", MAKE, on="a b"))
    assert p.read(path, connections={"a_b": "other"}).needs["connections"] == ["a_b"]


def make_folder(*content):
    settings = {"TaskOperationType": "CreateDirectory", "TaskSourcePath": "User::to", "TaskIsSourceVariable": "True"}
    return p.task("Microsoft.FileSystemTask", "Make", p.tag("FileSystemData", **settings), *content)


INNER = p.variable("to", r"F:\Inner")
FILES = p.tag("ForEachFileEnumeratorProperties", p.tag("FEFEProperty", FileSpec="*.csv"))


@pytest.mark.parametrize("outer", ["", p.variable("to", r"F:\Outer")], ids=["alone", "shadowing"])
@pytest.mark.parametrize(
    "content",
    [
        make_folder(INNER),
        p.sequence("Box", INNER, make_folder()),
        p.foreach(
            "Each", "Microsoft.ForEachFileEnumerator", FILES, [], INNER, expressions=p.expression("Directory", "@to")
        ),
    ],
    ids=["task", "container", "enumerator"],
)
def test_a_path_in_an_inner_variable_is_listed(tmp_path, outer, content):
    package = p.read(p.write(tmp_path, outer, content))
    assert (package.problems, package.needs["paths"]) == ((), [r"F:\Inner"])
