"""One Chromium and one server for all these tests. Each test gets a world and a browser profile of its own."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sursa_inbox_tools import loopback
from tests.acceptance.harness.processes import unavailable
from tests.console.outage import Outage
from tests.console.site import Site

NO_BACKGROUND_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("The console's tests need `chromium` on the PATH. On Debian: apt-get install chromium")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", *NO_BACKGROUND_NETWORKING]
        )


@pytest.fixture(scope="package")
def server(browser):
    site = Site()
    with loopback.serving(site.bind):
        yield site


@pytest.fixture
def site(server):
    with server.with_new_world():
        yield server


@pytest.fixture
def outage(site):
    return site.run(Outage, site.world)


@pytest.fixture
def page(browser, site):
    """Signed in. The test fails if a page breaks the CSP, has a script error or asks another host for anything."""
    faults = []

    def note_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith(f"{site.address}/"):
            faults.append(f"a request for {request.url}")

    with browser.new_context(
        base_url=site.address, viewport={"width": 1280, "height": 800}, reduced_motion="reduce"
    ) as context:
        context.set_default_timeout(15_000)
        context.on("console", note_message)
        context.on("request", note_request)
        context.on("weberror", lambda error: faults.append(error.error))
        context.request.get(site.link, max_redirects=0)
        page = context.new_page()
        go = page.goto
        page.goto = lambda path: go(site.root + path if path.startswith("/") else path)
        yield page
    assert faults == []
