"""The ways to loop that Airflow has by itself. None imports the provider."""

from contextlib import closing
from typing import Any

from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.sdk import task, task_group

from dev.bench.dags import READ, TWO_INSERTS

SQL = {step: sql.format("%s") for step, sql in TWO_INSERTS.items()}


@task
def insert(step: str, i: int | None = None, **context: Any) -> None:
    number = context["loop"].index - 1 if i is None else i
    DbApiHook.get_hook("bench").run(SQL[step], parameters=[number])


@task_group
def body(i: int | None = None) -> None:
    insert("a", i) >> insert("b", i)


def looped_group(count: int) -> None:
    body.loop(max_iterations=count)


def mapped_group(count: int) -> None:
    body.expand(i=list(range(count)))


@task
def hook_run(count: int) -> None:
    hook = DbApiHook.get_hook("bench")
    for i in range(count):
        for sql in SQL.values():
            hook.run(sql, parameters=[i])


@task
def raw_cursor(count: int, conn_id: str = "bench") -> None:
    hook = DbApiHook.get_hook(conn_id)
    statements = [sql.format(hook.placeholder) for sql in TWO_INSERTS.values()]
    with closing(hook.get_conn()) as connection, closing(connection.cursor()) as cursor:
        if conn_id == "sqlite":
            connection.isolation_level = None
        else:
            hook.set_autocommit(connection, True)
        for i in range(count):
            for sql in statements:
                cursor.execute(sql, [i])


@task
def raw_read_write(count: int) -> None:
    read = READ.format("%s")
    with closing(DbApiHook.get_hook("bench").get_conn()) as connection, connection.cursor() as cursor:
        connection.autocommit = True
        for i in range(count):
            cursor.execute(read, [i])
            cursor.execute(SQL["b"], cursor.fetchone())
