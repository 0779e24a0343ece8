import json

import pytest

from tests.markets import random_walks
from trimtab.cli.main import app

HORIZON = (
    "horizon --risk-aversion 5 --rate 0.02 --volatility 0.2 --premium 0.3 --mean-premium 0.3 --reversion 0.3 "
    "--premium-volatility 0.15 --correlation -0.8 --years 5"
)
PROTECTION = "protection --value 100 --floor 100 --years 1 --volatility 0.15 --rate 0.03"
GOAL = "goal --goal 120 --years 2 --cash 100"


@pytest.fixture
def run(capsys):
    def run(options):
        with pytest.raises(SystemExit) as stop:
            app(["plan", *options.split()])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def plan(run):
    def plan(options):
        code, out, err = run(f"{options} --json")
        assert code == 0, err
        return json.loads(out)

    return plan


def test_the_solver_finds_kim_and_ombergs_share(plan):
    found = plan(HORIZON)
    assert found["method"] == "deep_bsde"
    assert found["risky_share"] == pytest.approx(0.40045, rel=0.01)
    assert found["myopic_share"] == pytest.approx(0.3)
    assert (1 - 5) * 5 * found["certain_return"] == pytest.approx(-0.70324, rel=0.01)


def test_a_goal_is_planned_from_prices_under_a_mandate(run, plan, tmp_path):
    random_walks(500, 3).to_csv(tmp_path / "prices.csv")
    (tmp_path / "mandate.json").write_text('{"max_weight": 0.2}')
    (tmp_path / "beliefs.json").write_text('{"returns": {"B": 0.3}}')
    options = f"goal {tmp_path}/prices.csv --mandate {tmp_path}/mandate.json --beliefs {tmp_path}/beliefs.json "
    options += "--goal 2000 --years 0.75 --cash 400 --hold A=600 --max-contribution 350 --option path=[1500,1800]"
    found = plan(options)
    assert [each["target"] for each in found["periods"]] == [1500, 1800, 2000]
    assert [each["source"] for each in found["assumed"].values()] == ["history", "given", "history"]
    today = found["periods"][0]
    assert (found["start"], today["payment"], today["weights"]["B"]) == pytest.approx((1000, 350, 0.2))
    text = run(options)[1]
    assert f"{found['chance']:.1%} of 4,000 simulated futures reach 2,000.00" in text
    assert "Today, pay in 350.00" in text


def test_a_floor_is_priced_beside_black_and_scholes(run, plan):
    assert plan(PROTECTION)["cost"] == pytest.approx(4.52, abs=0.02)
    assert "4.53 60.8%" in " ".join(run(PROTECTION)[1].split())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (f"{HORIZON} --correlation 2", "correlation: Input should be less"),
        (f"{PROTECTION} --floor nan", "floor: Input should be a finite"),
        (GOAL, "give prices to estimate from"),
        (f"{GOAL} --hold A", "--hold takes NAME=NUMBER"),
        (f"{GOAL} --hold A=1 --hold A=2", "each name once"),
        (f"{GOAL} --hold A=lots", "--hold takes NAME=NUMBER"),
        (f"{GOAL} --option paht=3", "paht: Extra inputs"),
        (f"{GOAL} --mandate absent.json", "absent.json: No such file"),
    ],
)
def test_bad_input_is_named(run, options, cause):
    code, out, err = run(options)
    assert (code, out) == (2, "")
    assert cause in err
