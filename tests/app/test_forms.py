"""What a form makes of what is typed, and what a stale page says."""

import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.browser import MARKUP, become, csrf_on, findings, sign_in
from tests.desk import PAPER, at_once, ok
from tests.markets import table
from trimtab.dashboard import mandates
from trimtab.dashboard.forms import Form
from trimtab.dashboard.inputs import Number, Percent, Whole
from trimtab.dashboard.site import SCREENS
from trimtab_models.errors import InputError
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms

on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

shares = st.floats(0, 0.4)
symbols = st.sampled_from(["A", "BRK B", 'say "hi"', "one, two", "=1+1", "é"])
amounts = st.decimals(Decimal("1e-9"), 10**9, places=9)
limits = {
    "max_weight": st.floats(0.001, 1),
    "min_cash": shares,
    "bounds": st.dictionaries(symbols, st.fixed_dictionaries({}, optional={"min": shares, "max": st.floats(0.4, 1)})),
    "groups": st.dictionaries(
        symbols, st.fixed_dictionaries({"symbols": st.lists(symbols, min_size=1), "min": shares})
    ),
    "restricted": st.lists(symbols),
    "ucits": st.booleans(),
    "lot_sizes": st.dictionaries(symbols, amounts),
    "max_price_age_days": st.none() | st.integers(0, 9),
    "two_officers_above": st.just(0) | amounts,
}


@given(st.fixed_dictionaries({}, optional=limits).map(Mandate.model_validate))
def test_a_mandate_that_is_shown_and_saved_unedited_is_the_same(mandate):
    form = Form("change", mandates.MANDATE)
    form.fill(mandates.values_of(mandate))
    assert Mandate.model_validate(mandates.mandate_in(form)) == mandate


def test_every_limit_and_term_has_an_input():
    """Saving the form sets every limit, so one without an input would be wiped."""
    assert {each.name for each in mandates.MANDATE} == {"paper", *(f"mandate.{x}" for x in Mandate.model_fields)}
    assert {each.name for each in mandates.TERMS} == {f"terms.{name}" for name in Terms.model_fields}


@pytest.mark.parametrize("text", ["1,500", "1.500,25", "1 500", "1e3", "nan", "$5", "--1"])
def test_a_number_that_could_be_misread_is_refused(text):
    for kind in (Number, Whole, Percent):
        with pytest.raises(InputError, match="digits and a point"):
            kind("x", "X").read({"x": [text]})


@on_sqlite
def test_a_bad_form_keeps_what_was_typed_and_marks_what_to_mend(desk, page):
    ok(desk.upload(table(A=[9, 9], B=[9, 9])))
    become(page, "manager", desk.users["manager"]["password"])
    page.goto("/open")
    form, send = page.locator("#form-create"), page.get_by_role("button", name="Open the portfolio").click
    form.get_by_label("Name", exact=True).fill(MARKUP)
    form.get_by_label("Cash", exact=True).fill("1,000")
    positions = form.get_by_role("group", name="Positions", exact=True)
    for symbol, held in (("A", "5"), ("B", "-1")):
        positions.get_by_label("Symbol").last.fill(symbol)
        positions.get_by_label("Quantity").last.fill(held)
        positions.get_by_role("button", name="Add a row").click()
    form.get_by_text("Limits on trades").click()
    form.get_by_label("No-trade band").fill("150")
    send()
    expect(page.get_by_role("alert")).to_have_text("Nothing was done. Mend “Cash”.")
    expect(page.get_by_role("alert")).to_be_focused()
    expect(form.get_by_label("Name", exact=True)).to_have_value(MARKUP)
    form.get_by_label("Cash", exact=True).fill("1000")
    send()
    expect(page.locator(".mistake")).to_have_text(["B, quantity: it must be at least 0.", "It must be at most 100%."])
    expect(form.get_by_label("No-trade band")).to_be_visible()
    assert findings(page) == []
    form.get_by_label("No-trade band").fill("0.7")
    positions.get_by_label("Quantity").nth(1).fill("2")
    form.get_by_label("Name", exact=True).press("Enter")
    expect(page.get_by_role("status")).to_have_text("The portfolio is open.")
    (opened,) = desk.get("portfolios")["items"]
    assert (opened["positions"], opened["mandate"]["no_trade_band"]) == ({"A": "5", "B": "2"}, 0.007)

    page.evaluate("document.querySelector('main').append(document.createElement('input'))")
    assert findings(page) == ["label: <input>"], "the audit can fail"


