import json

import pytest

from trimtab.cli.main import app

HORIZON = (
    "horizon --risk-aversion 5 --rate 0.02 --volatility 0.2 --premium 0.3 --mean-premium 0.3 --reversion 0.3 "
    "--premium-volatility 0.15 --correlation -0.8 --years 5"
)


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


@pytest.mark.parametrize(("options", "cause"), [(f"{HORIZON} --correlation 2", "correlation: Input should be less")])
def test_bad_input_is_named(run, options, cause):
    code, out, err = run(options)
    assert (code, out) == (2, "")
    assert cause in err
