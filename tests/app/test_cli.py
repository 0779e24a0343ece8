import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.markets import random_walks, table, trending
from tests.servers import trimtab
from tests.system.test_docs import example
from trimtab.cli.main import app


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. Gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            app(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def result(run):
    def result(line):
        code, out, err = run(f"{line} --json")
        assert code == 0, err
        return json.loads(out)

    return result


def test_inspect_reports_and_writes_adjusted_prices(result, tmp_path):
    (tmp_path / "SPY.csv").write_text("Date,Close,Adj Close\n2024-01-03,11,5.5\n2024-01-02,10,5\n")
    seen = result("inspect SPY.csv --out clean.csv")
    assert [seen[key] for key in ("assets", "dates", "first", "last", "periods_per_year")] == [
        ["SPY"],
        2,
        "2024-01-02",
        "2024-01-03",
        252,
    ]
    assert (tmp_path / "clean.csv").read_text() == "date,SPY\n2024-01-02,5.0\n2024-01-03,5.5\n"


def test_backtest_takes_its_terms_and_mandate(run, result, tmp_path):
    table(A=[100, 100, 110]).to_csv("p.csv")
    (tmp_path / "limits.json").write_text('{"max_weight": 0.5}')
    line = "backtest p.csv --strategy equal-weight --cost-bps 100 --capital 1005 --mandate limits.json --out run"
    assert result(line)["metrics"]["max_drawdown"] == pytest.approx(5 / 1005)
    assert pd.read_csv("run/values.csv")["value"].tolist() == pytest.approx([1005, 1000, 1050])
    assert "Plotly.newPlot" in (tmp_path / "run" / "report.html").read_text()
    assert "Deepest drawdown" in run(line)[1]
    assert "would overwrite" in run("backtest run/values.csv --strategy equal-weight --out run")[2]


def test_a_policy_is_labelled_in_sample_on_the_dates_it_saw(result):
    prices = random_walks(500)
    prices.to_csv("p.csv")
    end = prices.index[300].date()
    assert result(f"train p.csv --end {end} --out policy")["trained_through"] == str(end)
    assert result("backtest p.csv --policy policy")["summary"].startswith("In-sample")
    assert result(f"backtest p.csv --policy policy --start {end}")["in_sample"] is False


def test_evaluate_gives_a_verdict_beside_the_baselines(result):
    random_walks(240).to_csv("p.csv")
    seen = result("evaluate p.csv --start 2024-05-20")
    assert (seen["verdict"], list(seen["baselines"])) == ("no_evidence", ["equal-weight", "buy-and-hold"])


def test_evaluate_writes_the_card_and_counts_the_trials_that_it_is_told_of(result, tmp_path):
    random_walks(420, 2).to_csv("p.csv")
    seen = result("evaluate p.csv --option updates=2 --seed 3 --seeds 2 --trials 7 --out run")
    card = json.loads((tmp_path / "run/card.json").read_text())
    assert (card["evidence"], list(card["seeds"]), seen["luck"]["trials"]) == (seen, ["3", "4"], 7)
    assert "one of 7 trials" in (tmp_path / "run/report.html").read_text()
    result("backtest p.csv --strategy equal-weight --out run")
    assert not (tmp_path / "run/card.json").exists()


def test_fresh_processes_train_the_same_bytes_whatever_the_column_order_and_cores(tmp_path):
    prices = trending(400, assets=30)
    for threads, columns in [("1", prices.columns), ("2", prices.columns[::-1])]:
        prices[columns].to_csv(tmp_path / "p.csv")
        done = trimtab("train", "p.csv", "--out", threads, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": threads})
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "1/weights.safetensors").read_bytes() == (tmp_path / "2/weights.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inspect absent.csv", "absent.csv: No such file"),
        ("inspect .", "Is a directory"),
        ("inspect zero.csv", "A has a price of 0 on 2024-01-03"),
        ("inspect p.csv --out p.csv", "would overwrite"),
        ("backtest p.csv", "either --strategy or --policy"),
        ("backtest p.csv --strategy luck --out out", "choose from"),
        ("backtest p.csv --strategy direct", "must be trained"),
        ("backtest p.csv --policy nowhere", "policy.json: No such file"),
        ("backtest p.csv --strategy equal-weight --cost-bps nan", "cost_bps"),
        ("backtest p.csv --strategy equal-weight --capital -1", "--capital"),
        ("backtest p.csv --strategy equal-weight --start 2030-01-01", "after the last price"),
        ("backtest p.csv --strategy equal-weight --mandate tight.json --out out", "max_weight and max_cash conflict"),
        ("backtest p.csv --strategy equal-weight --mandate p.csv", "mandate: Invalid JSON"),
        ("train p.csv --out out", "needs 199 rows"),
        ("evaluate p.csv --out out", "too few rows"),
        ("user add ann --role boss", "boss"),
        ("user reset nobody", "no user 'nobody'"),
        ("audit verify", "there is no database"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_writes_nothing(run, tmp_path, line, cause):
    random_walks(50, 3).to_csv("p.csv")
    table(A=[1, 0]).to_csv("zero.csv")
    (tmp_path / "tight.json").write_text('{"max_weight": 0.3, "max_cash": 0}')
    code, out, err = run(f"{line} --json")
    assert (code, out, cause in err, (tmp_path / "out").exists()) == (2, "", True, False), err


@pytest.mark.parametrize(
    ("name", "url", "cause"),
    [
        ("DATABASE", "postgresql://ann:hunter2@127.0.0.1:1/none", "database cannot be used"),
        ("DATABASE", "sqlite://", "TRIMTAB_DATABASE_URL must look like"),
        ("BROKER", "reddis://:hunter2@127.0.0.1:1/0", "broker_url"),
        ("BROKER", "redis://:hunter2@127.0.0.1:port/0", "broker_url"),
    ],
)
def test_a_bad_url_is_named_without_its_password(run, monkeypatch, name, url, cause):
    monkeypatch.setenv(f"TRIMTAB_{name}_URL", url)
    code, _, err = run("migrate")
    assert (code, cause in err, "hunter2" in err) == (2, True, False)


@pytest.mark.parametrize(
    "line", ["backtest p.csv --strategy buy-and-hold", "train p.csv --agent equal-weight --out policy"]
)
def test_a_command_says_what_is_odd_about_its_prices(run, line):
    table(A=[100, 100, 50], B=[None] * 3).to_csv("p.csv")
    out = run(line)[1]
    assert "Left out, for having no price: B." in out
    assert "A (-50% on 2024-01-04)" in out


def test_users_are_managed_and_the_log_verifies(run, result, home, tmp_path):
    first = result("user add ann --role manager --role viewer")
    assert run("user add Ann --role viewer")[0] == 2
    result("user disable ann")
    assert [(user["roles"], user["active"]) for user in result("user list")["items"]] == [
        (["manager", "viewer"], False)
    ]
    assert result("user reset ann")["token"] != first["token"]
    assert result("audit verify")["events"] == 3
    assert (home / "trimtab.db").stat().st_mode & 0o077 == 0
    for content in ("", "junk\n"):
        (tmp_path / "export.jsonl").write_text(content)
        code, out, _ = run("audit verify export.jsonl")
        assert (code, out.startswith("Entry 1 is bad")) == (1, True)


def test_the_accounts_page_runs_and_the_operator_manages_tokens_roles_and_links(run, result, monkeypatch):
    for line in example("accounts.md", "bash").splitlines():
        assert run(line.partition("#")[0].removeprefix("trimtab"))[0] == 0, line
    soonest, *others = result("user tokens")["items"]
    assert (soonest["user_name"], soonest["name"], others[-1]["holder"]) == ("mia", "laptop", "mia")
    result(f"user revoke {soonest['id']}")
    assert result("user tokens")["items"] == others
    assert result("user roles mia --role risk_officer")["roles"] == ["risk_officer"]
    assert [result(f"user {verb} rita")["active"] for verb in ("disable", "enable")] == [False, True]
    assert result("user deputies") == {"items": []}
    for line, cause in {
        "token mia --label long --days 367": "366",
        "roles nightly --role admin": "manager or a viewer",
        "reset nightly": "holder",
        "revoke tok_1": "no token",
        "end-deputy mia --reason Back": "neither has nor is",
        "link mia id-1": "TRIMTAB_OIDC_ISSUER",
    }.items():
        code, _, err = run(f"user {line}")
        assert (code, cause in err) == (2, True), err
    sso = {"PUBLIC_URL": "https://desk.test", "OIDC_ISSUER": "https://id.test", "OIDC_CLIENT_ID": "trimtab"}
    for name, value in (sso | {"OIDC_ROLES": '{"manager": ["quants"]}'}).items():
        monkeypatch.setenv(f"TRIMTAB_{name}", value)
    assert result("user link mia id-1")["kind"] == "sso"
    monkeypatch.setenv("TRIMTAB_OIDC_ROLES", "manager=quants")
    code, _, err = run("user list")
    assert (code, "oidc_roles" in err and "JSON" in err) == (2, True)


def test_light_commands_do_not_import_torch(tmp_path):
    random_walks(5).to_csv(tmp_path / "p.csv")
    script = (
        "import sys; from trimtab.cli.main import app\n"
        "for line in ('inspect p.csv', 'user add ann --role admin'): app(line.split(), standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).returncode == 0


def test_a_file_of_terms_sets_the_costs_and_options_override_it(result, tmp_path):
    table(A=[100] * 4).to_csv(tmp_path / "p.csv")
    (tmp_path / "terms.json").write_text('{"cost_bps": 500, "min_commission": 25}')
    result("backtest p.csv --strategy equal-weight --terms terms.json --cost-bps 0 --capital 1000 --out run")
    assert pd.read_csv(tmp_path / "run/values.csv")["value"].iloc[-1] == pytest.approx(975)


def test_options_reach_the_agent_and_are_listed(run, result, tmp_path):
    random_walks(220).to_csv(tmp_path / "p.csv")
    trained = result("train p.csv --agent a2c --option encoder=unet --option updates=1 --option timing=true --out a")
    assert trained["config"]["options"].items() >= {"encoder": "unet", "updates": 1, "timing": True}.items()
    assert "encoder=mlp (or unet, recurrent, attention)" in run("agents")[1]
    assert "takes NAME=VALUE" in run("train p.csv --option unet --out b")[2]
