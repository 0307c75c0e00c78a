"""How iterations are cut into mapped instances."""

import pytest

from airflow_ssis_provider import ExpressionOperator, ItemEnumerator, OnFailure, declare_variables
from airflow_ssis_provider.runtime.batches import layout

both_modes = pytest.mark.parametrize("bench", ["mapped", "tasks"], indirect=True)


@pytest.mark.parametrize(
    ("count", "batch_size", "parallel", "expected"),
    [
        (16, None, None, (1, 16)),
        (30, None, None, (10, 3)),
        (1_000_001, None, None, (333_334, 3)),
        (30, 1, None, (1, 30)),
        (5_000, 1, None, (5, 1_000)),
        (1_000, None, 4, (250, 4)),
        (1_000, None, 8, (125, 8)),
        (None, None, None, (1, 16)),
        (None, 50, None, (50, 3)),
        (None, 2, None, (2, 8)),
    ],
)
def test_layout(count, batch_size, parallel, expected):
    assert layout(count, batch_size, parallel, most=1_024) == expected


def test_instances_are_labelled_by_value(bench):
    rows = [{"id": number} for number in range(101, 106)]
    bench.loop(
        "ForeachADO",
        "each",
        lambda: bench.note("see"),
        source=rows,
        variables={"id": 0},
        mappings={"id": "id"},
        batch_size=2,
    )
    assert bench.run().labels("each.iterations") == ["id=101..102", "id=103..104", "id=105"]


def test_a_loop_that_ends_early_skips_its_unused_instances(bench):
    declare_variables({"n": 0})
    bench.loop(
        "DoWhile", "loop", lambda: ExpressionOperator(task_id="add", expression="@n = @n + 1"), condition="@n < 2"
    )
    assert bench.run().states("loop.iterations") == ["success"] * 2 + ["skipped"] * 14


def test_more_items_than_airflow_can_map(bench):
    declare_variables({"total": 0})
    loop = bench.loop(
        "Foreach",
        "each",
        lambda: ExpressionOperator(task_id="add", expression="@total = @total + @n"),
        enumerator=ItemEnumerator(list(range(12_000))),
        variables={"n": 0},
        mappings={0: "n"},
        batch_size=4_000,
        collect="n",
    )
    output = bench.run().output(loop)
    assert (output["variables"]["total"], output["collected"]) == (sum(range(12_000)), list(range(12_000)))


@both_modes
@pytest.mark.parametrize("count", [0, 3])
def test_parallel_iterations_have_their_own_variables(bench, count):
    def body():
        return [ExpressionOperator(task_id="add", expression="@own = @own + @i * 10"), bench.note("see", "own")]

    loop = bench.count(
        "loop",
        count,
        body,
        variables={"own": 1},
        parallel=2,
        collect="own",
        batch_size=None if bench.front == "tasks" else 2,
    )
    output = bench.run().output(loop)
    assert (output["iterations"], output["collected"]) == (count, [1, 11, 21][:count])
    assert sorted(bench.seen) == [("see", own) for own in output["collected"]]


@pytest.mark.parametrize("write", [lambda ssis: ssis.__setitem__("shared", []), lambda ssis: ssis.shared.append(1)])
def test_parallel_iterations_cannot_write_outside_the_loop(bench, write):
    declare_variables({"shared": []})
    bench.count("loop", 1, lambda: bench.step("write", write), parallel=2)
    assert "run in parallel, so they cannot write 'shared'" in bench.run("failed").error


def test_parallel_errors_count_together(bench):
    bench.count("loop", 2, lambda: bench.fail("bad"), parallel=2, max_error_count=2)
    assert "max_error_count is 2" in bench.run("failed").error


def test_settings_follow_their_expressions_on_every_pass(bench):
    declare_variables({"test": "@i < 5", "size": 3})
    loop = bench.count(
        "loop",
        99,
        lambda: ExpressionOperator(task_id="shorten", expression='@test = "@i < 2"'),
        expressions={"condition": "@test", "batch_size": "@size"},
    )
    assert bench.run().output(loop)["iterations"] == 2


def test_no_parallel_batch_starts_after_one_has_failed(bench):
    loop = bench.count("loop", 3, lambda: [bench.note("see"), bench.fail("bad")], parallel=2)
    loop >> OnFailure() >> bench.note("alert")
    assert len(bench.run("failed").errors) == 1
    assert bench.seen == ["see", "alert"]
