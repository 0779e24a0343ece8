import json
import subprocess
import sys

import numpy as np
import pytest

from tests.markets import random_walks
from trimtab.cli.main import app


@pytest.fixture
def run(capsys, tmp_path):
    def run(prices, options=""):
        prices.to_csv(tmp_path / "prices.csv")
        with pytest.raises(SystemExit) as stop:
            app(["frontier", str(tmp_path / "prices.csv"), *options.split()])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def frontier(run):
    def frontier(prices, options=""):
        code, out, err = run(prices, f"{options} --json")
        assert code == 0, err
        return json.loads(out)

    return frontier


def test_two_assets_trace_the_textbook_curve(frontier):
    prices = random_walks(3000, 2, drift=np.array([0.0005, 0.001]))
    returns = prices.pct_change()
    mean, covariance = 252 * returns.mean().to_numpy(), 252 * returns.cov().to_numpy()
    found = frontier(prices, "--points 4 --cash-rate 0.02")
    safest = np.linalg.solve(covariance, [1, 1])
    assert mean[1] > mean[0]
    for point, share in zip(found["points"], np.linspace(safest[1] / safest.sum(), 1, 4), strict=True):
        weights = np.array([1 - share, share])
        assert point["weights"]["B"] == pytest.approx(share, abs=1e-3)
        assert point["annual_return"] == pytest.approx(weights @ mean, rel=1e-3)
        assert point["volatility"] == pytest.approx((weights @ covariance @ weights) ** 0.5, rel=2e-3)
    excess = mean - np.log(1.02)
    assert found["max_sharpe"]["sharpe"] == pytest.approx((excess @ np.linalg.solve(covariance, excess)) ** 0.5, 2e-3)
    assert found["equal_weight"]["annual_return"] == pytest.approx(mean.mean())


def test_both_outputs_say_that_it_is_in_sample(run, frontier):
    code, out, _ = run(random_walks(drift=0.001), "--points 2")
    assert (code, out.startswith("In-sample"), "Highest Sharpe" in out) == (0, True, True)
    assert frontier(random_walks(), "--points 2")["in_sample"] is True


def test_falling_prices_have_a_frontier_but_no_best_sharpe_ratio(frontier):
    found = frontier(random_walks(drift=-0.003), "--points 3")
    returns, risks = zip(*((point["annual_return"], point["volatility"]) for point in found["points"]), strict=True)
    assert returns[0] < returns[1] < returns[2] < 0 < risks[0] < risks[1] < risks[2]
    assert found["max_sharpe"] is None


def test_new_flat_and_delisted_assets_are_named_and_one_asset_is_one_point(frontier):
    prices = random_walks().assign(D=50.0)
    prices.iloc[:-30, 1] = prices.iloc[-30:, 2] = np.nan
    found = frontier(prices)
    assert (found["left_out"], [point["weights"] for point in found["points"]]) == (["B", "C", "D"], [{"A": 1}])


def test_only_the_dates_asked_for_are_used(frontier):
    prices = random_walks(assets=1)
    found = frontier(prices, "--start 2023-06-01 --end 2023-12-29")
    mean = 252 * prices["A"]["2023-06-01":"2023-12-29"].pct_change().mean()
    assert (found["start"], found["end"]) == ("2023-06-01", "2023-12-29")
    assert found["points"][0]["annual_return"] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--start 2024-06-01", "63 returns"),
        ("--start 2024-02-01 --end 2024-01-01", "--start is after --end"),
        ("--cash-rate 4", "cash_rate"),
        ("--points 1", "--points"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run, options, cause):
    code, out, err = run(random_walks(), options)
    assert (code, out, cause in err) == (2, "", True)


def test_listing_the_commands_loads_no_solver():
    code = "import sys, trimtab.cli.main; print(sorted({'cvxpy', 'skfolio', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
