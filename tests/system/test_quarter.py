"""A quarter of ordinary market life, day by day, beside a broker who keeps books of their own."""

import csv
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd

from tests.desk import ok, refusal
from tests.markets import random_walks

HISTORY, CENT = 60, Decimal("0.01")
DIVIDEND, SPLIT, NEW_COLUMN, HALT, HOLIDAY, RENAME, RESERVE, WITHDRAWAL = 8, 15, 19, range(23, 32), 35, 40, 44, 53
TAKEN_OUT = 150_000


class Vendor:
    """Sends the last five rows each evening: raw closes, and closes adjusted for all that has happened so far."""

    def __init__(self):
        closes = random_walks(HISTORY + 63, 6, seed=3).set_axis(["AAA", "BBB", "CCC", "DDD", "EEE", "NEW"], axis=1)
        closes.iloc[HISTORY + DIVIDEND :, 1] -= 2
        closes.iloc[HISTORY + SPLIT :, 0] /= 4
        closes.iloc[HISTORY + HALT.start : HISTORY + HALT.stop, 3] = None
        closes.iloc[HISTORY + HOLIDAY, :5] = None
        self.closes = closes.round(2)

    def known_on(self, day):
        closes = self.closes.iloc[: HISTORY + day + 1]
        adjusted = closes.copy()
        if day >= DIVIDEND:
            adjusted.iloc[: HISTORY + DIVIDEND, 1] *= 1 - 2 / closes.iloc[HISTORY + DIVIDEND - 1, 1]
        if day >= SPLIT:
            adjusted.iloc[: HISTORY + SPLIT, 0] /= 4
        frames = {"Close": closes, "Adj Close": adjusted}
        frames = {name: frame.iloc[:, : 5 + (day >= NEW_COLUMN)] for name, frame in frames.items()}
        names = {"CCC": "ZZZ"} if day >= RENAME else {}
        return pd.concat(frames, axis=1, names=["Price", "Ticker"]).rename(columns=names)

    def prices(self, day):
        last = self.known_on(day)["Close"].ffill().iloc[-1]
        return {symbol: Decimal(f"{price:.2f}") for symbol, price in last.items()}


class Broker:
    def __init__(self):
        self.cash, self.shares, self.order_ids = Decimal(1_000_000), Counter(), set()

    def execute(self, orders, prices, share):
        """Its report on filling this share of each order, three cents from the close and for a fee of one."""
        lines = ["Exec ID,Side,Symbol,Quantity,Price,Commission"]
        for order in orders:
            sign, symbol = 1 if order["side"] == "buy" else -1, order["symbol"]
            if quantity := int(int(order["quantity"]) * share):
                price = prices[symbol] + 3 * sign * CENT
                self.shares[symbol] += sign * quantity
                self.cash -= sign * quantity * price + 1
                lines.append(f"{order['order_id']}/{share},{order['side']},{symbol},{quantity},{price},$1.00")
        return "\n".join(lines)

    def value(self, prices):
        return self.cash + sum(quantity * prices[symbol] for symbol, quantity in self.shares.items())


def rebalance(desk, portfolio, broker, prices, reserved, halted):
    proposal = ok(desk.propose(portfolio))
    assert (Decimal(proposal["value"]), proposal["source"]) == (broker.value(prices) - reserved, "model")
    ok(desk.decide(proposal))
    orders = list(csv.DictReader(desk.orders(proposal).text.splitlines()))
    ids = {order["order_id"] for order in orders}
    assert broker.order_ids.isdisjoint(ids)
    broker.order_ids |= ids
    assert {order["symbol"] for order in orders}.isdisjoint({"NEW", *halted})

    # Some now, reported twice, and then all that is still released.
    path = f"proposals/{proposal['id']}/fills/file"
    if "\n" in (report := broker.execute(orders, prices, 0.4)):
        for _ in range(2):
            ok(desk.send(path, report))
    rest = list(csv.DictReader(desk.orders(proposal).text.splitlines()))
    assert ok(desk.send(path, broker.execute(rest, prices, 1)))["state"] == "filled"

    traded = [symbol for symbol in prices if symbol not in {"NEW", *halted}]
    frozen = sum(broker.shares[symbol] * prices[symbol] for symbol in halted)
    value = broker.value(prices) - reserved
    each = (value * Decimal("0.99") - frozen) / len(traded)
    for symbol in traded:
        # Within two shares, and its part of what the costs were overrated by.
        assert abs(broker.shares[symbol] * prices[symbol] - each) < 2 * prices[symbol] + 250, symbol
    assert broker.cash >= reserved


