import pytest

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.steps.enumerators.node_list import NodeListEnumerator
from tests.steps.helpers import enumeration_failure, foreach, items
from tests.support import step

SHOP = (
    '<shop xmlns:p="urn:p"><item id="1"><name>Té</name><p:n>2</p:n></item> '
    '<item id="2"><name/><p:n>3</p:n></item></shop>'
)


@pytest.mark.parametrize(
    ("xpath", "options", "expected"),
    [
        ("//name", {}, ["Té", ""]),
        ("shop/item", {}, ["Té2", "3"]),
        ("shop/item[1]/@id | shop/item[2]/p:n", {}, ["1", "3"]),
        ("//q:n/text()", {"namespaces": {"q": "urn:p"}}, ["2", "3"]),
        ("/", {}, ["Té2 3"]),
        ("count(//item)", {}, [2]),
        ("//item[1]/name", {"item_type": "node"}, ['<name xmlns:p="urn:p">Té</name>']),
        ("//item[2]/name", {"item_type": "Navigator"}, ['<name xmlns:p="urn:p"/>']),
        ("//item", {"item_type": "elements"}, [["Té", "2"], ["", "3"]]),
        ("//item", {"inner_xpath": "@id | name"}, [["1", "Té"], ["2", ""]]),
        ("//item[2]", {"inner_xpath": "p:n", "inner_item_type": "node"}, [['<p:n xmlns:p="urn:p">3</p:n>']]),
    ],
)
def test_selects(xpath, options, expected):
    assert items(NodeListEnumerator(xpath, document=SHOP, **options)) == expected


PEOPLE = "<all><p id='1'><nick>Al</nick><city>Rome</city></p>\n<p id='2'><city>Oslo</city></p></all>"


def mapped(inner_xpath, places, outer="//p"):
    seen, names = [], [f"v{place}" for place in places]
    note = step("note", lambda ssis: seen.append(tuple(ssis[name] for name in names)))
    nodes = NodeListEnumerator(outer, document=PEOPLE, inner_xpath=inner_xpath)
    run = foreach(nodes, note, mappings=dict(zip(places, names, strict=True)), **dict.fromkeys(names, ""))
    return run.outcome.cause.message if run.outcome.cause else seen


def test_an_absent_element_never_moves_another_into_its_column():
    for inner in ("*", "*/text()", "nick | city"):
        assert "one XPath for each column" in mapped(inner, [0])
        assert "one XPath for each column" in mapped(inner, [0], outer="//p[2]")  # no item shows that one is absent
    assert mapped("city", [0]) == [("Rome",), ("Oslo",)]
    assert mapped(["city", "nick", "@id"], [0, 1, 2]) == [("Rome", "Al", "1"), ("Oslo", None, "2")]
    assert "selects 2 nodes at line 1" in mapped(["*"], [0])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files(tmp_path, encoding):
    (tmp_path / "shop.xml").write_text(SHOP, encoding)
    (tmp_path / "outer").write_text("//item\r\n", "utf-8-sig")
    (tmp_path / "inner").write_text("name")
    nodes = NodeListEnumerator(
        file=tmp_path / "shop.xml", xpath_file=tmp_path / "outer", inner_xpath_file=tmp_path / "inner"
    )
    assert items(nodes) == [["Té"], [""]]


def test_variables():
    nodes = NodeListEnumerator(variable="xml", xpath_variable="outer", inner_xpath_variable="inner")
    assert items(nodes, xml=SHOP, outer="//item", inner="@id") == [["1"], ["2"]]


def test_a_name_that_misses_a_default_namespace_is_refused():
    settings = {"document": '<a xmlns="urn:d"><b k="c"><c>1</c></b></a>', "namespaces": {"d": "urn:d"}}
    assert "urn:d" in enumeration_failure(NodeListEnumerator("//b", **settings))
    assert "urn:d" in enumeration_failure(NodeListEnumerator("//d:b", inner_xpath=["child::c"], **settings))
    assert items(NodeListEnumerator("//d:b[@k = 'c']", inner_xpath=["d:c", "@b"], **settings)) == [["1", None]]
    assert items(NodeListEnumerator("//*[local-name() = 'c']", **settings)) == ["1"]


def test_failures():
    assert "line 1" in enumeration_failure(NodeListEnumerator("/a", document="<a>"))
    assert "variable 'xml' is not XML" in enumeration_failure(NodeListEnumerator("/a", variable="xml"), xml="")
    assert "namespaces=" in enumeration_failure(NodeListEnumerator("//z:a", document=SHOP))
    assert "must select elements" in enumeration_failure(NodeListEnumerator("//@id", document=SHOP, inner_xpath="*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"xpath": "//["}, "is not an XPath"),
        ({}, "give one of xpath"),
        ({"xpath": "/a", "file": "a"}, "only one of document and file"),
        ({"xpath": "a", "item_type": "x"}, "item_type must be"),
    ],
)
def test_mistakes_show_at_once(options, message):
    with pytest.raises(DefinitionError, match=message):
        items(NodeListEnumerator(document=SHOP, **options))


def test_an_element_that_is_nil_is_null():
    start = '<a xmlns:i="http://www.w3.org/2001/XMLSchema-instance">'
    document = f'{start}<b i:nil="true"/><b i:nil="1"/><b i:nil="false"/><b nil="true"/></a>'
    assert items(NodeListEnumerator("//b", document=document)) == [None, None, "", ""]
    assert items(NodeListEnumerator("a", document=document, inner_xpath=["b[1]", "b[3]"])) == [[None, ""]]
