"""Resume after a commit. A run is pinned to the commit that it started on."""

import re
from uuid import uuid4

import pytest

from dev.servers import wait_until
from tests.integration.pages import clear_with, expect, press

pytestmark = pytest.mark.integration

IDS = list(range(6))
CODES = ["broken"] * 2 + ["fixed"] * 4
FIX = ('CODE = "broken"', 'CODE = "fixed"')
RESHAPE = ("RESHAPED = False", "RESHAPED = True")


@pytest.fixture(scope="module")
def runs(site):
    dags = {"fixed": "group", "reshaped": "group", "pinned": "operator", "prepared": "operator"}
    dags |= {"only_body": "renamed", "renamed": "renamed"}
    runs = {name: site.api.trigger(dag, {"bad": [2]}) for name, dag in dags.items()}
    return {name: run.wait("failed") for name, run in runs.items()}


@pytest.fixture(scope="module")
def commit(site, repository, runs):
    """A function that commits edits of the original file, waits for Airflow to parse them, and gives the short hash."""
    original = (repository.path / "loads.py").read_text()

    def parsed():
        return {dag["bundle_version"] for dag in site.api.get_all("/dags", "dags")}

    def commit(*edits):
        text = f"{original}# {uuid4()}\n"  # this Airflow only parses a file again when it has changed
        for edit in edits:
            text = text.replace(*edit)
        version = repository.commit({"loads.py": text})
        wait_until(lambda: parsed() == {version}, "the commit to be parsed", 180, 0.5)
        return version[:7]

    yield commit
    commit()


def test_resume_names_both_versions_and_goes_on_with_the_fix(tab, runs, commit, rows):
    run = runs["fixed"]
    page, own = tab(run), run.details()["bundle_version"][:7]
    press(page, "Resume")
    expect(page.locator(".failure .actions")).to_contain_text(f"It runs version {own} of the code, which is the latest")
    latest = commit(FIX)
    press(page, "Clear and resume")  # the question is out of date by now
    expect(page.locator(".failure .actions button")).to_have_text(
        [f"Clear and resume on the latest code ({latest})", f"Clear and resume on this run's code ({own})", "Cancel"]
    )
    clear_with(page, "on the latest code")
    expect(page.locator("summary")).to_contain_text(re.compile("success.*6 of 6"))
    assert (rows(run.wait()), rows(run, "code")) == (IDS, CODES)
    assert [ti["try_number"] for ti in run.task_instances("ids.plan")] == [1]


def test_a_fix_that_makes_no_new_version_of_the_dag_runs_too(tab, runs, commit, rows):
    run = runs["only_body"]
    commit(FIX)
    clear_with(tab(run), "Resume", "on the latest code")
    assert (rows(run.wait()), rows(run, "code")) == (IDS, CODES)
    assert len(run.details()["dag_versions"]) == 1


def test_a_run_can_stay_on_its_own_code(tab, runs, commit, rows):
    run = runs["pinned"]
    commit(FIX)
    clear_with(tab(run), "Skip this item", "on this run's code")
    assert (rows(run.wait()), rows(run, "code")) == ([0, 1, 3, 4, 5], ["broken"] * 5)


def test_a_new_step_is_refused_in_the_tab_and_the_loop_goes_on_once_that_is_undone(tab, runs, commit, rows):
    run = runs["reshaped"]
    commit(FIX, RESHAPE)
    clear_with(page := tab(run), "Resume", "on the latest code")
    run.wait("failed")
    expect(page.locator(".failure")).to_contain_text("have been edited since it was planned; undo the edit")
    expect(page.locator(".failure")).not_to_contain_text("2 is refused")
    assert rows(run) == [0, 1]

    commit(FIX)
    clear_with(page, "Resume", "on the latest code")
    assert (rows(run.wait()), rows(run, "code")) == (IDS, CODES)


def test_a_new_task_before_a_loop_operator_does_not_start_it_again(tab, runs, commit, rows):
    run = runs["prepared"]
    commit(FIX, RESHAPE)
    clear_with(page := tab(run), "Resume", "on the latest code")
    assert rows(run.wait(None)) == [0, 1]
    expect(page.locator(".failure")).to_contain_text("has been given other upstream tasks since it stopped")

    commit(FIX)
    clear_with(page, "Resume", "on the latest code")
    assert (rows(run.wait()), rows(run, "code")) == (IDS, CODES)


def test_code_in_which_the_loop_is_renamed_is_not_offered(tab, runs, commit):
    commit(FIX, RESHAPE)
    press(page := tab(runs["renamed"]), "Resume")
    expect(page.locator(".failure .actions")).to_contain_text("has no task ids, so the loop cannot go on there")
    expect(page.locator(".failure .actions button")).to_have_text(["Clear and resume", "Cancel"])
