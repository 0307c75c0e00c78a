import copy
import datetime as dt
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pendulum
import pytest

from airflow_ssis_provider import ExpressionError
from airflow_ssis_provider.expressions import infer_variable_type, variable_type


@pytest.mark.parametrize(
    ("name", "given", "held"),
    [
        ("Int32", True, 1),
        ("int32", " 12 ", 12),
        ("Int64", Decimal("7.00"), 7),
        ("Boolean", "FALSE", False),
        ("Boolean", 1, True),
        ("Double", Decimal("0.5"), 0.5),
        ("Decimal", 0.1, Decimal("0.1")),
        ("String", Decimal("1E+3"), "1000"),
        ("String", UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ("Char", 65, "A"),
        ("Date", "2024-01-02", dt.date(2024, 1, 2)),
        ("Date", dt.datetime(2024, 1, 2), dt.date(2024, 1, 2)),
        ("DateTime", dt.date(2024, 1, 2), dt.datetime(2024, 1, 2)),
        ("DateTime", "2024-01-02T03:04:05.000006Z", dt.datetime(2024, 1, 2, 3, 4, 5, 6, dt.UTC)),
        ("DateTime", pendulum.datetime(2024, 1, 2), dt.datetime(2024, 1, 2, tzinfo=dt.UTC)),
        ("Object", [1], [1]),
    ],
)
def test_coerce(name, given, held):
    value = variable_type(name).coerce(given)
    assert (value, type(value)) == (held, type(held))


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("Int32", 2**31, "overflow"),
        ("Int32", 1.5, "fraction"),
        ("Int32", "x", "expected a number"),
        ("Double", float("nan"), "cannot hold"),
        ("String", [1], "Object variable"),
        ("Date", dt.datetime(2024, 1, 2, 3), "would lose the time"),
        ("DateTime", 5, "cannot hold"),
        ("Integer", 1, "Int32"),
    ],
)
def test_refusal(name, given, message):
    with pytest.raises(ExpressionError, match=message):
        variable_type(name).coerce(given)


@pytest.mark.parametrize("name", ["Boolean", "Int32", "Double", "Decimal", "String", "Char", "DateTime", "Date"])
@pytest.mark.parametrize("null", [None, pd.NA, pd.NaT])
def test_every_type_holds_null(name, null):
    assert variable_type(name).coerce(null) is None


def test_by_ssis_rules_null_has_a_stand_in_or_is_refused():
    assert variable_type("String").coerce(None, ssis_rules=True) == ""
    assert variable_type("DateTime").coerce(None, ssis_rules=True) == dt.datetime(1899, 12, 30)
    with pytest.raises(ExpressionError, match="COALESCE"):
        variable_type("Int32").coerce(None, ssis_rules=True)


@pytest.mark.parametrize(
    ("given", "name"),
    [(1, "Int32"), (2**31, "Int64"), (True, "Boolean"), (int, "Int32"), (dt.datetime, "DateTime"), (None, "Object")],
)
def test_inference(given, name):
    assert copy.deepcopy(infer_variable_type(given)) is variable_type(name)
