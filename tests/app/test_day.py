"""A team's whole day, in Chromium alone. The API is used only to check what the pages did."""

import json
import re
from decimal import Decimal
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from tests.browser import MARKUP, become, findings
from tests.calls import notifying
from tests.desk import ok
from tests.markets import random_walks
from trimtab import clock
from trimtab.jobs.service import oldest_queued
from trimtab_workers.runner import run_job

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture
def config(store):
    with notifying(store) as settings:
        yield settings


class Person:
    """Does what a page offers, and notes what is inaccessible on each kind of page that it leads to."""

    def __init__(self, page, desk):
        self.page, self.desk, self.audited = page, desk, {}

    def become(self, name):
        become(self.page, name, self.desk.users[name]["password"])

    def go(self, *links):
        for name in links:
            self.page.get_by_role("link", name=name, exact=True).first.click()
            self.audit()

    def audit(self):
        self.page.wait_for_load_state()
        forms = self.page.locator("main form[id]").evaluate_all("all => all.map(form => form.id.split(':')[0])")
        if (kind := (re.sub(r"_\w+|\?.*", "", self.page.url), *forms)) not in self.audited:
            self.page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
            self.audited[kind] = findings(self.page)

    def submit(self, button, typed=None, says=None):
        """Fill in the form that has this button, by label, and press it."""
        self.page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        pressed = self.page.get_by_role("button", name=button, exact=True)
        form = self.page.locator("form").filter(has=pressed).first
        if (reason := form.get_by_label("Reason, for the log")).count():
            reason.fill("As agreed.")
        for label, value in (typed or {}).items():
            field = form.get_by_label(label, exact=True).last
            if isinstance(value, bytes):
                field.set_input_files({"name": "file.csv", "mimeType": "text/csv", "buffer": value})
            elif isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)
        pressed.first.click()
        if says:
            expect(self.page.locator("[role=status], [role=alert]").first).to_contain_text(says)
            self.audit()

    def download(self, button):
        with self.page.expect_download() as download:
            self.submit(button)
        return download.value.path()

    @property
    def id(self):
        return re.search(r"[a-z]+_[0-9a-f]{22}", self.page.url)[0]


@pytest.fixture
def person(page, desk):
    yield (person := Person(page, desk))
    assert {kind: found for kind, found in person.audited.items() if found} == {}


