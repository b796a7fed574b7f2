"""Chromium, started once for all these tests. What a browser does to a page does not depend on the store."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.conftest import queue  # noqa: F401
from tests.services import require

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=30_000)


@pytest.fixture
def either_store(tmp_path):
    return {"PATH": tmp_path / "queue.sqlite3"}


@pytest.fixture(scope="package")
def browser():
    # The shell draws the same pages, and does not spend time on a window's toolbar for each test.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    require(chromium, "chromium is not installed")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop on this thread.
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser, live_server, admin_client):
    context = browser.new_context(base_url=live_server.url, viewport={"width": 1200, "height": 600})
    context.add_cookies(
        [{"name": "sessionid", "value": admin_client.cookies["sessionid"].value, "url": live_server.url}]
    )
    page, complaints = context.new_page(), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and complaints.append(message.text))
    # The page's timers move only when a test says so.
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    yield page
    context.close()
    assert not complaints
