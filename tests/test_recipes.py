"""Each recipe in docs/recipes.md, as it is printed, on PostgreSQL."""

import json
import os
import re
import sys
import time
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import pytest
from airflow.models import DagRun, Variable
from airflow.models.taskinstance import clear_task_instances
from airflow.sdk.exceptions import ParamValidationError

from airflow_ssis_provider.testing import run
from airflow_ssis_provider.testing.watching import Clock
from tests.doc_examples import BLOCKS, Reader
from tests.loopback import serve
from tests.steps.helpers import contents
from tests.steps.mail_server import mail_server

# A block that is added to the page fails here, until it has a name and a test.
CONTROL_TABLE, NIGHTLY, PAGING, LANDING, BACKFILL, PURGE, EXPORTS, UNIT_TEST = (
    code for name, (_, code) in BLOCKS.items() if name.startswith("recipes:")
)


@pytest.fixture
def reader(run_dag, make_database, tmp_path, monkeypatch):
    return Reader(run_dag, make_database("postgres"), tmp_path, monkeypatch)


@pytest.fixture
def api(monkeypatch):
    """A function that starts a server, and makes it a connection."""

    def start(conn_id, answer):
        connection = {"conn_type": "http", "host": servers.enter_context(serve(answer)), "password": "open-sesame"}
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(connection))

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ExitStack() as servers:
        yield start


def clear_failed(reader, code, dag_run):
    """``dag.test()`` always makes a new run, so hand it the cleared one in its place."""

    def cleared(dag, session, **_):
        again = session.get(DagRun, dag_run.id)
        clear_task_instances(again.get_task_instances(["failed", "upstream_failed"], session=session), session=session)
        again.state = "running"
        again.dag = dag
        session.commit()
        return again

    with mock.patch("airflow.models.dagrun.get_or_create_dagrun", cleared):
        reader.run(code, logical_date=None)
    assert reader.last.run_id == dag_run.run_id


ODD = 'b"; drop table a; -- {{ 1 }} ?'
QUOTED = '"{}"'.format(ODD.replace('"', '""'))


@pytest.fixture
def shop(reader, make_database):
    """Three tables of one old row each, in a database of their own."""
    shop = make_database("postgres", "shop")
    reader.query(f"{CONTROL_TABLE}; create schema history")
    for name, table in {"a": "a", ODD: QUOTED, "c": "c"}.items():
        shop.query(f"create table {table} as select 1 id, now() - interval '1 day' changed")
        reader.query(f"create table history.{table} (id int, changed timestamptz)")
        reader.query("insert into load_control values (?)", name)
    return shop


def history(reader):
    return [[id for (id,) in reader.query(f"select id from history.{name} order by 1")] for name in ("a", QUOTED, "c")]


def test_the_nightly_load_names_its_failed_tables_and_a_clear_repairs_them(reader, shop):
    shop.query("alter table a rename to away; insert into c values (2, now())")
    reader.query(f"alter table history.{QUOTED} add constraint refuse check (id > 1)")
    with mail_server(reader.monkeypatch) as inbox:
        reader.run(NIGHTLY, expect="failed")
    assert history(reader) == [[], [], [1]]
    marks = reader.query("select name, loaded_until from load_control where loaded_until > '1971-01-01'")
    assert [name for name, _ in marks] == ["c"]
    (mail,) = inbox
    missing, refused, *_ = mail.get_content().split("\r\n\r\n")
    assert re.match(r'a: .*"a" does not exist', missing)
    assert re.match(rf"{re.escape(ODD)}: .*violates check constraint", refused)

    shop.query("alter table away rename to a")
    reader.query(f"alter table history.{QUOTED} drop constraint refuse")
    clear_failed(reader, NIGHTLY, reader.last)
    assert history(reader) == [[1], [1], [1]]
    assert reader.query("select name, loaded_until from load_control where name = 'c'") == marks


