import pytest

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.steps.enumerators.item import ItemEnumerator
from airflow_ssis_provider.steps.enumerators.variable import VariableEnumerator
from tests.steps.helpers import enumeration_failure, foreach, items
from tests.support import step


@pytest.mark.parametrize(
    ("enumerator", "mappings"),
    [
        (ItemEnumerator([(1, "a"), (2, "b")]), {0: "id", 1: "name"}),
        (ItemEnumerator([(1, "a"), {"n": "b", "i": 2}], columns=["i", "n"]), {"i": "id", "n": "name"}),
        (ItemEnumerator([{"i": 1, "n": "a"}, {"n": "b", "i": 2}]), {0: "id", "n": "name"}),
        (ItemEnumerator({1: "a", 2: "b"}), {"key": "id", "value": "name"}),
        (ItemEnumerator(Expr("\"[(1, 'a'), (2, 'b')]\"")), {0: "id", 1: "name"}),
        (VariableEnumerator("rows"), {"i": "id", 1: "name"}),
    ],
)
def test_columns_reach_variables(enumerator, mappings):
    seen, rows = [], Recordset([(1, "a"), (2, "b")], ["i", "n"])
    note = step("note", lambda ssis: seen.append((ssis["id"], ssis["name"])))
    foreach(enumerator, note, mappings=mappings, id=0, name="", rows=rows)
    assert seen == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("value", "expected"), [([], []), ({10, 9}, [9, 10]), (("a",), ["a"]), ('["a", null]', ["a", None])]
)
def test_what_a_variable_can_hold(value, expected):
    assert items(VariableEnumerator("held"), held=value) == expected


@pytest.mark.parametrize("value", [object, "a,b"])
def test_a_variable_without_a_list_is_an_error(value):
    assert "must hold a list" in enumeration_failure(VariableEnumerator("held"), held=value)


def test_a_step_cannot_change_the_list():
    given = [[1]]
    items(ItemEnumerator(given))[0].append(2)
    assert given == [[1]]


def test_too_many_items():
    assert "at most" in enumeration_failure(ItemEnumerator(range(10**12)))


@pytest.mark.parametrize(
    ("enumerator", "message"),
    [
        (ItemEnumerator("abc"), "must hold a list"),
        (ItemEnumerator(iter([1])), "can be read only once"),
        (ItemEnumerator([(1, 2)], columns=["a"]), "has 2 values"),
        (ItemEnumerator([{"b": 1}], columns=["a"]), "has no 'a'"),
        (ItemEnumerator([1], columns="a"), "columns must be a list"),
        (VariableEnumerator("number"), "cannot hold a list"),
    ],
)
def test_mistakes_show_at_once(enumerator, message):
    with pytest.raises(DefinitionError, match=message):
        items(enumerator, number=1)


def test_a_data_frames_gaps_are_null():
    import pandas as pd

    frame = pd.DataFrame({"name": ["a", None], "n": [1.5, None]})
    assert items(ItemEnumerator(frame)) == [("a", 1.5), (None, None)]
