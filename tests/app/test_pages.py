"""Pages store what was typed, over what was seen, and say what they do."""

from html import unescape
from html.parser import HTMLParser
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.browser import become, sign_in
from tests.desk import ok
from tests.markets import table
from trimtab.dashboard.screens import Done

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


class Filled(HTMLParser):
    """What a browser would send of one form's inputs, untouched."""

    def __init__(self, answer, form):
        super().__init__()
        self.wanted, self.inside, self.fields = f"form-{form}", False, {}
        self.feed(answer.text)
        assert self.fields, f"there is no form {form}"

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        if tag == "form":
            self.inside = found.get("id") == self.wanted
        elif self.inside and tag == "input" and (found.get("type") != "checkbox" or "checked" in found):
            self.fields.setdefault(found["name"], []).append(found.get("value", ""))


def send(client, shown, form, typed):
    return client.post(shown.url, data=Filled(shown, form).fields | {"action": form, "reason": "Why."} | typed)


def test_stale_breaker_limits_do_not_undo_another_officers(desk):
    path, client = f"portfolios/{desk.open()['id']}", sign_in(desk, "officer")[0]
    shown = client.get(f"/{path}")
    ok(desk.post(f"{path}/breakers", desk.second, max_drawdown=0.3, max_lag=0.01))
    refused = send(client, shown, "limit", {"max_drawdown": "20"})
    assert (desk.get(f"{path}/breakers")["max_lag"], refused.status_code) == (0.01, 409)
    assert "drawdown 30%, lag 1%" in refused.text
    assert send(client, refused, "limit", {"max_lag": "1"}).status_code == 303
    assert desk.get(f"{path}/breakers")["max_drawdown"] == 0.2


def test_a_stale_schedule_does_not_undo_another_managers(desk):
    path, client = f"portfolios/{desk.open()['id']}", sign_in(desk, "manager")[0]
    shown = client.get(f"/{path}")
    ok(desk.post(f"{path}/schedule", desk.both, drift_band=0.05))
    refused = send(client, shown, "schedule", {"rebalance": "monthly"})
    assert (refused.status_code, "drift band 5%" in refused.text) == (409, True)
    assert send(client, refused, "schedule", {"rebalance": "monthly"}).status_code == 303


def test_stale_roles_do_not_give_back_one_that_was_taken_away(desk):
    client = sign_in(desk, "admin")[0]
    shown = client.get("/users/manager")
    ok(desk.admin.post("/v1/users/manager/roles", json={"roles": ["viewer"]}))
    assert send(client, shown, "set_roles", {}).status_code == 409
    assert desk.get("me")["roles"] == ["viewer"]


def test_a_stale_page_does_not_retire_a_model_that_is_back_in_service(desk, work):
    portfolio, client = desk.open(), sign_in(desk, "officer")[0]
    models = [work(portfolio, agent="equal-weight")["model_id"] for _ in range(2)]
    for model in models:
        ok(desk.judge(model))
    shown = client.get(f"/models/{models[0]}")
    ok(desk.judge(models[0], "rollback", desk.second))
    refused = send(client, shown, "retire", {})
    assert (desk.get(f"models/{models[0]}")["state"], refused.status_code) == ("serving", 409)
    assert send(client, refused, "retire", {}).status_code == 303


def test_a_price_age_typed_for_a_paper_portfolio_is_not_dropped(desk):
    client = sign_in(desk, "officer")[0]
    shown = client.get(f"/portfolios/{desk.open()['id']}/mandate")
    refused = send(client, shown, "change", {"mandate.max_price_age_days": "1"})
    assert (refused.status_code, "untick “Paper portfolio”" in refused.text) == (422, True)


def test_the_limits_that_are_ratified_include_the_default_lot(desk):
    shown = sign_in(desk, "officer")[0].get(f"/proposals/{ok(desk.propose(desk.open()))['id']}")
    assert '<th scope="row">Lot size</th><td class="reason">1</td>' in shown.text


def test_a_number_out_of_range_in_a_list_is_explained(desk):
    client = sign_in(desk, "manager")[0]
    refused = send(client, client.get(f"/portfolios/{desk.open()['id']}/models"), "sweep", {"seeds": "1, -1"})
    assert (refused.status_code, "-1: it must be at least 0" in refused.text) == (422, True)


def test_an_outside_position_cannot_be_both_priced_and_removed(desk):
    client = sign_in(desk, "manager")[0]
    row = {"symbol": "ART", "quantity": "1", "price": "5", "date": "2024-01-02"}
    typed = {f"positions.{name}": text for name, text in row.items()} | {"removed": "ART"}
    refused = send(client, client.get(f"/portfolios/{desk.open()['id']}/books"), "change_outside", typed)
    assert refused.status_code == 422


def test_a_reconciliation_shows_the_outside_prices_that_it_would_change(desk):
    outside = {"ART": {"quantity": 2, "price": 50, "date": "2024-01-02"}}
    path = f"portfolios/{desk.open(table(A=[9, 9], B=[9, 9]), cash=100, outside=outside)['id']}"
    found = ok(desk.send(f"{path}/reconciliations", "Symbol,Quantity,Market Value\nART,2,9000\nCASH,100,100\n"))
    assert found["findings"]["differences"] == []
    assert "ART at 4,500.00 (now 50.00)" in unescape(sign_in(desk, "manager")[0].get(f"/{path}/books").text)


def test_long_news_never_ends_within_a_figure(store):
    for filler in range(270, 298):
        news = Done("é" * filler + " holds 1,234,567 and so on, at length.").news
        assert news.split()[-2] in ("é" * filler, "holds", "1,234,567", "and", "so", "on,")
        assert news.endswith("…")
        assert len(quote(news)) < 4000


def test_a_job_that_ends_does_not_wipe_what_is_being_typed(desk, page):
    portfolio = desk.open()
    job = ok(desk.submit(portfolio, agent="equal-weight"))
    become(page, "manager", desk.users["manager"]["password"])
    page.goto(f"/portfolios/{portfolio['id']}/models")
    agent = page.get_by_label("Agent or strategy").first
    agent.select_option("ppo")
    ok(desk.manager.post(f"/v1/jobs/{job['id']}/cancel"))
    expect(page.locator("#jobs")).to_contain_text("cancelled")
    assert agent.input_value() == "ppo"


def test_a_queue_that_is_left_open_shows_a_halt_and_says_when_it_is_stale(desk, page):
    page.clock.install()
    page.goto("/")
    ok(desk.post("halts"))
    page.clock.run_for(16_000)
    expect(page.locator("#halted")).to_be_visible()
    page.wait_for_load_state()
    page.context.clear_cookies()
    page.clock.run_for(16_000)
    expect(page.get_by_role("alert")).to_contain_text("out of date")


def test_reloading_the_page_of_a_new_password_does_not_replace_it(desk, page):
    ok(desk.admin.post("/v1/users", json={"name": "spare", "roles": ["viewer"]}))
    become(page, "admin", desk.users["admin"]["password"])
    page.goto("/users/spare")
    page.get_by_text("Replace the password and every token").click()
    page.get_by_role("button", name="Replace them").click()
    expect(page.locator("#secrets")).to_be_visible()
    page.wait_for_load_state()
    page.reload()
    assert page.locator("#secrets").count() == 0
