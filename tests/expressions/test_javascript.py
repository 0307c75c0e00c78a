import datetime as dt
import math
from collections.abc import Sequence
from decimal import Decimal

import pytest

from airflow_ssis_provider import ExpressionError, evaluate
from airflow_ssis_provider.expressions import Script, compile_javascript
from airflow_ssis_provider.expressions.javascript import script

BINDINGS = {
    "loop": {"iteration": 2, **{str(n): {"step": n} for n in range(500)}},
    "items": [{"id": n} for n in range(500)],
    "limit": "3",
    "price": Decimal("1.5"),
    "when": dt.datetime(2024, 1, 2, tzinfo=dt.UTC),
    "odd key": 1,
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("if ($.loop['iteration'] < $.limit) { true; } else { false; }", True),
        ("", None),
        ("1 / 0", math.inf),
        ("({a: [1, null, 'é']})", {"a": [1, None, "é"]}),
        ("$.items.get(7).id + $.items.length", 507),
        ("$.items.size()", 500),
        ("$.items[500] === undefined && $.loop['no' + 'ne'] === undefined && Array.isArray($.items)", True),
        ("$.loop[$.loop.iteration + 1].step + $['odd key']", 4),
        ("$.items.filter(item => item.id % 2).length", 250),
        ("let sum = 0; for (let i = 0; i < 500; i++) sum += $.items[i].id; sum", 124_750),
        ("try { $.items[3].id } catch (error) { -1 }", 3),
        ("Object.keys($.loop).length", 501),
        ("$.items", BINDINGS["items"]),
        ("$.price * 2 + new Date($.when).getUTCDate()", 5),
        ("[typeof require, typeof process, typeof std, typeof os].join()", ",".join(["undefined"] * 4)),
    ],
)
def test_value(text, value):
    assert compile_javascript(text).run(BINDINGS) == value


def test_function_body():
    assert compile_javascript("return {n: $.limit} // done", function_body=True).run(BINDINGS) == {"n": "3"}


def test_nothing_carries_over():
    script = compile_javascript("const a = 1; Math.n = (Math.n || 0) + a; $.items.pop(); Math.n + $.items.length")
    assert [script.run(BINDINGS), script.run(BINDINGS)] == [500, 500]


def test_writes_are_reported():
    writes = []
    compile_javascript("$.loop.kept = $.items.length; $.copy = $.items; $.limit = 4").run(BINDINGS, writes)
    assert dict(writes) == {("loop", "kept"): 500, ("copy",): BINDINGS["items"], ("limit",): 4}


def test_untouched_data_is_not_read():
    read = set()

    class Rows(Sequence):
        def __len__(self):
            return 1_000_000

        def __getitem__(self, index):
            read.add(index)
            return {"id": index}

    assert compile_javascript("$.rows[$.rows.length - 1].id").run({"rows": Rows(), "other": Rows()}) == 999_999
    assert read == {999_999}


def test_errors_have_a_position():
    with pytest.raises(ExpressionError, match="SyntaxError") as syntax:
        compile_javascript("1 +\n * 2")
    with pytest.raises(ExpressionError, match="ReferenceError") as reference:
        compile_javascript("1;\n  nope.x").run({})
    assert (syntax.value.position, reference.value.position) == (5, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("while (true) {}", "seconds"),
        ("throw {toString() { while (true) {} }}", "seconds"),
        ("InternalError.prototype.toString = Error.prototype.toString = () => 'x'; while (true) {}", "seconds"),
        ("'x'.repeat(1e8).split('')", "memory"),
        ("(function f() { f() })()", "call stack"),
    ],
)
def test_limits(text, message, monkeypatch):
    monkeypatch.setattr(script, "TIME_LIMIT", 0.1)
    monkeypatch.setattr(script, "MEMORY_LIMIT", 2**23)
    with pytest.raises(ExpressionError, match=message):
        Script(text).run({})


def test_a_long_id_keeps_its_digits():
    given = {"a": 2**63 + 1, "b": Decimal(2**63), "rate": 0.1234567890123456, "large": 1e20}
    assert evaluate("$.a > $.b && $.a - $.b == 1", given, language="javascript") is True
    assert evaluate("({...$})", given, language="javascript") == given
    with pytest.raises(ExpressionError, match="BigInt"):
        evaluate("$.a + 1", given, language="javascript")
