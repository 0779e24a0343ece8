import re
from datetime import timedelta
from decimal import Decimal

from playwright.sync_api import expect
from sqlalchemy import update

from tests.browser import MARKUP, csrf_on, sign_in
from tests.desk import PAPER, ok
from tests.markets import random_walks, table
from trimtab.portfolios.tables import Holdings
from trimtab.proposals import risk


def decide(page, button, reason="Looked at it."):
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name=button).click()


def test_an_officer_approves_a_model_and_then_its_rebalance(desk, work, page):
    portfolio = desk.open()
    work(portfolio, agent="equal-weight")
    page.reload()
    page.get_by_role("link", name="Balanced: equal-weight v1").click()
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(2)
    decide(page, "Approve")
    expect(page.get_by_role("heading", level=1)).to_contain_text("serving")

    proposal = ok(desk.propose(portfolio))
    page.get_by_role("link", name="Queue").click()
    page.get_by_role("link", name="Balanced").click()
    expect(page.locator("#fallback")).to_have_count(0)
    expect(page.locator("#weights tbody tr").first).to_have_text(re.compile(r"A\s+0.00%\s+25.00%\s+\+25.00%\s+25.00%"))
    expect(page.locator("#orders tbody tr")).to_have_count(4)
    decide(page, "Approve", "Within limits.")
    expect(page.get_by_role("heading", name="Approved by officer")).to_be_visible()
    assert desk.get(f"proposals/{proposal['id']}")["reason"] == "Within limits."

    with page.expect_download() as download:
        page.get_by_role("button", name="Download orders").click()
    assert download.value.path().read_text().count(proposal["id"]) == 4
    page.get_by_role("link", name="Log").click()
    expect(page.locator("tbody tr").first).to_contain_text("orders.released")


def test_a_fallback_stands_out_and_its_override_must_be_ticked(desk, page):
    portfolio = desk.open(table(**{"A": [9, 9], MARKUP: [9, 9]}), name=MARKUP, cash=0, positions={"A": 100})
    proposal = ok(desk.propose(portfolio))
    page.goto(f"/proposals/{proposal['id']}")
    expect(page.locator("#fallback")).to_contain_text("Fallback to equal weight: no approved model")
    decide(page, "Approve", MARKUP)
    expect(page.get_by_role("alert")).to_contain_text("needs override")
    expect(page.get_by_label("Reason")).to_have_value(MARKUP)
    page.get_by_label("Override").check()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".decision .reason")).to_have_text(MARKUP)
    for path in (page.url, "/", "/proposals", "/log"):
        page.goto(path)
        expect(page.locator("img")).to_have_count(0)