def test_from_an_upload_to_the_fills(person, page, desk, database, config):
    prices = random_walks(end=clock.now().date())
    person.become("manager")
    person.go("uploads prices")
    person.submit("Upload", {"Name": MARKUP, "Prices": prices.iloc[:-1].to_csv().encode()}, "Read 4 assets on 399")
    person.go("Open a portfolio on it")
    held = b"Symbol,Quantity\nA,100\nUSD,90000\n"
    person.submit("Read the file", {"A broker's file of positions": held}, "nothing is stored yet")
    person.submit("Open the portfolio", {"Name": MARKUP, "Most in one asset, %": "30"}, "is open")
    portfolio = {"id": person.id}
    assert desk.book(portfolio) == (90_000, {"A": 100})

    person.go("Training")
    person.submit("Train", {"Agent or strategy": "equal-weight"}, "submitted")
    run_job(database, config, oldest_queued(database, ["cpu"]))
    person.go("Go to the model")
    person.become("officer")
    person.go(f"{MARKUP}: equal-weight v1")
    person.submit("Approve", says="in service")
    person.go("Portfolios", MARKUP, "Mandate")
    person.submit("Save the mandate", {"Two officers above": "50000"}, "version 2")
    expect(page.locator("#versions tbody tr")).to_have_text(re.compile(r"Two officers above\s*none\s*50000"))

    person.become("manager")
    person.go("Datasets", MARKUP)
    person.submit("Add prices", {"New prices": prices.iloc[-2:].to_csv().encode()}, "as version 2")
    person.go(MARKUP)
    person.submit("Propose a rebalance", says="in the queue")
    person.submit("Add the comment", {"Comment": MARKUP}, "logged")

    person.become("officer")
    person.go(MARKUP, "Amend the weights")
    person.submit("Make the amendment", {"Amended of B": "31"}, "B may be 0.00% to 30.00%")
    person.submit("Make the amendment", {"Amended of B": "12.5"}, "Another officer must approve")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    expect(page.locator("#comments .reason")).to_have_text(MARKUP)
    for officer, outcome in (("second", "A second officer must"), ("both", "the mandate is ratified")):
        person.become(officer)
        person.go(MARKUP)
        expect(page.locator("#ratifies")).to_contain_text("also ratifies its mandate")
        person.submit("Approve", says=outcome)
    proposal = desk.get(f"proposals/{person.id}")
    assert (proposal["state"], proposal["weights"]["B"], len(proposal["orders"])) == ("approved", 0.125, 4)

    assert person.download("Download orders").read_text().count(proposal["id"]) == 4
    assert "xl/workbook.xml" in ZipFile(person.download("As a workbook")).namelist()
    assert person.download("Download the messages").read_bytes().count(b"\x0135=D\x01") == 4
    assert json.loads(person.download("Approval's receipt").read_text())["checkpoint"]["signature"]

    first, *rest = proposal["orders"]
    person.go("Report fills")
    by_hand = {"Quantity of A": first["quantity"], "Price of A": first["price"], "Fee of A": "1.25"}
    person.submit("Book these fills", by_hand, "Orders still open: 3")
    person.go("Report fills")
    lines = ["Symbol,Side,Quantity,Price", *(f"{x['symbol']},Buy,{x['quantity']},{x['price']}" for x in rest)]
    person.submit("Book the file", {"The broker's file of executions": "\n".join(lines).encode()}, "is filled")
    spent = sum(Decimal(order["quantity"]) * Decimal(order["price"]) for order in proposal["orders"])
    assert abs(desk.book(portfolio)[0] - (90_000 - spent - Decimal("1.25"))) < Decimal("0.005")

    person.become("viewer")
    person.go("Trades")
    today = str(clock.now().date())
    person.submit("Search", {"Portfolio": MARKUP, "Symbol": "b", "From": today, "To": today})
    expect(page.locator("tbody tr")).to_have_count(1)
    person.go("Buy B")
    assert any(name.endswith(".html") for name in ZipFile(person.download("Decision pack")).namelist())
    person.go("Proposals", "Models", "Jobs", "Halts", "Agents and strategies", "REST API", "Trimtab", "Log")
    person.submit("Search", {"What": "proposal.approved", "From": today, "To": today})
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").first.click()
    expect(page.locator("pre")).to_contain_text(proposal["digest"])
    person.audit()


def test_a_manager_keeps_the_books_and_sets_a_schedule(person, page, desk):
    portfolio = desk.open(positions={"A": 100, "B": 10})
    person.become("manager")
    person.go("Portfolios", "Balanced", "Books")
    person.submit("Reserve it", {"Amount": "5000", "Due": "2099-01-01"}, "reserved")
    withdrawal = {"Kind": "Withdrawal", "Amount": "2000"}
    person.submit("Book it", withdrawal, "reserve")
    person.submit("Book it", {"Paid from the reserve": "5,000.00, due 2099-01-01"}, "now 98,000.00")
    person.submit("Release", says="released")
    person.submit("Book it", {"Kind": "Fee", "Amount": "99000"}, "from 98,000.00 to -1,000.00")
    person.submit("Book it", {"Confirmed: it overdraws the cash.": True}, "now -1,000.00")
    outside = {"Symbol": "FUND", "Quantity": "2", "Price": "50", "Priced on": "2024-06-28"}
    person.submit("Save the positions", outside, "saved")
    person.submit("Compare", {"The broker's file of positions": b"Symbol,Quantity\nA,101\nB,10\nUSD,7\n"}, "compared")
    expect(page.locator("#compared h2")).to_contain_text("2 differences")
    ticks = dict.fromkeys(page.locator("#compared .asked label").all_inner_texts(), True)
    person.submit("Take the broker's figures", {label.strip(): on for label, on in ticks.items()}, "reconciled")

    person.go("Its prices")
    signal = {"Signals": b"date,vix\n2024-06-26,12\n2024-06-27,13\n", "Days until a value is known": "1"}
    person.submit("Store the signals", signal, "stored")
    person.go("Splits, renames and delistings")
    person.submit("Rename", {"Symbol": "A", "New symbol": "Z"}, "rename is recorded")
    person.submit("Delist", {"Symbol": "B", "Cash paid for each share": "100"}, "held 10, and now holds 0")
    assert desk.book(portfolio) == (1007, {"Z": 101})
    assert list(desk.get(f"portfolios/{portfolio['id']}")["outside"]) == ["FUND"]

    person.go("Portfolios", "Balanced")
    person.submit("Save the schedule", {"Rhythm": "Monthly", "Drift band, %": "2.5"}, "saved")
    saved = desk.get(f"portfolios/{portfolio['id']}/schedule")
    assert (saved["rebalance"], saved["drift_band"]) == ("monthly", 0.025)


