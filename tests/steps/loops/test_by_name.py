"""With ``mappings`` left out, each of a loop's variables takes the column of its name."""

import re
from collections import namedtuple
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

from airflow_ssis_provider import (
    ADOEnumerator,
    DateRangeEnumerator,
    DefinitionError,
    FileEnumerator,
    ItemEnumerator,
    NodeListEnumerator,
    PackageVariable,
    VariableEnumerator,
)
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.nodes import Event, Loop, SequenceNode, Status
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.runtime.progress import fingerprint
from airflow_ssis_provider.steps.expression import Assign
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from tests.support import package, run_package, step

Row = namedtuple("Row", ["name", "id"])
BOTH = {"id": 0, "name": ""}
ROWS = Recordset([("a", 1), ("b", 2)], ["name", "id"])


def each(enumerator, variables, *steps, mappings=None, **settings):
    control = ForeachControl(enumerator=enumerator, mappings=mappings)
    steps = steps or [step("nothing", lambda: None)]
    return Loop(name="each", control=control, variables=variables, children=tuple(steps), **settings)


def run(items, variables, *steps, **settings):
    """Return the outcome, and the variables after each iteration. Plain items are only known in the run."""
    seen = []
    note = step("note", lambda ssis: seen.append(tuple(ssis[name] for name in variables)), [s.name for s in steps])
    enumerator, held = (items, None) if hasattr(items, "prepare") else (VariableEnumerator("held"), items)
    loop = each(enumerator, variables, *steps, note, **settings)
    return run_package(package(loop, variables={"held": held}, max_error_count=0 if settings else 1)).outcome, seen


@pytest.mark.parametrize(
    "items",
    [
        ROWS,
        Recordset([("a", 1, 0), ("b", 2, 0)], ["NAME", "Id", "other"]),
        Recordset([(9, "a", 1, 0, 0), (9, "b", 2, 0, 0)], ["ID", "name", "id", "x", "x"]),
        [{"name": "a", "id": 1}, {"ID": 2, "Name": "b", "more": 0}],
        [Row("a", 1), Row("b", 2)],
        ItemEnumerator([Row("a", 1), Row("b", 2)]),
        ItemEnumerator([("a", 1), ("b", 2)], columns=["name", "id"]),
        ItemEnumerator(pd.DataFrame({"name": ["a", "b"], "id": [1, 2]})),
        ADOEnumerator(rows=[{"name": "a", "id": 1}, {"id": 2, "name": "b"}]),
        NodeListEnumerator(
            "r/i",
            document='<r><i id="1"><name>a</name></i><i id="2"><name>b</name></i></r>',
            inner_xpath=["name", "@id"],
        ),
    ],
)
def test_variables_take_their_columns(items):
    assert run(items, BOTH)[1] == [(1, "a"), (2, "b")]


def test_a_constant_does_not_take_an_item_that_may_be_meant_for_a_variable_that_is_written():
    rename = step("rename", lambda ssis: setattr(ssis, "file", ssis.file.upper()))
    outcome, seen = run(["a"], {"file": "", "target": "/out"}, rename)
    assert ("cannot tell what 'target' and 'file' should take" in outcome.cause.message, seen) == (True, [])


def test_a_blank_variable_outside_the_loop_is_not_passed_over():
    loop = each(ItemEnumerator([{"id": 1, "name": "a"}]), {"id": 0})
    with pytest.raises(DefinitionError, match=re.escape("give mappings={'id': 'id', 'name': 'name'}")):
        compile_node(package(loop, variables={"name": ""}))


def test_a_constant_that_is_a_word_of_an_unused_column_is_refused():
    loop = each(ItemEnumerator([{"id": 1, "CustomerName": "a"}]), {"id": 0, "name": "unknown"})
    with pytest.raises(DefinitionError, match=re.escape("mappings={'id': 'id', 'CustomerName': 'name'}")):
        compile_node(package(loop))


