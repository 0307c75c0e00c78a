"""What the tests do on a page."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def press(page, *names):
    for name in names:
        page.get_by_role("button", name=name).click()


def clear_with(page, *names):
    """Return once Airflow has cleared the tasks, so that a wait for the run cannot see its earlier end."""

    def is_clear(response):
        return response.url.endswith("/clearTaskInstances") and not response.request.post_data_json["dry_run"]

    with page.expect_response(is_clear) as answer:
        press(page, *names)
    assert answer.value.ok
