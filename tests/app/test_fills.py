import pytest

from tests.desk import at_once, ok, refusal
from tests.markets import table


@pytest.fixture
def proposal(desk):
    """Approved orders to buy 10 A at 100 and 20 B at 50, from 2,010 of cash."""
    return desk.approved(desk.open(table(A=[100, 100], B=[50, 50]), cash=2010))


def fill(quantity, symbol="A", **fields):
    return {"symbol": symbol, "side": "buy", "quantity": quantity, "price": 100, "fee": "0.1"} | fields


def book(desk, proposal):
    portfolio = desk.get(f"portfolios/{proposal['portfolio_id']}")
    return portfolio["cash"], portfolio["positions"]


def test_partial_fills_add_up_and_only_the_rest_is_released(desk, proposal):
    assert ok(desk.fill(proposal, [fill(4), fill(20, "B", price=49.9)]))["unfilled"] == {"A": "6", "B": "0"}
    assert [line.split(",")[:4] for line in desk.orders(proposal).text.splitlines()[1:]] == [
        [f"{proposal['id']}-1", "A", "buy", "6"]
    ]
    assert ok(desk.fill(proposal, [fill(6)]))["state"] == "filled"
    assert book(desk, proposal) == ("11.7", {"A": "10", "B": "20"})
    refusal(desk.fill(proposal, [fill(6)]), 409)


def test_a_repeated_report_counts_once(desk, proposal):
    for answer in at_once(*[lambda: desk.fill(proposal, [fill(1, execution_id="x"), fill(1, execution_id="x")])] * 4):
        ok(answer)
    for answer in at_once(*[lambda: desk.fill(proposal, [fill(2)], key="k")] * 4):
        ok(answer)
    assert book(desk, proposal) == ("1709.8", {"A": "3"})
    assert "other figures" in refusal(desk.fill(proposal, [fill(2, execution_id="x")]), 422)
    assert "different request" in refusal(desk.fill(proposal, [fill(3)], key="k"), 422)


def test_racing_reports_cannot_overfill(desk, proposal):
    answers = at_once(*[lambda: desk.fill(proposal, [fill(4)])] * 6)
    assert sorted(answer.status_code for answer in answers) == [200, 200, 422, 422, 422, 422]


def test_a_report_with_one_bad_fill_books_nothing(desk, proposal):
    for bad, cause in [
        (fill(1, "Z"), "no order to buy Z"),
        (fill(1, side="sell"), "no order to sell A"),
        (fill(10), "10 is more than the 9 unfilled"),
        (fill(1, price=10_000), "far from the order's 100: correct it, or set confirmed"),
        (fill(1, fee=2050), "the fee 2050"),
        (fill(0), "quantity"),
        (fill(1, price="NaN"), "price"),
        (fill(1, fee=-1), "fee"),
    ]:
        assert cause in refusal(desk.fill(proposal, [fill(1), bad]), 422)
    assert book(desk, proposal) == ("2010", {})
    refused = [event["data"] for event in desk.events(proposal) if event["action"] == "fills.refused"]
    assert (len(refused), refused[0]["report"]["fills"][1]["symbol"]) == (5, "Z")
    ok(desk.fill(proposal, [fill(1, price=300, fee=50)], confirmed=True))
    assert book(desk, proposal) == ("1660", {"A": "1"})


def test_a_final_report_closes_it_with_orders_unfilled(desk, proposal):
    refusal(desk.fill(proposal, []), 422)
    assert ok(desk.fill(proposal, [], final=True))["state"] == "filled"
    assert desk.events(proposal)[-1]["data"]["unfilled"] == {"A": "10", "B": "20"}


def test_fills_at_higher_prices_are_booked_and_the_next_proposal_repays_the_overdraft(desk, proposal):
    ok(desk.fill(proposal, [fill(10, price=103), fill(20, "B", price=50)]))
    assert book(desk, proposal)[0] == "-20.2"
    assert desk.events(proposal)[-2]["data"]["overdrawn"] is True
    repair = ok(desk.propose({"id": proposal["portfolio_id"]}))
    assert [order["side"] for order in repair["orders"]] == ["sell"]
    ok(desk.fill(ok(desk.decide(repair))))
    assert float(book(desk, proposal)[0]) >= 0


def test_a_refusal_names_every_doubt_that_confirmed_would_overrule(desk):
    proposal = desk.approved(desk.open(table(A=[10, 10], B=[10, 10])))
    fills = [
        {"symbol": "A", "side": "buy", "quantity": 1, "price": 21},
        {"symbol": "B", "side": "buy", "quantity": 1, "price": 1000, "fee": 500},
    ]
    cause = refusal(desk.fill(proposal, fills), 422)
    assert all(doubt in cause for doubt in ("A: the price 21 ", "B: the price 1000 ", "B: the fee 500 "))