def test_a_quarter_leaves_the_books_equal_to_the_brokers_to_the_cent(desk, work, set_time):
    vendor, broker, reserved = Vendor(), Broker(), 0
    set_time(datetime.combine(vendor.closes.index[HISTORY - 1], datetime.max.time(), UTC))
    portfolio = desk.open(vendor.known_on(-1), cash=1_000_000, mandate={"min_cash": 0.01})
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    dataset, own = f"datasets/{portfolio['dataset_id']}", f"portfolios/{portfolio['id']}"

    for day, date in enumerate(vendor.closes.index[HISTORY:]):
        set_time(datetime(date.year, date.month, date.day, 22, tzinfo=UTC))
        version = ok(desk.upload(vendor.known_on(day).iloc[-5:], portfolio["dataset_id"]))
        assert bool(version["suspected_splits"]) == (day == SPLIT)
        if day == DIVIDEND:
            assert list(desk.events({"id": portfolio["dataset_id"]})[-1]["data"]["rescaled"]) == ["BBB"]
            broker.cash += 2 * broker.shares["BBB"]
            ok(desk.post(f"{own}/cash", kind="income", amount=2 * broker.shares["BBB"]))
        if day == SPLIT:
            broker.shares["AAA"] *= 4
            assert "suspected split" in refusal(desk.decide(ok(desk.propose(portfolio)), override=True), 409)
            ok(desk.post(f"{dataset}/splits", symbol="AAA", day=str(date.date()), new=4))
        if day == HOLIDAY:
            assert "taken as holidays" in " ".join(version["notes"])
        if day == RENAME:
            broker.shares["ZZZ"] = broker.shares.pop("CCC")
            ok(desk.post(f"{dataset}/renames", symbol="CCC", to="ZZZ"))
        if day == RESERVE:
            (reserve,) = ok(desk.post(f"{own}/reserves", amount=TAKEN_OUT, due="2024-06-14"))["reserves"]
            reserved = TAKEN_OUT
        if day == WITHDRAWAL:
            broker.cash, reserved = broker.cash - TAKEN_OUT, 0
            ok(desk.post(f"{own}/cash", kind="withdrawal", amount=TAKEN_OUT, reserve_id=reserve["id"]))
        if day % 5 == 0:
            rebalance(desk, portfolio, broker, vendor.prices(day), reserved, ["DDD"] * (day in HALT))
        assert desk.book(portfolio) == (broker.cash, dict(broker.shares)), day

    statement = "".join(f"{symbol},{quantity}\n" for symbol, quantity in broker.shares.items())
    made = ok(desk.send(f"{own}/reconciliations", f"Symbol,Quantity\n{statement}Cash,{broker.cash}\n"))
    assert (made["findings"]["differences"], desk.get("trips")["items"]) == ([], [])
    for proposal in desk.get("proposals")["items"]:
        assert ok(desk.manager.post(f"/v1/proposals/{proposal['id']}/replay"))["differences"] == []
    tracked = desk.get(f"{own}/tracking")
    assert (
        max(abs(value / shadow - 1) for value, shadow in zip(tracked["value"][2:], tracked["shadow"][2:], strict=True))
        < 0.02
    )