def test_a_stale_page_cannot_approve_and_a_failed_check_can_only_be_rejected(desk, page):
    portfolio = desk.open()
    page.goto(f"/proposals/{ok(desk.propose(portfolio))['id']}")
    ok(desk.propose(portfolio))
    decide(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("has lapsed. Superseded")
    expect(page.get_by_role("alert")).to_contain_text("You wrote: Looked at it.")

    stale = ok(desk.propose(desk.open(mandate={})))
    page.goto(f"/proposals/{stale['id']}")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    decide(page, "Reject")
    expect(page.get_by_role("heading", name="Rejected by officer")).to_be_visible()


def test_risk_limits_and_reasons_are_shown_below_the_decision(desk, page):
    prices = random_walks().rename(columns={"A": MARKUP})
    prices.iloc[:-100, 0] = None
    mandate = PAPER | {"groups": {MARKUP: {"symbols": [MARKUP], "max": 0.1}}, "lot_size": "0.000001"}
    page.goto(f"/proposals/{ok(desk.propose(desk.open(prices, mandate=mandate)))['id']}")
    expect(page.locator("#risk tr", has_text="Largest weight")).to_have_text(
        re.compile(r"0.00%\s+30.00%\s+30.00%\s+29,970")
    )
    expect(page.locator("#risk")).to_contain_text(f"Proxy for {MARKUP}: 10.0% of proposed")
    expect(page.locator("#stress tr", has_text="halves")).to_have_text(re.compile(r"0.0%\s+15.0%\s+15.0%"))
    expect(page.locator("#limits tbody tr")).to_have_text(re.compile(r"10.00%\s+≤ 10.00%\s+0.00%\s+bound"))
    expect(page.locator("#why .trade").last).to_contain_text(f"Limits: the limit on group {MARKUP}")
    expect(page.locator("img")).to_have_count(0)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.get_by_role("button", name="Reject").bounding_box()["y"] < page.locator("#risk").bounding_box()["y"]
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_an_officer_can_reject_when_the_risk_cannot_be_worked_out(desk, page, monkeypatch):
    monkeypatch.setattr(risk, "measure", lambda *_: 1 / 0)
    page.goto(f"/proposals/{ok(desk.propose(desk.open()))['id']}")
    expect(page.locator("#risk")).to_contain_text("could not be worked out")
    decide(page, "Reject")
    expect(page.get_by_role("heading", name="Rejected by officer")).to_be_visible()


def test_a_replay_says_whether_it_matches_and_what_differs(desk, page, database):
    proposal = ok(desk.propose(desk.open(table(A=[100, 100]), terms={"cost_bps": 0})))
    page.goto(f"/proposals/{proposal['id']}")
    expect(page.locator("#risk")).to_contain_text("Volatility needs 63 returns, and the prices give 1.")
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#replay")).to_contain_text("The replay matches.")
    with database.write() as session:
        session.execute(update(Holdings).values(cash=Decimal(99_000)))
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#replay")).to_contain_text("does not match")
    expect(page.locator("#replay tr", has_text="order: A")).to_have_text(re.compile("buy 1000 at 100.*buy 990 at 100"))
    assert desk.actions(proposal).count("proposal.replayed") == 2


def test_a_form_needs_its_own_sessions_token_and_the_role(desk):
    proposal = ok(desk.propose(desk.open()))
    path, form = f"/proposals/{proposal['id']}", {"action": "approve", "reason": "Yes.", "digest": proposal["digest"]}
    officer, viewer = sign_in(desk, "officer")[0], sign_in(desk, "viewer")[0]
    for client, csrf in [
        (officer, ""),
        (officer, "é"),
        (officer, csrf_on(viewer, path)),
        (viewer, csrf_on(viewer, path)),
    ]:
        assert client.post(path, data=form | {"csrf": csrf}).status_code == 403
    assert desk.state(proposal) == "pending"
    assert officer.post(path, data=form | {"csrf": csrf_on(officer, path)}).status_code == 303
    assert desk.state(proposal) == "approved"


def test_signing_in_is_guarded(desk):
    assert sign_in(desk, "officer", password="wrong")[1].status_code == 401
    assert sign_in(desk, "officer", name="no\x00body")[1].status_code == 401
    assert sign_in(desk, "officer", csrf="")[1].status_code == 403
    assert sign_in(desk, "officer", next="//example.com")[1].headers["location"] == "/"
    answer = sign_in(desk, "officer", next="/log")[1]
    assert (answer.headers["location"], "HttpOnly" in answer.headers["set-cookie"]) == ("/log", True)


def test_a_session_ends_and_is_no_api_token(desk, set_time):
    first, second = sign_in(desk, "viewer")[0], sign_in(desk, "viewer")[0]
    cookie = first.cookies["trimtab_session"]
    assert [first.get(path).status_code for path in ("/", "/models", "/docs", "/models/x")] == [200, 200, 200, 404]
    assert desk.client(cookie).get("/v1/me").status_code == 401
    first.post("/sign-out", data={"csrf": csrf_on(first, "/")})
    for secret in (cookie, desk.users["viewer"]["token"]):
        assert desk.nobody.get("/", headers={"Cookie": f"trimtab_session={secret}"}).status_code == 303
    set_time(timedelta(hours=13))
    assert second.get("/log").headers["location"] == "/sign-in?next=%2Flog"


def test_an_officer_halts_and_resumes_and_every_page_says_so(desk, page):
    approved = desk.approved(portfolio := desk.open(name=MARKUP))
    assert desk.orders(approved).is_success
    page.get_by_role("link", name="Halts").click()
    page.get_by_label("What to halt").select_option(portfolio["id"])
    decide(page, "Halt now", "Bad feed.")
    expect(page.locator("#released")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Queue").click()
    expect(page.locator("#halted")).to_contain_text(f"Trading is halted: {MARKUP}.")
    assert desk.orders(approved).status_code == 409
    page.get_by_role("link", name="halted").click()
    decide(page.locator(".in-force"), "Resume", "Feed mended.")
    expect(page.get_by_role("heading", name="Nothing is halted")).to_be_visible()
    assert desk.orders(approved).is_success
