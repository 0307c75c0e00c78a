import datetime as dt
from zoneinfo import ZoneInfo

import pytest

from airflow_ssis_provider import ExpressionError, PackageVariable, evaluate
from airflow_ssis_provider.expressions import (
    BOOL,
    TIME_ZONE,
    WSTR,
    Symbol,
    TruncationError,
    compile_assignment,
    compile_expression,
    data_type,
)
from airflow_ssis_provider.model.variables import Scope

TOKYO = ZoneInfo("Asia/Tokyo")


@pytest.fixture
def scope():
    twice = PackageVariable(0, expression="@i * 2")
    today = PackageVariable(dt.datetime, expression="GETDATE()")
    return Scope({"i": 0, "s": "", "d": dt.datetime, "any": object, "twice": twice, "today": today, "$Package::p": 1})


@pytest.mark.parametrize(
    ("text", "key", "stored"),
    [
        ("@i = @i + 1", "User::i", 5),
        ("@[User::i] = 2.0", "User::i", 2),
        ("@i = (DT_I4) 2.5", "User::i", 2),
        ("@s = @i == 4", "User::s", "True"),
        ("@s = NULL(DT_I4)", "User::s", None),
        ("@i = NULL(DT_I4) + 1", "User::i", None),
        ("@d = NULL(DT_DATE)", "User::d", None),
        ("@any = NULL(DT_I4)", "User::any", None),
    ],
)
def test_assignment_converts_to_the_target(scope, text, key, stored):
    assignment = compile_assignment(text, scope)
    assert (assignment.target.key, assignment.value.run({"User::i": 4})) == (key, stored)


@pytest.mark.parametrize(
    ("text", "message"),
    [("@p = 1", "read-only"), ("i = 1", "write @i"), ("@i += 1", "compound")],
)
def test_bad_assignment(scope, text, message):
    with pytest.raises(ExpressionError, match=message):
        compile_assignment(text, scope).value.run({})


@pytest.mark.parametrize("text", ["@i = 2.5", "@i = 5 / 2e0", "@i = REPLACENULL(NULL(DT_I4), 2.5)", "@i = @half"])
def test_only_ssis_rounds_to_an_integer_unasked(text):
    variables = {"i": 0, "half": PackageVariable(0, expression="2.5")}
    assert compile_assignment(text, Scope(variables, ssis_rules=True)).value.run({}) == 2
    with pytest.raises(ExpressionError, match=r"would lose the fraction of 2\.5"):
        compile_assignment(text, Scope(variables)).value.run({})


def test_by_ssis_rules_an_assigned_null_has_a_stand_in_or_is_refused():
    scope = Scope({"i": 0, "s": "", "d": dt.datetime}, ssis_rules=True)
    assert compile_assignment("@s = NULL(DT_I4)", scope).value.run({}) == ""
    assert compile_assignment("@d = NULL(DT_DATE)", scope).value.run({}) == dt.datetime(1899, 12, 30)
    with pytest.raises(ExpressionError, match="cannot hold NULL"):
        compile_assignment("@i = NULL(DT_I4)", scope).value.run({})


def test_text_that_assigns_nothing_has_no_target(scope):
    assert compile_assignment("@i + 1", scope).target is None


def test_expect_and_cast_to(scope):
    with pytest.raises(ExpressionError, match="DT_BOOL, found DT_I4"):
        compile_expression("@i", scope, expect=BOOL)
    assert compile_expression("@i", scope, cast_to=WSTR).run({"User::i": 4}) == "4"
    with pytest.raises(TruncationError):
        compile_expression("@i", scope, cast_to=data_type("DT_WSTR", 1)).run({"User::i": 44})


def test_expression_variables_are_transitive(scope):
    expression = compile_expression("@twice + 1", scope)
    assert (expression.reads, expression.volatile) == ({"User::i"}, False)
    assert [expression.run({"User::i": i}) for i in (1, 2)] == [3, 5]
    assert compile_expression("YEAR(@today)", scope).volatile


def test_cycle():
    variables = {"a": PackageVariable(0, expression="@b"), "b": PackageVariable(0, expression="@a")}
    with pytest.raises(ExpressionError, match="cycle"):
        evaluate("@a", variables)


def test_by_ssis_rules_every_time_is_a_wall_time_in_the_runs_zone():
    scope = Scope({"d": dt.datetime}, ssis_rules=True)
    values = {TIME_ZONE: TOKYO, "User::d": dt.datetime(2024, 1, 1, 20, tzinfo=dt.UTC)}
    assert compile_expression("@d", scope).run(values) == dt.datetime(2024, 1, 2, 5)
    local, utc = (compile_expression(text, scope).run(values) for text in ("GETDATE()", "GETUTCDATE()"))
    assert round((local - utc) / dt.timedelta(hours=1)) == 9
    assert local.microsecond % 1000 == 0


def test_errors_from_reading_a_value_pass_through(scope):
    class Refusing(dict):
        def __missing__(self, key):
            raise refusal

    refusal = ExpressionError("ambiguous")
    with pytest.raises(ExpressionError) as raised:
        compile_expression("ABS(@i + 1) / 2", scope).run(Refusing())
    assert raised.value is refusal


def test_caret_points_at_the_failing_operator():
    with pytest.raises(ExpressionError) as raised:
        evaluate("1 + @a / @b", {"a": 1, "b": 0})
    assert str(raised.value) == "division by zero\n    1 + @a / @b\n           ^"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Name", "Name"),
        ("(DT_Name)", "DT_Name"),
        ("[My Name]", "My Name"),
        ("[Source].[Name]", "Source.Name"),
        ("#123", "#123"),
        (r"#{Package\Flow\Src.Outputs[Out].Columns[x]}", r"#{Package\Flow\Src.Outputs[Out].Columns[x]}"),
    ],
)
def test_columns(scope, text, name):
    class Columns:
        def find(self, wanted):
            return Symbol(name, "column", WSTR) if wanted == name else None

    expression = compile_expression(f'{text} + "!"', scope, columns=Columns())
    assert [expression.run({"column": value}) for value in ("a", None)] == ["a!", None]