def test_the_next_night_loads_what_is_new_and_a_late_clear_nothing_twice(reader, shop):
    shop.query("alter table a rename to away")
    with mail_server(reader.monkeypatch):
        reader.run(NIGHTLY, expect="failed")
    shop.query("alter table away rename to a")
    ((mark,),) = reader.query("select loaded_until from load_control where name = 'c'")
    shop.query("insert into c values (2, ?::timestamptz + interval '1 microsecond')", mark)
    assert run(*reader.execute(NIGHTLY)).ok
    assert history(reader) == [[1], [1], [1, 2]]
    clear_failed(reader, NIGHTLY, reader.last)
    assert history(reader) == [[1], [1], [1, 2]]


def test_the_nightly_load_alerts_when_it_cannot_even_list_its_tables(reader):
    with mail_server(reader.monkeypatch) as inbox:
        assert "load_control" in run(*reader.execute(NIGHTLY)).error
    assert [mail["Subject"] for mail in inbox] == ["The nightly load failed"]


PAGES = {
    "": '{"items": [{"sku": "a", "price": 1.10}, {"sku": "b", "price": 12345678901234567.89}], "next": "2"}',
    "2": '{"items": [], "next": "3"}',
    "3": '{"items": [{"sku": "it\'s {{ c }}", "price": null}], "next": null}',
}
PRICES = [("a", Decimal("1.10")), ("b", Decimal("12345678901234567.89")), ("it's {{ c }}", None)]


def supplier(reader, api, refusals):
    """Return the cursors that it is asked for. It gives a cursor's refusals before its page."""
    asked = []

    def answer(request):
        asked.append(cursor := parse_qs(urlsplit(request.path).query).get("cursor", [""])[0])
        if request.headers["Authorization"] != "Bearer open-sesame":
            return 401, {}
        return refusals[cursor].pop(0) if refusals.get(cursor) else (200, PAGES[cursor])

    api("supplier", answer)
    reader.query("create table price (sku text primary key, price numeric); insert into price values ('a', 9)")
    return asked


@pytest.mark.airflow_3_4
def test_paging_waits_for_as_long_as_the_server_asks(reader, api, caplog):
    limited = [(429, {}, {"Retry-After": wait}) for wait in ("7", "600", "Wed, 21 Oct 2015 07:28:00 GMT")]
    asked = supplier(reader, api, {"2": [*limited, (429, {})], "3": [(503, {}), None]})
    result = run(*reader.execute(PAGING))
    assert result.ok, result.error
    assert reader.query("select * from price order by 1") == PRICES
    assert asked == ["", *"22222", *"333"]
    assert re.findall(r"runs again in (\d+) s", caplog.text) == ["7", "600", "0", "60", "60", "60"]


@pytest.mark.airflow_3_4
def test_paging_gives_up_at_a_refusal_and_a_clear_goes_on_at_that_page(reader, api):
    asked = supplier(reader, api, {"3": [(403, {})]})
    reader.run(PAGING, expect="failed")
    assert (asked, reader.query("select * from price order by 1")) == (["", "2", "3"], PRICES[:2])
    clear_failed(reader, PAGING, reader.last)
    assert (asked, reader.query("select * from price order by 1")) == (["", "2", "3", "3"], PRICES)


def test_the_landing_folder_loads_each_delivery_once(reader, request):
    request.addfinalizer(lambda: Variable.delete("ssis.files.landing.files"))
    reader.query("""
        create table sale (id int, sold_on date, amount numeric(12, 2));
        create table rejected_sale (file text, line text, reason text)""")
    data = reader.folder / "data"
    (data / "in").mkdir(parents=True)

    def deliver(name, *rows, header="id,sold_on,amount", age=600):
        (data / "in" / name).write_text("\n".join([header, *rows]))
        os.utime(data / "in" / name, (time.time() - age,) * 2)

    def sales():
        return reader.query("select id, amount::text from sale order by 1")

    deliver("a.csv", "1,2026-01-01,1", header="some,other,columns")
    deliver("b.csv", "2,2026-01-02,2.50", "8,someday,1", "9,2026-01-02,1.239")
    deliver("c.csv", "3,2026-01-03,3", age=0)
    reader.run(LANDING, expect="failed")  # there is no archive yet
    assert (sales(), sorted(contents(data))) == ([(2, "2.50")], ["in/a.csv", "in/b.csv", "in/c.csv"])

    (data / "archive").mkdir()
    deliver("a.csv", "1,2026-01-01,1")
    deliver("c.csv", "3,2026-01-03,30")
    reader.run(LANDING)
    deliver("b.csv", "4,2026-01-04,4")
    reader.run(LANDING)
    assert sales() == [(1, "1.00"), (2, "2.50"), (3, "30.00"), (4, "4.00")]
    rejected = reader.query("select file, line, reason <> '' from rejected_sale")
    assert rejected == [("b.csv", "8,someday,1", True), ("b.csv", "9,2026-01-02,1.239", True)]
    left = sorted((Path(name).parent.name, name[-5:]) for name in contents(data))
    assert left == [("archive", f"{name}.csv") for name in "abbc"]