def test_mappings_must_not_leave_out_a_blank_variable_that_is_named_as_a_column():
    outcome, seen = run(ROWS, BOTH, mappings={"id": "id"})
    assert ("give mappings={'id': 'id', 'name': 'name'}" in outcome.cause.message, seen) == (True, [])


def test_a_loop_must_not_find_its_items_with_a_blank_variable_that_hides_another():
    query = ADOEnumerator(conn_id="target", sql="select id, name from t where name = ?", parameters=["name"])
    with pytest.raises(DefinitionError, match="hides the outer one; rename one of them"):
        compile_node(package(each(query, BOTH), variables={"name": "a"}))


def count(ssis):
    ssis.total += 1


def count_by_key(ssis):
    ssis["total"] += 1


def copy(variables):
    variables["total"] = variables.id


def from_context(ssis):
    context = {"ssis": ssis}
    context["ssis"].total = ssis.id


@pytest.mark.parametrize("items", [ROWS, [1, 2], [(1,), (2,)]])
@pytest.mark.parametrize(
    "action",
    [
        count,
        count_by_key,
        copy,
        from_context,
        lambda ssis: count(ssis),
        lambda ssis: setattr(ssis, "total", ssis.id),
        Assign(expression="@total = @total + 1"),
    ],
)
def test_what_a_step_writes_needs_no_column(items, action):
    assert run(items, {"total": 0, "id": 0}, step("add", action))[1] == [(1, 1), (2, 2)]


def test_what_a_handler_writes_needs_no_column():
    handler = SequenceNode(name="before", children=(step("add", count),))
    assert run(ROWS, {"total": 0, "id": 0}, handlers={Event.PRE_EXECUTE: handler})[1] == [(2, 1), (3, 2)]


def test_constants_and_computed_variables_need_no_column():
    variables = {
        "id": 0,
        "limit": 500,
        "zero": PackageVariable(0, read_only=True),
        "twice": PackageVariable(0, expression="@id * 2"),
    }
    assert run(ROWS, variables)[1] == [(1, 500, 0, 2), (2, 500, 0, 4)]


@pytest.mark.parametrize(
    ("items", "variables", "expected"),
    [
        ([3, 4], {"n": 1}, [(3,), (4,)]),
        ([date(2026, 1, 2)], {"day": date, "seen": []}, [(date(2026, 1, 2), [])]),
        ([(1, 2)], {"pair": object}, [((1, 2),)]),
        ([], BOTH, []),
        (ItemEnumerator({"a": 1}), {"key": "", "value": 0}, [("a", 1)]),
        (DateRangeEnumerator("2026-01-01", "2026-01-02"), {"end": date}, [(date(2026, 1, 2),)]),
    ],
)
def test_other_items(items, variables, expected):
    outcome, seen = run(items, variables)
    assert (outcome.status, seen) == (Status.SUCCESS, expected)


def store_elsewhere(ssis):
    payload = {}
    payload["label"] = ssis.label


