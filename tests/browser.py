"""Fixtures that use the dashboard in Chromium."""

import re
import sys
from functools import cache
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import missing, program

# Charts can take seconds to draw on a busy machine.
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"

AXE = Path(sys.prefix, "node", "node_modules", "axe-core", "axe.min.js")
AUDIT = """async () => (await axe.run({ resultTypes: ["violations"], rules: { "target-size": { enabled: true } } }))
    .violations.filter(found => ["serious", "critical"].includes(found.impact))
    .map(found => `${found.id}: ${found.nodes[0].html.slice(0, 200)}`)"""


def become(page, name, password):
    page.context.clear_cookies()
    page.goto("/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Queue")).to_be_visible()


@cache
def axe():
    return AXE.read_text() if AXE.exists() else missing("axe-core")


def findings(page):
    """What is seriously inaccessible on a phone, whose screen it must also fit, and any markup that came alive."""
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("[data-load], .chart:not(.js-plotly-plot)")).to_have_count(0)
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    page.add_style_tag(content=".scroll { background-image: none !important }")  # axe skips text on a gradient
    page.evaluate(axe())
    found = page.evaluate(AUDIT) + ["an image"] * page.locator("img").count()
    page.set_viewport_size({"width": 1280, "height": 800})
    return found


def csrf_on(client, path):
    return re.search(r'name="csrf" value="(\w+)"', client.get(path).text)[1]


def sign_in(desk, user, **fields):
    """A client that keeps its cookies, and the answer to its sign-in."""
    client = httpx.Client(base_url=desk.url, trust_env=False, timeout=60, verify=False)
    form = {"name": user, "password": desk.users[user]["password"], "csrf": csrf_on(client, "/sign-in")} | fields
    return client, client.post("/sign-in", data=form)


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
        become(page, "officer", desk.users["officer"]["password"])
        yield page
        assert faults == []