def test_the_backfill_replaces_whole_months_and_resumes_at_the_failed_region(reader):
    reader.query("""
        create table region (code text); insert into region values ('n'), ('s');
        create table sale (sold_on date, region text, amount int);
        insert into sale values ('2025-12-31', 'n', 1), ('2026-01-01', 'n', 2), ('2026-01-31', 'n', 4),
            ('2026-02-01', 'n', 8), ('2026-02-28', 's', -16), ('2026-03-01', 's', 32);
        create table monthly_sales (month date, region text, revenue int constraint refuse check (revenue > 0));
        insert into monthly_sales values ('2025-12-01', 'n', 99), ('2026-01-01', 's', 99), ('2026-02-01', 's', 99)""")
    totals = "select to_char(month, 'MM'), region, revenue from monthly_sales order by month, region"
    reader.run(BACKFILL, expect="failed", run_conf={"since": "2026-01", "before": "2026-03"})
    assert reader.query(totals)[-2:] == [("02", "n", 8), ("02", "s", 99)]

    reader.query("alter table monthly_sales drop constraint refuse; update sale set amount = 0 where amount = 8")
    clear_failed(reader, BACKFILL, reader.last)
    assert reader.query(totals) == [("12", "n", 99), ("01", "n", 6), ("02", "n", 8), ("02", "s", -16)]
    with pytest.raises(ParamValidationError):
        run(*reader.execute(BACKFILL), params={"since": "2026-01-15"})


def test_the_purge_leaves_for_the_next_night_what_it_has_no_time_for(reader):
    reader.query("""
        create table event as
        select id, now() - interval '89 days' - (id > 5)::int * interval '2 days' happened
        from generate_series(1, 25005) id""")
    (dag,) = reader.execute(PURGE)
    with mock.patch.object(Clock, "monotonic", lambda _: 0.12 * -reader.query("select count(*) from event")[0][0]):
        first = run(dag)  # by that clock, a whole chunk takes 20 minutes
    assert (first.ok, first.outputs["chunks"]["collected"]) == (True, [10_000, 10_000])
    assert "stop_after" in first.outputs["chunks"]["stopped"]
    assert run(dag).outputs["chunks"]["collected"] == [5_000, 0]
    assert reader.query("select id from event order by 1") == [(id,) for id in range(1, 6)]


def test_an_export_that_fails_is_submitted_again(reader, api):
    submitted, states = [], {1: ["running", "failed"], 2: ["running", "running", "done"], 3: ["done"]}

    def answer(request):
        if request.command == "POST":
            submitted.append(request.json["region"])
            return 201, {"id": len(submitted)}
        return 200, {"state": states[int(request.path.rpartition("/")[2])].pop(0)}

    api("reports", answer)
    result = run(*reader.execute(EXPORTS))
    assert result.ok, result.error
    assert (submitted, states) == (["north", "north", "south"], {1: [], 2: [], 3: []})


def test_the_unit_test_passes(reader):
    reader.execute(PURGE)
    reader.monkeypatch.setitem(sys.modules, "purge", SimpleNamespace(**reader.names))
    reader.execute(UNIT_TEST)
    (test,) = [value for name, value in reader.names.items() if name.startswith("test_")]
    test()
