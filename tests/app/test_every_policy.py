"""Every policy goes the whole way through the service, under real costs and a full mandate."""

import pytest

from tests.desk import PAPER, ok, refusal
from tests.markets import random_walks, trending
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.catalog import POLICIES, policy_class
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

PRICES = trending(300, assets=6)
VOLUMES = 0 * PRICES + [300, 1e4, 1e4, 1e4, 1e4, 1e4]
LONG = PRICES.stack().rename("close").to_frame().join(VOLUMES.stack().rename("volume")).rename_axis(["date", "symbol"])
TERMS = {"min_commission": 2, "half_spread_bps": 3, "impact": 1, "max_volume_share": 0.1, "cash_rate": 0.02}
MANDATE = PAPER | {
    "max_weight": 0.4,
    "groups": {"Banks": {"symbols": ["B", "C"], "max": 0.3}, "Bonds": {"symbols": ["D", "E"], "min": 0.4}},
    "restricted": ["F"],
    "min_cash": 0.01,
    "min_order": 500,
}
START = str(PRICES.index[-30].date())
on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def assert_within_limits(proposal):
    weights = proposal["resulting_weights"]
    assert [check for check in proposal["checks"] if not check["passed"]] == []
    assert weights["B"] + weights["C"] <= 0.3
    assert weights["D"] + weights["E"] >= 0.4
    assert weights["F"] == 0
    assert sum(weights.values()) <= 0.99
    assert all(float(order["quantity"]) <= 33 for order in proposal["orders"] if order["symbol"] == "A")
    assert all(float(order["quantity"]) * float(order["price"]) >= 500 for order in proposal["orders"])


@on_sqlite
@pytest.mark.parametrize("name", [name for name in POLICIES if name != "buy-and-hold"])
def test_it_is_trained_registered_backtested_and_served(desk, work, name):
    portfolio = desk.open(LONG, terms=TERMS, mandate=MANDATE)
    options = {"updates": 2} if "updates" in policy_class(name).options.model_fields else {}
    job = work(portfolio, agent=name, options=options, start=START)
    assert (job["state"], job["result"]["capital"], job["result"]["fallbacks"]) == ("succeeded", 100_000, {})
    replayed = work(portfolio, kind="backtest", model_id=job["model_id"], start=START)
    assert (replayed["result"]["agent"], replayed["result"]["in_sample"]) == (name, policy_class(name).learns)
    ok(desk.judge(job["model_id"], override=True))
    proposal = ok(desk.propose(portfolio))
    assert proposal["source"] == "model"
    assert_within_limits(proposal)
    ok(desk.fill(ok(desk.decide(proposal))))


def test_the_fallback_obeys_the_mandate_as_a_backtest_does(desk):
    proposal = ok(desk.propose(desk.open(LONG, terms=TERMS, mandate=MANDATE)))
    assert_within_limits(proposal)
    panel, terms = Panel.from_frames(PRICES, volume=VOLUMES), Terms(**TERMS, delay=0)
    run = backtest(panel, EqualWeight(), terms, Mandate(**MANDATE), start=299, capital=100_000)
    assert proposal["weights"] == pytest.approx(run.weights.iloc[0].to_dict(), abs=1e-4)
    assert float(proposal["cost"]) == pytest.approx(100_000 * (1 - run.values.iloc[0]), rel=0.02)
    assert ok(desk.decide(proposal))["quotes"]["A"]["capacity"] == proposal["quotes"]["A"]["capacity"] is not None


def test_impossible_limits_are_refused_but_a_holding_can_always_be_restricted(desk, work):
    portfolio = desk.open(positions={"A": 500}, mandate=PAPER | {"min_weight": 0.1})

    def change(**limits):
        return desk.officer.post(
            f"/v1/portfolios/{portfolio['id']}/mandate", json={"mandate": limits, "reason": "Rule."}
        )

    assert "min_weight and restricted.B conflict" in refusal(change(restricted=["B"]), 422)
    assert ok(change(restricted=["A"]))["mandate"]["min_weight"] == 0.1
    assert work(portfolio, agent="equal-weight")["state"] == "succeeded"


@on_sqlite
def test_a_job_with_choices_that_do_not_exist_is_refused_at_once(desk):
    portfolio, listed = desk.open(), {each["name"]: each["options"] for each in desk.get("agents")["items"]}
    assert list(listed) == list(POLICIES)
    assert (listed["omega"]["objective"]["choices"], listed["ppo"]["objective"]["default"]) == (
        ["omega"],
        "differential-sharpe",
    )
    assert "'omega'" in refusal(desk.submit(portfolio, agent="omega", options={"objective": "cvar"}), 422)
    assert "not an option" in refusal(desk.submit(portfolio, kind="backtest", agent="hrp", options={"x": 1}), 422)
    assert "no signal named vix" in refusal(desk.submit(portfolio, signals=["vix"]), 422)


@on_sqlite
def test_a_stale_signal_is_a_logged_fallback_until_it_is_brought_up_to_date(desk, work):
    prices, vix = random_walks(320), random_walks(320, 1, seed=1).set_axis(["vix"], axis=1)
    portfolio = desk.open(prices.iloc[:300])

    def send(rows):
        files, path = {"files": ("vix.csv", vix.iloc[rows].to_csv())}, f"/v1/datasets/{portfolio['dataset_id']}/signals"
        ok(desk.manager.post(path, data={"lag_days": 1}, files=files))

    send(slice(300))
    ok(desk.judge(work(portfolio, options={"updates": 2}, start=str(prices.index[280].date()))["model_id"]))
    assert ok(desk.propose(portfolio))["source"] == "model"
    ok(desk.upload(prices, portfolio["dataset_id"]))
    proposal = ok(desk.propose(portfolio))
    assert (proposal["fallback_cause"], proposal["fallback_detail"][-6:]) == ("missing_signal", ": vix.")
    assert desk.events(proposal)[-1]["data"]["cause"] == "missing_signal"
    send(slice(300, None))
    assert ok(desk.propose(portfolio))["source"] == "model"
