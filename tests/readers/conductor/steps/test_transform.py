import pytest

from airflow_ssis_provider.readers.conductor.steps import transform
from tests.readers.conductor.workflows import echo, jq, loop, run, workflow


@pytest.mark.parametrize(
    ("query", "results"),
    [
        (".all[]", [1, "é\n"]),
        ("empty", []),
        ("keys # the whole input", [["all", "id", "queryExpression"]]),
        ("def twice: . * 2; .all[0] | twice", [2]),
        (".id", [12345678901234567891]),
        ("env, $ENV", [{}, {}]),
    ],
)
def test_results(query, results):
    output = run(jq("q", query, all=[1, "é\n"], id=12345678901234567891)).output
    assert output == {"result": results[0] if results else None, "resultList": results}


@pytest.mark.parametrize(
    ("query", "error"), [(".a.b", "Cannot index"), (".[", "syntax error"), ('include "m"; .', "syntax error")]
)
def test_an_error_is_in_the_output(query, error):
    assert error in run(workflow(jq("q", query, optional=True, a=1), echo("e", "${q.output.error}"))).output["result"]


@pytest.mark.parametrize(
    ("limit", "value", "query", "error"),
    [("SECONDS", 0.2, "def f: f; f", "longer than"), ("MEMORY", 2**27, '"x" * 400000000', "limit of 128 MB")],
)
def test_limits_stop_one_program_and_not_the_next(monkeypatch, limit, value, query, error):
    monkeypatch.setattr(transform, limit, value)
    transform._jq_of.cache_clear()
    output = run(workflow(jq("q", query, optional=True), jq("next", ".e", e="${q.output.error}"))).output
    transform._jq_of.cache_clear()
    assert error in output["result"]


def test_a_large_input_is_sent_once_and_again_when_it_changes(monkeypatch):
    sizes, exchange = [], transform._Jq._exchange
    monkeypatch.setattr(transform._Jq, "_exchange", lambda jq, text: sizes.append(len(text)) or exchange(jq, text))
    number = "${loop.output.iteration}"
    same = jq("same", ".data.all[.n]", data={"all": list(range(10_000))}, n=number)
    assert run(loop("$.loop.iteration < 5", same)).output["5"]["same"]["result"] == 5
    assert sum(size > 10_000 for size in sizes) == 1
    make = jq("make", "[.n + range(300)]", n=number)
    output = run(loop("$.loop.iteration < 3", make, jq("first", ".all[0]", all="${make.output.result}"))).output
    assert [output[key]["first"]["result"] for key in "123"] == [1, 2, 3]
