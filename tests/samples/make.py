"""Makes a sample of each data format from made-up prices, for later releases to open.

In a checkout of the release, with that release installed: python tests/samples/make.py tests/samples/NAME
A sample is never made again. Formats that the release lacks are left out. The first sample is older than the backup
command, so its backup.gz was taken from its untouched database by the first release that had one.
"""

import gzip
import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

sys.path.insert(0, str(Path.cwd()))

from tests.desk import Desk, ok
from tests.markets import trending
from tests.servers import serving, trimtab
from tests.service import staffed


def work(desk, prices):
    """Leaves proposals in each state, by a model and by the fallback."""
    fund = desk.open(prices.iloc[:-3], name="Zürich fund")
    dataset = fund["dataset_id"]
    ok(desk.send(f"datasets/{dataset}/signals", "date,vix\n2024-06-24,13\n2024-06-25,14\n", lag_days="1"))
    ok(desk.decide(ok(desk.propose(fund)), "reject"))
    job = desk.wait(ok(desk.submit(fund, signals=[])))
    desk.wait(desk.get("jobs", parent_id=job["id"])["items"][0])
    ok(desk.judge(job["model_id"], override=True))
    ok(desk.fill(desk.approved(fund)))
    ok(desk.propose(fund))
    ok(desk.upload(prices.tail(5), dataset))
    ok(desk.post(f"portfolios/{fund['id']}/cash", kind="deposit", amount="25000.50"))
    ok(desk.post(f"portfolios/{fund['id']}/reserves", amount="1000", due="2100-01-01"))
    ok(desk.decide(desk.approved(fund), "cancel"))
    ok(desk.post(f"halts/{ok(desk.post('halts'))['id']}/resume", by=desk.officer))
    other = desk.open(dataset_id=dataset, name="Partly filled")
    ok(desk.send(f"portfolios/{other['id']}/reconciliations", "symbol,quantity\nA,10\nCash,99000\n"))
    desk.orders(approved := desk.approved(other)).raise_for_status()
    first = {name: approved["orders"][0][name] for name in ("symbol", "side", "price", "fee")}
    ok(desk.fill(approved, [first | {"quantity": 1, "execution_id": "X1"}]))
    ok(desk.propose(fund))


def make(out, home):
    out.mkdir()
    # With trends to learn, so that the networks' weights matter to what they decide.
    prices = trending(900, 6).round(2)
    prices.to_csv(out / "prices.csv.gz")
    trimtab("train", out / "prices.csv.gz", "--out", out / "policy", check=True)
    backtest = trimtab("backtest", out / "prices.csv.gz", "--policy", out / "policy", "--json", check=True)
    expected = {"metrics": json.loads(backtest.stdout)["metrics"], "answers": {}}

    users = staffed(f"sqlite:///{home}/trimtab.db")
    with serving("serve") as (_, started):
        work(desk := Desk(started["url"], users), prices)
        for kind in ("datasets", "portfolios", "jobs", "models", "proposals"):
            for item in desk.get(kind)["items"]:
                expected["answers"][f"{kind}/{item['id']}"] = desk.get(f"{kind}/{item['id']}")
        (out / "audit.jsonl.gz").write_bytes(gzip.compress(desk.viewer.get("/v1/audit/export").content))
        for name in ("checkpoint", "key"):
            if (answer := desk.viewer.get(f"/v1/audit/{name}")).is_success:
                (out / f"{name}.json").write_bytes(answer.content)
    with closing(sqlite3.connect(home / "trimtab.db")) as database:
        database.execute("VACUUM INTO ?", [str(home / "copy")])
    (out / "trimtab.db.gz").write_bytes(gzip.compress((home / "copy").read_bytes()))
    trimtab("backup", out / "backup.gz")
    expected["made_at"] = datetime.now(UTC).isoformat()
    (out / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRIMTAB_HOME"] = folder
        make(Path(sys.argv[1]).resolve(), Path(folder))
