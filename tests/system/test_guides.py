"""The manager's and the officer's guides, run in turns as they are written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from tests.desk import Desk, ok
from tests.markets import random_walks
from tests.receivers import receiving
from tests.servers import TRIMTAB, program, serving
from tests.service import staffed

DOCS = Path(__file__).parents[2] / "docs"
BROKER = """awk -F, 'BEGIN {print "Symbol,Side,Quantity,Price"} NR > 1 {print $2 "," $3 "," $4 "," $5}' orders.csv"""


def examples(page, language="bash"):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_guides_go_from_prices_to_a_decision_pack(tmp_path, home, capsys):
    program("jq", "jq")
    home.mkdir()
    users, prices = (
        staffed(f"sqlite:///{home}/trimtab.db"),
        random_walks(221).set_axis(["GLD", "IEF", "SPY", "TLT"], axis=1),
    )
    prices[:-1].to_csv(tmp_path / "prices.csv")
    prices[-2:].to_csv(tmp_path / "today.csv")
    opening, training, proposing, ordering, filling, scheduling, asking, halting = examples("manager.md")
    judging, reading, amending, rejecting, approving, limiting, resuming = examples("officer.md")
    turns = [
        ("manager", opening + training),
        ("officer", judging),
        ("manager", proposing),
        ("officer", reading + rejecting),
        ("manager", "trimtab propose Balanced\n"),
        ("officer", reading + amending),
        ("second", reading + approving),
        ("manager", f"{ordering}{BROKER} > executions.csv\n{filling}{scheduling}{asking}{halting}"),
        ("officer", limiting + resuming),
    ]
    script = "".join(f"export TRIMTAB_TOKEN={users[name]['token']}\n{steps}" for name, steps in turns)

    with receiving() as receiver, serving("serve", webhook_targets=receiver.url) as (_, started):
        desk = Desk(started["url"], users)
        hook = ok(desk.admin.post("/v1/webhooks", json={"url": receiver.url, "events": ["approved"]}))
        variables = {"TRIMTAB_URL": desk.url, "TRIMTAB_TOKEN": users["manager"]["token"], "no_proxy": "127.0.0.1"}
        variables |= {"PATH": f"{Path(TRIMTAB).parent}:{os.environ['PATH']}", "OFFICER": users["officer"]["token"]}

        def run(*command):
            environment = os.environ | variables
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=500)
            assert done.returncode == 0, done.stderr
            return done.stdout

        printed = run("bash", "-euo", "pipefail", "-c", script)
        proposals, (portfolio,) = desk.get("proposals")["items"], desk.get("portfolios")["items"]
        assert [each["portfolio_id"] for each in desk.get("halts", in_force=True)["items"]] == [portfolio["id"]]
        call = receiver.wait(1)[0]
        assert re.fullmatch(
            r"409 .*only approved.*\nfilled\n", run(sys.executable, "-c", *examples("client.md", "python"))
        )

    assert [(each["state"], each["source"]) for each in proposals] == [
        (state, "model") for state in ("filled", "lapsed", "rejected")
    ]
    assert re.search(rf"buy +SPY .*{proposals[0]['id']} +filled +model, amended +second +Within limits\.", printed)
    assert (portfolio["mandate"]["max_weight"], len(portfolio["positions"])) == (0.25, len(prices.columns))
    assert json.loads((tmp_path / "receipt.json").read_text())["subject"] == proposals[0]["id"]
    assert ZipFile(tmp_path / "pack.zip").testzip() is None
    exec(
        *examples("notifications.md", "python"), {"secret": hook["secret"], "body": call.body, "headers": call.headers}
    )
    assert capsys.readouterr().out == "approved A proposal was approved (paper): Balanced\n"
