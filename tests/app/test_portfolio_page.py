from playwright.sync_api import expect

from tests.browser import MARKUP
from tests.desk import ok
from tests.markets import random_walks


def test_an_officer_goes_from_the_queue_to_a_trip_resets_it_and_changes_the_limits(desk, work, page):
    prices = random_walks(200).rename(columns={"A": MARKUP})
    portfolio = desk.open(prices.iloc[:190], name=MARKUP, cash=0, positions={MARKUP: 100})
    page.get_by_role("link", name="Portfolios").click()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#tracking")).to_contain_text("No prices have arrived")

    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    ok(desk.decide(ok(desk.propose(portfolio)), "reject", reason=MARKUP))
    desk.approved(portfolio)
    ok(desk.upload(prices.iloc[190:] * [0.76, 1, 1, 1], portfolio["dataset_id"]))
    page.goto("/")
    expect(page.locator(".tripped")).to_contain_text("A proposal of the model was approved before")
    page.locator(".tripped").get_by_role("link", name=MARKUP).click()
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(5)
    expect(page.locator("#tracking dd").first).to_have_text(
        f"{0.76 * prices[MARKUP].iloc[-1] / prices[MARKUP].iloc[189] - 1:+.2%}"
    )
    for part in ("#rejections", "#suspects"):
        expect(page.locator(part)).to_contain_text(MARKUP)

    page.locator("#breakers > form").get_by_label("Reason").fill("A bad feed.")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#tripped")).to_have_count(0)
    page.get_by_text("Change the limits").click()
    page.get_by_label("Drawdown").fill("12.5")
    page.get_by_label("Lag").fill("")
    page.locator("#limit-reason").fill("Agreed.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#breakers tbody")).to_contain_text("off")
    seen = desk.get(f"portfolios/{portfolio['id']}/breakers")
    assert (seen["max_drawdown"], seen["max_lag"], seen["trip"]) == (0.125, None, None)


def test_an_officer_confirms_a_split_from_a_blocked_proposal_and_sees_slippage(desk, page):
    prices = random_walks(60).rename(columns={"A": MARKUP})
    portfolio = desk.open(prices.iloc[:59], positions={MARKUP: 100})
    ok(desk.upload(prices.iloc[59:] / [3, 1, 1, 1], portfolio["dataset_id"]))
    page.goto("/")
    expect(page.locator(".banner")).to_contain_text(f"blocks trading: {MARKUP}")
    page.goto(f"/proposals/{ok(desk.propose(portfolio))['id']}")
    page.get_by_role("link", name="Settle the split").click()
    form = page.locator(".suspected > form")
    form.get_by_label("Reason").fill("The company's notice.")
    for new, old in ((1, 3), (3, 1)):
        form.get_by_label("New shares", exact=True).fill(str(new))
        form.get_by_label("For every").fill(str(old))
        page.get_by_role("button", name="Confirm").click()
        said = page.locator("[role=status], [role=alert]")
        expect(said).to_contain_text("held 100, and now holds 300" if new > old else "does not fit")

    proposal = desk.approved(portfolio)
    order = proposal["orders"][0]
    ok(
        desk.fill(
            proposal, [{"symbol": order["symbol"], "side": "buy", "quantity": 2, "price": float(order["price"]) + 1}]
        )
    )
    page.goto(f"/proposals/{proposal['id']}")
    expect(page.locator("#fills h2")).to_contain_text("slippage of 2.00")
    expect(page.locator("main")).to_contain_text("never been reconciled")
