"""A mistake that only shows when a step runs fails a tolerant loop at its first item."""

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import BaseHook

from airflow_ssis_provider import ExecuteProcessOperator, ExecuteSQLOperator, FileSystemOperator, ItemEnumerator


def sql(text=None, **settings):
    return ExecuteSQLOperator(task_id="it", conn_id="target", sql=text, **settings)


def python(function, *arguments, **settings):
    return PythonOperator(task_id="it", python_callable=function, op_args=arguments, **settings)


def through_hook(text):
    return python(lambda ssis: BaseHook.get_hook("target").run(text.format(ssis.i)))


MISTAKES = {
    "a table in templated SQL": lambda: sql("insert into nowhere values ({{ ssis.i }})"),
    "the syntax of templated SQL": lambda: sql("insert nowhere nowhere values ({{ ssis.i }})"),
    "a table in a function": lambda: through_hook("insert into nowhere values ({})"),
    "a param": lambda: sql("insert into {{ params.table }} values ({{ ssis.i }})"),
    "a param beside the step's own": lambda: python(print, "{{ params.other }}", params={"own": 1}),
    "a key of the conf": lambda: python(print, "{{ dag_run.conf['table'] }}"),
    "a macro": lambda: python(print, "{{ macros.nothing(1) }}"),
    "an Airflow Variable": lambda: python(print, "{{ var.value.absent }}"),
    "a param in a path": lambda: FileSystemOperator(task_id="it", operation="delete_file", source="{{ params.a }}/b"),
    "a file of SQL": lambda: sql(sql_file="/nowhere/load.sql"),
    "a program": lambda: ExecuteProcessOperator(task_id="it", executable="/nowhere/load"),
    "a program in a shell": lambda: BashOperator(task_id="it", bash_command="no-such-program"),
    "a scheme": lambda: FileSystemOperator(task_id="it", operation="delete_file", source="none://a/{{ ssis.i }}"),
    "an argument": lambda: python(lambda nothing_gives_this: None),
}
BAD_ITEMS = {
    "a table that the item names": lambda: sql("insert into day_{{ ssis.i }} values (0)"),
    "a table that the item names, in a function": lambda: through_hook("insert into day{} values (0)"),
    "nothing to drop": lambda: sql("drop table nowhere"),
    "a key of the item": lambda: python(print, "{{ ssis.row.absent }}"),
    "a file that the item names": lambda: sql(sql_file="/nowhere/{{ ssis.i }}.sql"),
    "a program that the item names": lambda: ExecuteProcessOperator(task_id="it", executable="/nowhere/{{ ssis.i }}"),
    "a call that the item does not fit": lambda: python(lambda ssis: (lambda a, b: None)(**ssis.row)),
}


def tolerant(bench, step):
    items = ItemEnumerator([(1, {"a": 1}), (2, {"a": 2})])
    keywords = {"variables": {"i": 0, "row": object}, "mappings": {0: "i", 1: "row"}, "max_error_count": 0}
    return bench.loop("Foreach", "loop", lambda: [bench.note("began", "i"), step()], enumerator=items, **keywords)


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
@pytest.mark.parametrize("name", MISTAKES)
def test_what_is_wrong_for_every_item(bench, database, name):
    tolerant(bench, MISTAKES[name])
    assert "iteration 1" in bench.run("failed").error
    assert bench.seen == [("began", 1)]


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
@pytest.mark.parametrize("name", BAD_ITEMS)
def test_what_is_wrong_with_the_item(bench, database, name):
    loop = tolerant(bench, BAD_ITEMS[name])
    assert [failure["iteration"] for failure in bench.run().output(loop)["failures"]] == [1, 2]
