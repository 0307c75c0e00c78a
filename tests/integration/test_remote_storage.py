"""Logs that only S3 has, and XComs that are all objects."""

import re

import pytest

from dev.servers import Run, wait_until
from tests.integration.pages import clear_with, expect, press

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def mended(tmp_path_factory):
    return tmp_path_factory.mktemp("gates")


@pytest.fixture(scope="module")
def resumed(site, mended):
    return site.api.trigger("group", {"bad": [4], "mended": str(mended / "group")})


@pytest.fixture(scope="module")
def tolerated(site, mended, resumed):
    conf = {"bad": [1, 4], "mended": str(mended / "tolerant")}
    return [site.api.trigger("tolerant", conf).wait() for _ in range(2)]


def wait_for_upload(site, run):
    folder = site.home.path / "logs" / f"dag_id={run.dag_id}" / f"run_id={run.run_id}"
    wait_until(lambda: not any(folder.rglob("*.log")), "the local logs to be deleted", 120, 0.5)


def lines_of(page, number):
    page.get_by_label(f"Log of iteration {number}").click()
    return page.locator(".lines")


def test_a_loop_resumes_from_objects_and_each_iteration_shows_its_own_lines(tab, site, resumed, mended, rows, objects):
    wait_for_upload(site, resumed.wait("failed"))
    assert resumed.xcom("ids.plan", "ssis_plan").startswith(objects.as_uri())
    page = tab(resumed)
    expect(page.locator(".failure h3")).to_have_text("Iteration 5 id=4 failed at step check")
    expect(page.locator(".batches tr:has(td)")).to_contain_text(["3 of 3success", "1 of 3failed"])
    expect(lines_of(page, 5)).to_contain_text(re.compile("checking 4.*ValueError: 4 is refused", re.DOTALL))

    (mended / "group").touch()
    clear_with(page, "Resume", "Clear and resume")
    expect(page.locator("tbody .badge")).to_contain_text([*["success"] * 4, "recovered", "success"])
    assert rows(resumed.wait()) == list(range(6))

    wait_for_upload(site, resumed)
    assert f"s3://airflow/logs/dag_id=group/run_id={resumed.run_id}" in resumed.log("ids.iterations", 1)
    page = tab(resumed)
    for number in (2, 4, 5, 6):  # the first batch, and both tries of the second
        expect(lines := lines_of(page, number)).to_contain_text(f"checking {number - 1}")
        assert lines.inner_text().count("checking") == 1


def test_a_log_that_is_uploaded_late_still_shows(tab, site, tolerated):
    wait_for_upload(site, tolerated[0])
    page = tab(tolerated[0])
    page.route("**/logs/*", lambda route: route.fulfill(json={"content": [{"event": "No logs found on s3"}]}))
    lines = lines_of(page, 1)
    expect(page.locator("tr.details")).to_contain_text("Airflow has not found the log")
    page.unroute("**/logs/*")
    expect(lines).to_contain_text("checking 0")


def test_the_view_across_runs_has_the_figures_the_items_and_the_variable(visit, tolerated):
    page = visit("ssis-loops/history.html?dag=tolerant")
    expect(page.locator("#loops summary")).to_contain_text(re.compile("ids.*usually 6 items.*2 runs"))
    expect(page.locator("table.runs tbody tr")).to_contain_text(["2 tolerated"] * 2)
    items = [re.compile(f"id={each}2 runs.*{each} is refused") for each in (1, 4)]
    expect(page.locator("table.items tbody tr")).to_have_text(items)
    expect(page.locator(".variable pre")).to_have_text("2")
    expect(page.locator("table.values tbody code")).to_have_text(["2", "1", "1", "0"])


def test_the_button_runs_only_the_tolerated_failures_again(tab, visit, site, tolerated, mended, rows):
    run = tolerated[0]
    assert rows(run) == [0, 2, 3, 5]
    (mended / "tolerant").touch()
    page = tab(run)
    expect(page.locator(".rerun .lead")).to_have_text("2 items had a tolerated failure or a skip.Run them again…")
    press(page, "Run them again", "Start the rerun")
    rerun = Run(site.api, run.dag_id, page.locator(".rerun a").inner_text())
    assert rows(rerun.wait()) == [1, 4]
    expect(page.locator(".rerun")).to_contain_text(re.compile("No item of this run is due.*success"))
    history = visit("ssis-loops/history.html?dag=tolerant")
    expect(history.locator("table.runs tbody tr").first).to_contain_text(re.compile("rerun.*success.*2.*none"))
