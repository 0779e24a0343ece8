import json
import shlex
import socket
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from tests.desk import PAPER, ok
from tests.markets import random_walks
from trimtab.cli.main import app
from trimtab.client import connection
from trimtab_workers.runner import run_job


@pytest.fixture
def run(desk, capsys, tmp_path, monkeypatch):
    """Run a command as one of the desk's users, in an empty folder. Gives stdout, or stderr if it is to fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TRIMTAB_URL", desk.url)

    def run(line, by="manager", code=0):
        monkeypatch.setenv("TRIMTAB_TOKEN", desk.users[by]["token"] if by else "")
        with pytest.raises(SystemExit) as stop:
            app(shlex.split(line))
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        assert not (code and out)
        return err if code else json.loads(out) if "--json" in line else out

    return run


def test_two_officers_approve_and_part_is_filled(run, desk, tmp_path):
    random_walks().to_csv("prices.csv")
    (tmp_path / "mandate.json").write_text('\ufeff{"two_officers_above": 1000}')
    dataset = run("dataset upload Prices prices.csv --json")
    assert dataset["id"] in run("dataset list")
    portfolio = run(
        "portfolio open Fund --dataset Prices --cash 100000.10 --position B=7 --paper --mandate mandate.json --json"
    )
    assert desk.book(portfolio) == (Decimal("100000.10"), {"B": 7})
    proposal = run("propose Fund --json")
    key, order = proposal["id"], proposal["orders"][0]
    assert proposal == desk.get(f"proposals/{key}")
    shown = run(f"show {key}")
    assert all(text in shown for text in (proposal["digest"], "two officers", "ratifies", "no_approved_model"))
    (row,) = (line.split() for line in shown.splitlines() if line.startswith(f"{order['symbol']} "))
    assert row[1:4] + row[6:7] == [
        order["side"],
        order["quantity"],
        order["price"],
        f"{proposal['weights'][row[0]]:.2%}",
    ]

    assert "only approved" in run(f"orders {key} --out orders.xlsx", code=2)
    approve = f"approve {key} --digest {proposal['digest']} --reason Fine"
    assert "a second officer must" in run(approve, "officer")
    assert "a second officer must" in run("queue")
    assert run(approve, "second") == f"Proposal {key} is approved.\n"
    run(f"orders {key} --out orders.xlsx")
    assert load_workbook("orders.xlsx").active.max_row == 1 + len(proposal["orders"])

    (tmp_path / "fills.csv").write_text(f"Symbol,Side,Quantity,Price\n{order['symbol']},buy,2,{order['price']}\n")
    for _ in range(2):
        assert "so far: 1." in run(f"fills {key} fills.csv")
    assert run(f"fills {key} --final --json")["state"] == "filled"
    assert desk.book(portfolio)[1] == {"B": 7, order["symbol"]: 2}
    assert run("queue") == "Nothing is waiting.\n"
    found = run("why --limit 2 --json")
    assert (len(found["items"]), found["more"]) == (2, True)
    assert run("why --on 2001-01-01") == "No trade matches.\n"


def test_jobs_and_schedules_are_followed(run, desk, database, config):
    desk.open()
    job, dropped = (run("model train Balanced --agent equal-weight --no-wait --json")["id"] for _ in range(2))
    run(f"job cancel {dropped}")
    assert "was cancelled" in run(f"job wait {dropped}", code=1)
    run_job(database, config, job)
    model = run(f"job wait {job} --json")["model_id"]
    assert model in run("job list --portfolio Balanced")
    assert run(f"model reject {model} --reason Dull", "officer").endswith("is rejected.\n")
    run("portfolio schedule Balanced --drift-band 0.9 --reason Rarely")
    assert "90.00%" in run("portfolio schedule Balanced")
    assert run("portfolio schedule Balanced --off --reason Enough --json")["drift_band"] is None


def test_peoples_text_is_never_markup_or_an_escape(run, desk):
    name, text = "[bold]Fund[/] :smile: \x9b2J\u202e", "[/x]\x1b]0;title\x07\nDigest      forged"
    portfolio = desk.open(random_walks().rename(columns={"A": "[red]X"}), name=name)
    proposal = ok(desk.propose(portfolio))
    run(f"comment {proposal['id']} {shlex.quote(text)}")
    queue = run("queue")
    ok(desk.decide(proposal, reason=text))
    run(f"halt --reason {shlex.quote(text)}")
    named = [queue, run("portfolio list"), run(f"portfolio show {portfolio['id']}")]
    both = [run(f"show {proposal['id']}"), run("why")]
    reasoned = [run("halts"), run(f"orders {proposal['id']} --out x.csv", code=2)]
    assert all(r"[bold]Fund[/] :smile: \x9b2J\u202e" in out for out in named + both)
    assert all(r"[/x]\x1b]0;title\x07\nDigest      forged" in out for out in both + reasoned)
    assert all(out.replace("\n", "").isprintable() for out in named + both + reasoned)
    assert "[red]X" in both[0]
    assert run("halts --json")["items"][0]["reason"] == text


def test_bad_input_exits_2_with_its_cause_and_changes_nothing(run, desk, tmp_path):
    twin, _ = (desk.open(name="Twin", mandate=PAPER) for _ in range(2))
    proposal = desk.approved(twin)
    key, opening = proposal["id"], f"portfolio open New --dataset {twin['dataset_id']} --cash"
    (tmp_path / "kept.csv").write_text("[1]")
    (tmp_path / "bad.json").write_text("{")
    causes = {
        "propose Twin": twin["id"],
        "propose Nobody": "no portfolio 'Nobody'",
        "halt --portfolio '' --reason Unset": "no portfolio ''",
        "halt --reason '\udcff'": "not valid text",
        "show ../audit": "not an id",
        "show prop_1": "no proposal",
        "dataset upload New missing.csv": "missing.csv: No such file",
        "dataset upload New kept.csv": "kept.csv",
        f"{opening} lots": "cash",
        f"{opening} 1 --position A": "SYMBOL=QUANTITY",
        f"{opening} 1 --position A=1 --position A=2": "A is given twice",
        f"{opening} 1 --mandate bad.json": "not JSON",
        f"{opening} 1 --mandate kept.csv": "one JSON object",
        f"portfolio schedule {twin['id']} --reason Why": "either --off",
        f"amend {key} A=5% --digest d --reason Less": "SPY=0.2",
        f"amend {key} A=nan --digest d --reason Less": "weights.A",
        f"reject {key} --reason No": "risk_officer",
        f"orders {key} --out kept.csv": "File exists",
        f"orders {key} --out nowhere/orders.csv": "No such file",
        f"orders {key} --out orders.pdf": ".xlsx",
        f"orders {key} --out orders.csv --account U1": ".fix",
        f"fills {key}": "no fills",
        "why --on 2024-01-01 --end 2024-02-01": "--on",
    }
    for line, cause in causes.items():
        assert cause in run(line, code=2), line
    assert "TRIMTAB_TOKEN" in run("queue", by=None, code=2)
    assert desk.get(f"proposals/{key}")["released_at"] is None
    assert (desk.get("halts")["items"], (tmp_path / "kept.csv").read_text()) == ([], "[1]")


def test_a_service_that_is_down_exits_1(run, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0.01)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TRIMTAB_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        said = run("halt --reason Stop", code=1)
    assert "no answer from http://127.0.0.1" in said
    assert "may have counted" not in said
    monkeypatch.setenv("TRIMTAB_URL", "127.0.0.1")
    assert "TRIMTAB_URL" in run("queue", code=2)