@pytest.mark.parametrize(
    ("items", "variables", "message"),
    [
        (
            ROWS,
            {"id": 0, "nme": ""},
            "Did you mean 'name'? Name the two alike, or give mappings, as in mappings={'id':",
        ),
        (ROWS, {"id": 0, "names": "none"}, "'names' has no column"),
        (ROWS, {"id": 0, "label": ""}, "'label' has no column"),
        (ROWS, {"id": 0, "day": date}, "'day' has no column"),
        (Recordset((), ["name"]), {"id": 0}, "'id' has no column"),
        (ROWS, {"n": 1}, "'n' has no column"),
        (ROWS, {"total": 0}, "none of its variables is named as a column"),
        ([{"a": 1}], {"row": object}, "mappings={-1: 'row'}"),
        (Recordset([(1, 2)], ["id", "id"]), {"id": 0}, "any of 2 columns"),
        (Recordset([(1, 2)], ["Id", "ID"]), {"id": 0}, "any of 2 columns"),
        ([(1, "a")], BOTH, "mappings={0: 'id', 1: 'name'}"),
        ([("a",), ("b", "c")], {"name": ""}, "cannot hold the 2 values"),
        ([1], {"n": 1, "offset": 0}, "what 'n' and 'offset' should take"),
        ([1], {"total": 0}, "none is clearly for the item"),
        ([Row("a", 1), namedtuple("Other", ["id", "name"])(2, "b")], BOTH, "items of one kind"),
    ],
)
def test_a_mistake_stops_the_loop_before_its_first_iteration(items, variables, message):
    steps = step("add", count), step("store", store_elsewhere)
    outcome, seen = run(items, variables, *steps, max_error_count=0)
    assert (outcome.status, seen) == (Status.FAILURE, [])
    assert message in outcome.cause.message
    with pytest.raises(DefinitionError, match=f"Foreach 'each': .*{re.escape(message)}"):
        run(ItemEnumerator(items), variables, *steps)


@pytest.mark.parametrize(
    ("enumerator", "variables", "message"),
    [
        (FileEnumerator("/in"), {"file": "", "name": ""}, "mappings={0: 'file'}"),
        (DateRangeEnumerator("2026-01-01", "2026-01-02"), {"day": date}, "mappings={'start': 'day'}"),
        (VariableEnumerator("held"), {}, "no variable to take its items"),
    ],
)
def test_what_is_known_when_the_dag_is_parsed(enumerator, variables, message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        run(enumerator, variables)


def test_a_dict_without_the_key_is_a_bad_item():
    outcome, seen = run([{"id": 1}, {"id": 2, "name": "b"}], BOTH, max_error_count=0)
    assert (outcome.status, seen) == (Status.SUCCESS, [(2, "b")])
    assert [failure.message for failure in outcome.failures] == [
        "this item has no column 'name'; its columns are 0: id"
    ]


def test_empty_mappings_map_nothing():
    assert run(ROWS, BOTH, mappings={})[1] == [(0, ""), (0, "")]


def test_a_resume_keeps_the_mappings_though_the_code_has_changed():
    def fails(ssis):
        ssis.total += 10 // (2 - ssis.n)

    seen, items, variables = [], VariableEnumerator("held"), {"n": 0, "total": 0}
    failed = run_package(package(each(items, variables, step("it", fails)), variables={"held": [1, 2, 3]}))
    assert "n=2" in str(failed.outcome.cause)
    position = failed.position()
    state = position.frames["package"].children["each"].state
    state["mappings"] = Codec().loads(Codec().dumps(state["mappings"]))
    mended = each(items, variables, step("it", lambda ssis: seen.append((ssis.n, ssis.total))))
    run_package(package(mended, variables={"held": object}), position)
    assert seen == [(2, 10), (3, 10)]


def test_failed_items_run_again_by_name():
    seen = []
    loop = each(VariableEnumerator("held"), BOTH, step("it", lambda ssis: seen.append((ssis.id, ssis.name))))
    again = Run(compile_node(package(loop, variables={"held": object})).children[0], AirflowHost())
    again.replay = Recordset([("b", 2)], ["name", "id"])
    again.execute()
    assert seen == [(2, "b")]


def test_a_position_that_mapped_nothing_does_not_resume_by_name():
    loop = each(ItemEnumerator(ROWS), BOTH)
    unmapped = replace(loop, control=ForeachControl(enumerator=ItemEnumerator(ROWS)))
    assert len({fingerprint(compile_node(package(node)).children[0]) for node in (loop, unmapped)}) == 2


def test_the_summary_names_what_is_mapped():
    loop = each(VariableEnumerator("held"), {**BOTH, "total": 0, "limit": 5}, step("add", count))
    compiled = compile_node(package(loop, variables={"held": object})).children[0]
    assert compiled.driver.summary == "for each id, name in held"
