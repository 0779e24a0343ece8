"""Fixtures that use the dashboard in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import program

# Charts can take seconds to draw on a busy machine.
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, desk):
    """Signed in as the officer. Any script error, or request to another site, fails the test."""
    with browser.new_context(base_url=desk.url) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "status of 4" in message.text or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(desk.url) or faults.append(request.url))
        page.goto("/")
        page.get_by_label("Name").fill("officer")
        page.get_by_label("Password").fill(desk.users["officer"]["password"])
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name="Queue")).to_be_visible()
        yield page
        assert faults == []
