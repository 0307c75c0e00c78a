from datetime import datetime

import pytest

from tests.readers import packages as p

MOMENT = '(DT_DATE)"2024-03-04 13:05:00"'


def logged(folder, text, locale, status="success"):
    return p.run(p.write(folder, p.assign("Set", f"@log = {text}"), LocaleID=locale), status)


@pytest.mark.parametrize(
    ("locale", "text", "expected"),
    [
        (1033, f"(DT_WSTR,30){MOMENT}", "3/4/2024 1:05:00 PM"),
        (9, f"(DT_WSTR,30){MOMENT}", "3/4/2024 1:05:00 PM"),
        (2057, f"(DT_WSTR,30){MOMENT}", "04/03/2024 13:05:00"),
        (1031, f"(DT_STR,30,1252){MOMENT}", "04.03.2024 13:05:00"),
        (7, MOMENT, "04.03.2024 13:05:00"),
        (1053, f"SUBSTRING((DT_WSTR,30){MOMENT}, 1, 10)", "2024-03-04"),
        (1031, '(DT_WSTR,30)(DT_DATE)"13:05"', "13:05:00"),
        (1031, f"(DT_WSTR,30)(DT_DBTIMESTAMP){MOMENT}", "2024-03-04 13:05:00"),
        (1033, '(DT_WSTR,9)MONTH((DT_DATE)"04/03/2024")', "4"),
        (2057, '(DT_WSTR,9)MONTH((DT_DATE)"04/03/2024")', "3"),
        (1031, '(DT_WSTR,9)MONTH((DT_DATE)"4. März 2024")', "3"),
        (1031, "(DT_WSTR,9)1.5", "1,5"),
        (1031, '(DT_WSTR,9)((DT_R8)"1.234,5" * 2)', "2469"),
        (1031, '(DT_WSTR,9)(DT_I4)"1.000"', "1000"),
        (1078, '(DT_WSTR,9)MONTH((DT_DATE)"2024-03-04")', "3"),
    ],
)
def test_casts_follow_the_package(tmp_path, locale, text, expected):
    assert logged(tmp_path, text, locale)["log"] == expected


@pytest.mark.parametrize(
    ("locale", "text"), [(1031, '(DT_R8)"1.5"'), (1078, '(DT_R8)"1.500"'), (1078, '(DT_DATE)"04/03/2024"')]
)
def test_text_that_is_not_of_the_locale_fails(tmp_path, locale, text):
    assert text.split('"')[1] in logged(tmp_path, f"ISNULL({text})", locale, "failure")["error"]


def test_what_cannot_be_known_is_a_problem(tmp_path):
    assert list(p.problems(p.write(tmp_path, p.assign("Set", f"@log = {MOMENT}"), LocaleID=1078))) == ["Package\\Set"]
    computed = p.write(tmp_path, p.expression("LocaleID", "1031"), p.note("a"))
    assert p.problems(computed) == {"Package": "Expression on LocaleID"}


def test_a_container_has_its_own_locale_and_so_has_a_child_package(tmp_path):
    def half(name, **attributes):
        return p.assign(name, '@log = @log + (DT_WSTR,9)0.5 + " "', **attributes)

    p.write(tmp_path, half("Child"), file="Child.dtsx", log=False)
    tasks = half("A", LocaleID=-1), p.sequence("B", half("Inner"), LocaleID=1033), p.call("C", "Child.dtsx")
    computed = p.variable("text", "", "(DT_WSTR,9)0.5"), p.assign("D", "@log = @log + @text", LocaleID=1033)
    path = p.write(tmp_path, *tasks, *computed, p.chain(*"ABCD"), LocaleID=1031)
    assert p.run(path)["log"] == "0,5 0.5 0.5 0,5"


@pytest.mark.parametrize(
    ("locale", "kind", "text", "expected"),
    [
        (1033, 7, "04/03/2024", datetime(2024, 4, 3)),
        (2057, 7, "2024-03-04", datetime(2024, 3, 4)),
        (2057, 7, "04/03/2024", None),
        (1031, 5, "1.5", 1.5),
        (1031, 5, "1.500", None),
    ],
)
def test_a_variable_takes_no_text_with_two_meanings(tmp_path, locale, kind, text, expected):
    declared = p.variable("v", "1/1/2000" if kind == 7 else 0, type=kind)
    path = p.write(tmp_path, declared, p.each_item("Each", [text], "User::v", p.note("a")), LocaleID=locale)
    if expected is None:
        assert text in p.run(path, "failure")["error"]
    else:
        assert p.run(path)["v"] == expected
