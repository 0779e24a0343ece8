import json

from tests.desk import PAPER, ok, refusal
from tests.markets import random_walks


def test_bad_portfolios_name_their_cause_and_store_nothing(desk):
    request = {"name": "P", "dataset_id": ok(desk.upload(random_walks(5, 3)))["id"], "cash": 100}
    for change, cause in [
        ({"positions": {"Z": 1}}, "unknown symbol: the dataset has no prices for Z"),
        ({"positions": {"B": 1}, "symbols": ["A"]}, "positions holds B"),
        ({"positions": {"A": -1}}, "positions.A"),
        ({"cash": float("nan")}, "cash: Input should be a finite number"),
        ({"cash": "1e400"}, "cash"),
        ({"cash": 0}, "empty"),
        ({"name": "a\x00b"}, "name"),
        ({"name": "\ud800"}, "name"),
        ({"mandate": {"max_weight": 0.3, "max_cash": 0}}, "max_weight and max_cash conflict"),
        ({"mandate": {"max_weight": 30}}, "max_weight"),
        ({"mandate": {"max_weight": float("inf")}}, "max_weight"),
        ({"mandate": {"max_wieght": 0.3}}, "max_wieght"),
        ({"mandate": {"lot_sizes": {"Z": 10}}}, "unknown symbol: Z"),
        ({"mandate": {"lot_sizes": {"\ud800": 10}}}, "lot_sizes"),
    ]:
        headers = {"Content-Type": "application/json", "Idempotency-Key": "one"}
        answer = desk.manager.post("/v1/portfolios", content=json.dumps(request | change), headers=headers)
        assert cause in refusal(answer, 422)
    refusal(desk.manager.post("/v1/portfolios", content=b"\xff{", headers=headers), 422)
    assert desk.get("portfolios")["items"] == []


def test_money_keeps_every_digit(desk):
    portfolio = desk.open(cash="123456789012.123456789", positions={"A": "0.1"})
    stored = desk.get(f"portfolios/{portfolio['id']}")
    assert (stored["cash"], stored["positions"]) == ("123456789012.123456789", {"A": "0.1"})


def test_only_an_officer_changes_a_mandate_and_only_in_what_is_named(desk):
    portfolio = desk.open(symbols=["A", "B"], mandate=PAPER | {"min_cash": 0.1})
    path, change = (
        f"/v1/portfolios/{portfolio['id']}/mandate",
        {"mandate": {"max_weight": 0.2}, "reason": "Tighter."},
    )
    refusal(desk.manager.post(path, json=change), 403)
    assert "min_cash 0.1 is above" in refusal(desk.officer.post(path, json=change | {"mandate": {"max_cash": 0}}), 422)
    changed = ok(desk.officer.post(path, json=change))
    assert (changed["mandate_version"], changed["mandate"]) == (2, portfolio["mandate"] | {"max_weight": 0.2})
    assert ok(desk.propose(portfolio))["weights"] == {"A": 0.2, "B": 0.2}
    assert desk.actions(portfolio) == ["portfolio.opened", "mandate.refused", "mandate.refused", "mandate.changed"]


def test_lists_page_without_gaps_or_repeats(desk):
    dataset = ok(desk.upload(random_walks(5)))["id"]
    opened = [desk.open(dataset_id=dataset)["id"] for _ in range(5)]
    for path, key, expected in [
        ("portfolios", "id", opened[::-1]),
        ("audit", "seq", list(range(1, len(desk.users) + 7))),
    ]:
        pages = [desk.get(path, limit=2)]
        while pages[-1]["next"]:
            pages.append(desk.get(path, limit=2, cursor=pages[-1]["next"]))
        assert [item[key] for page in pages for item in page["items"]] == expected
    refusal(desk.manager.get("/v1/audit", params={"cursor": "x"}), 422)
    assert desk.get(f"datasets/{dataset}/versions", cursor=10**12)["next"] is None