@on_sqlite
def test_deciding_on_a_stale_page_shows_what_changed(desk, page):
    prices = table(A=[100, 100, 110], B=[50, 50, 50])
    portfolio = desk.open(prices.iloc[:2], cash=1000, terms={"cost_bps": 0})
    page.goto(f"/proposals/{ok(desk.propose(portfolio))['id']}")
    ok(desk.upload(prices, portfolio["dataset_id"]))
    ok(desk.post(f"portfolios/{portfolio['id']}/cash", kind="deposit", amount=100))
    ok(desk.post(f"portfolios/{portfolio['id']}/mandate", desk.second, mandate={"max_weight": 0.5}))
    page.get_by_label("Reason").fill("Fine.")
    page.get_by_role("button", name="Approve").click()
    changed = [
        r"Date of the closes\s*2024-01-03\s*2024-01-04",
        r"Close of A\s*100.00\s*110.00 \(\+10.00%\)",
        r"Cash\s*1,000.00\s*1,100.00",
        r"Most in one asset\s*none\s*50%",
    ]
    expect(page.locator("#changes tbody tr")).to_have_text(list(map(re.compile, changed)))
    assert findings(page) == []
    later = ok(desk.propose(portfolio))
    page.goto(page.url)
    expect(page.locator("#changes tbody tr").last).to_have_text(re.compile(r"Order for B\s*buy 10\s*buy 11"))
    page.get_by_role("link", name="Go to the next proposal").click()
    assert page.url.endswith(later["id"])


@on_sqlite
def test_a_stale_mandate_form_never_undoes_another_officers_change(desk, page):
    portfolio = desk.open()
    page.goto(f"/portfolios/{portfolio['id']}/mandate")
    ok(desk.post(f"portfolios/{portfolio['id']}/mandate", desk.second, mandate={"restricted": ["A"]}))
    page.get_by_label("Most in one asset").fill("40")
    page.get_by_label("Reason").first.fill("Tighter.")
    for _ in range(2):
        page.get_by_role("button", name="Save the mandate").click()
        expect(page.get_by_role("alert")).to_contain_text("has changed the mandate since you saw it")
    expect(page.locator("#versions tbody tr")).to_have_text(re.compile(r"Never bought\s*none\s*A"))
    expect(page.get_by_label("Most in one asset")).to_have_value("40")
    assert desk.get(f"portfolios/{portfolio['id']}")["mandate_version"] == 2


@on_sqlite
def test_enter_on_the_override_decides_nothing(desk, page):
    proposal = ok(desk.propose(desk.open(table(A=[9, 9], B=[9, 9]), cash=0, positions={"A": 100})))
    page.goto(f"/proposals/{proposal['id']}")
    page.get_by_label("Reason").fill("Looked.")
    for key in ("Tab", "Space", "Enter"):
        page.keyboard.press(key)
    page.wait_for_timeout(500)  # Time for the approval that must not come.
    assert desk.state(proposal) == "pending"
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Rejected by officer")).to_be_visible()


def test_a_form_that_is_sent_twice_counts_once(desk):
    portfolio, client = desk.open(cash=100), sign_in(desk, "manager")[0]
    form = {"action": "book_cash", "kind": "deposit", "amount": "5", "reason": "In.", "csrf": csrf_on(client, "/")}

    def send(once):
        return client.post(f"/portfolios/{portfolio['id']}/books", data=form | {"once": once}).status_code

    assert at_once(lambda: send("first"), lambda: send("first")) == [303, 303]
    assert desk.book(portfolio)[0] == 105
    assert (send("second"), desk.book(portfolio)[0]) == (303, 110)


def test_fills_of_hundreds_of_orders_fit_one_form(desk):
    portfolio = desk.open(table(**{f"S{n}": [10, 10] for n in range(300)}), mandate=PAPER)
    proposal, client = desk.approved(portfolio), sign_in(desk, "manager")[0]
    rows = {f"fills.{key}": [x[key] for x in proposal["orders"]] for key in ("symbol", "side", "quantity", "price")}
    answer = client.post(
        f"/proposals/{proposal['id']}/fills", data=rows | {"action": "book", "csrf": csrf_on(client, "/")}
    )
    assert (answer.status_code, desk.state(proposal)) == (303, "filled")


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_no_text_in_any_input_is_a_server_error(desk, work):
    portfolio = desk.open()
    job = work(portfolio, agent="equal-weight")
    ids = {"log": 1, "users": "viewer", "jobs": job["id"], "models": job["model_id"], "portfolios": portfolio["id"]}
    ids |= {"datasets": portfolio["dataset_id"], "proposals": ok(desk.propose(portfolio))["id"]}
    clients = {name: sign_in(desk, name)[0] for name in ("both", "admin")}
    tokens, faults = {name: csrf_on(client, "/") for name, client in clients.items()}, []
    for screen in SCREENS:
        who = "admin" if screen.path.startswith(("/users", "/webhooks")) else "both"
        path = screen.path.format(id=ids.get(screen.path.split("/")[1]))
        for text in ("a\x00", "9" * 30, "-1", "1", "0001-01-01", "9999-12-31", '"'):
            answers = [
                clients[who].get(path, params={each.name: text for each in screen.filters}),
                clients[who].get(path, params={"cursor": text}),
                clients[who].get(screen.path.format(id=text.replace("\x00", "%00"))),
            ]
            for name, action in screen.actions.items():
                names = [f"{x.name}.{y.name}" for x in action.inputs for y in getattr(x, "columns", ())]
                form = dict.fromkeys(names + [each.name for each in action.inputs], text)
                form |= {"action": name, "form": f"{name}:{text}", "csrf": tokens[who]}
                answers.append(clients[who].post(path, data=form, files={"files": ("a.csv", text)}))
            faults += [(x.request.url, x.request.read()[-900:], text) for x in answers if x.status_code >= 500]
    assert faults == []