def test_a_manager_backtests_sweeps_and_cancels(person, page, desk, database, config):
    desk.open()
    person.become("manager")
    person.go("Portfolios", "Balanced", "Training")
    person.submit("Backtest", {"Agent or strategy": "buy-and-hold", "Capital": "5000"}, "submitted")
    run_job(database, config, person.id)
    expect(page.locator(".chart.js-plotly-plot")).to_have_count(1)
    person.audit()
    person.go("Balanced")
    person.submit("Sweep", {"Seeds": "1, 2", "Option": "updates", "Values": "2, 3"}, "submitted")
    expect(page.locator("#jobs tbody tr")).to_have_count(4)
    assert desk.get(f"jobs/{person.id}")["request"]["options"] == {"updates": [2, 3]}
    person.submit("Cancel the job", says="cancelled")
    expect(page.locator("#jobs .tag.cancelled")).to_have_count(4)


def test_an_admin_adds_a_user_and_a_webhook_and_each_person_keeps_their_account(person, page, desk, config):
    person.become("admin")
    person.go("Users")
    person.submit("Add the user", {"Name": "Mia O'Neil", "Manager": True}, "not shown again")
    _, password, first_token = page.locator(".secret").all_inner_texts()
    person.go("Webhooks")
    person.submit("Add the webhook", {"URL": str(config.webhook_targets[0])}, "whsec_")
    person.submit("Send a test", says="on its way")
    person.submit("Remove", says="removed")
    expect(page.locator("#deliveries tbody tr")).to_contain_text("a removed webhook")

    become(page, "Mia O'Neil", password)
    page.goto("/account")
    person.submit("Revoke", says="revoked")
    person.submit("Save the password", {"Present password": password, "New password": "short"}, "Mend")
    assert password not in page.content()
    person.submit("Save the password", {"Present password": password, "New password": "a longer one!"}, "changed")
    person.submit("Make the token", {"What it is for": MARKUP, "Your password": "a longer one!"}, "not shown again")
    mia = desk.client(page.locator(".secret").inner_text())
    person.submit("Save the choice", {"Address": "mia@example.com", "Halt": False}, "saved")
    assert ok(mia.get("/v1/me/email"))["events"] == ["pending", "overdue", "approved", "fallback"]
    assert desk.client(first_token).get("/v1/me").status_code == 401

    person.become("officer")
    page.goto("/account")
    person.submit("Name the deputy", {"Deputy": "viewer", "For how many days": "3"}, "your deputy until")
    assert "risk_officer" in ok(desk.viewer.get("/v1/me"))["roles"]
    person.submit("End it", says="no longer")

    person.become("admin")
    person.go("Users", "Mia O'Neil")
    person.submit("Save the roles", {"Manager": False, "Viewer": True}, "saved")
    assert ok(mia.get("/v1/me"))["roles"] == ["viewer"]
    person.submit("Disable", says="shut out")
    assert mia.get("/v1/me").status_code == 401
