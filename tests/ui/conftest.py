"""An Airflow under a URL prefix, and a browser to look at it."""

import shutil
from pathlib import Path

import pytest

from dev.servers import Airflow

FLAGS = [f"--disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")]


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="package")
def site(browser, postgres):
    target = postgres.create_database()
    target.query("create table shipment (order_id int, quantity int constraint positive check (quantity > 0))")
    options = {"connections": {"target": target}, "config": {"core.parallelism": 4}, "url_prefix": "/airflow"}
    with Airflow(Path(__file__).parent / "dags", metadata=postgres.create_database(), **options) as airflow:
        yield airflow


@pytest.fixture
def visit(browser, site):
    """A function that opens an address as a user. The test fails if our page errs, or if anything leaves the host."""
    contexts, faults = [], []

    def note_request(request):
        if "/ssis-loops/" in request.frame.url and not request.url.startswith(site.url):
            faults.append(request.url)

    def open_page(path, user="admin", width=1500, **options):
        contexts.append(context := browser.new_context(viewport={"width": width, "height": 1200}, **options))
        if user:
            context.add_cookies([{"name": "_token", "value": site.client(user).token, "url": f"{site.url}/"}])
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: "/ssis-loops/" in (error.stack or "") and faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", note_request)
        # Any sooner, Chromium may ignore a route that the test then adds.
        page.goto(f"{site.url}/{path}", wait_until="domcontentloaded")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
