"""Times every page on Postgres, with 100 portfolios and 100,000 entries in the log. It exits with 1 above 200 ms."""

import json
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from sqlalchemy import make_url

from benchmarks.markets import market
from tests.browser import sign_in
from tests.desk import Desk, ok
from tests.stack import Stack
from trimtab.audit import service as audit
from trimtab.dashboard.site import SCREENS
from trimtab.db import Database

PORTFOLIOS, ENTRIES, WEEKS, DAYS, VIEWS, TARGET_MS = 100, 100_000, 4, 2520, 9, 200


def live(desk: Desk, assets: int, count: int) -> dict[str, str]:
    """Portfolios that traded for some weeks, and now have open proposals. Gives the ids of the last one's things."""
    prices, known = market(assets, DAYS), DAYS - 5 * WEEKS
    dataset = ok(desk.upload(prices.iloc[:known]))["id"]
    portfolios = [desk.open(dataset_id=dataset, name=f"{assets} assets, {n}", cash=10**8) for n in range(count)]
    for row in range(known, DAYS, 5):
        for portfolio in portfolios:
            if (proposal := desk.approved(portfolio))["orders"]:
                ok(desk.fill(proposal))
        ok(desk.upload(prices.iloc[row - 1 : row + 5], dataset))
    waiting = [ok(desk.propose(portfolio)) for portfolio in portfolios]
    approved = ok(desk.decide(waiting[0]))
    return {
        "datasets": dataset,
        "portfolios": portfolios[-1]["id"],
        "proposals": waiting[-1]["id"],
        "fills": approved["id"],
    }


def lengthen_log(stack: Stack) -> None:
    """With copies of its entries about the portfolios of 30 assets, as years of such weeks would."""
    real = [json.loads(row["line"]) for row in stack.sql("SELECT line FROM audit_events WHERE length(line) < 30000")]
    copies = islice(cycle(x for x in real if x["action"].startswith(("proposal.", "fills.", "holdings."))), ENTRIES)
    database, number = Database(make_url(stack.database_url).set(drivername="postgresql+psycopg")), 0
    while batch := list(islice(copies, 2000)):
        with database.write() as session:
            for each in batch:
                subject = each["subject"] + (f"{number:x}" if each["subject"].startswith("prop") else "")
                audit.record(session, each["actor"], each["action"], subject, **each["data"])
        number += 1
    stack.sql("ANALYZE")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), replicas=1, workers=1) as stack:
        desk = stack.desks[0]
        sizes = {30: live(desk, 30, PORTFOLIOS - 3), 500: live(desk, 500, 2)}
        small = desk.open(market(8, 750))
        jobs = [desk.wait(ok(desk.submit(small, agent=agent))) for agent in ("equal-weight", "inverse-volatility")]
        for job in jobs:
            desk.wait(desk.get("jobs", parent_id=job["id"])["items"][0])
        lengthen_log(stack)
        shared = {"jobs": jobs[0]["id"], "models": jobs[0]["model_id"], "log": ENTRIES, "users": "manager"}
        paths = {
            "/models/comparison": "/models/comparison?" + "&".join(f"model_id={job['model_id']}" for job in jobs),
            "/log, filtered": "/log?action=proposal.approved&actor=officer&since=2020-01-01",
            "/trades, filtered": f"/trades?symbol=s007&portfolio_id={sizes[30]['portfolios']}&start=2024-12-01",
        }
        for path in (screen.path for screen in SCREENS if screen.path not in paths):
            for assets, ids in sizes.items():
                own = ids["fills"] if path.endswith("fills") else ids.get(path.split("/")[1]) if "{" in path else None
                label = f"{path}, {assets} assets" if own else path
                paths[label] = path.format(id=own or shared.get(path.split("/")[1]))
        staff, admin, slowest = sign_in(desk, "both")[0], sign_in(desk, "admin")[0], 0.0
        print(f"{'Page':42} first view   median of {VIEWS}, ms")
        for label, path in sorted(paths.items()):
            times = []
            for _ in range(VIEWS + 1):
                started = time.perf_counter()
                (admin if path.startswith(("/users", "/webhooks")) else staff).get(path).raise_for_status()
                times.append(1000 * (time.perf_counter() - started))
            slowest = max(slowest, median(times[1:]))
            print(f"{label:42} {times[0]:10.0f} {median(times[1:]):13.0f}")
    sys.exit(slowest > TARGET_MS)


if __name__ == "__main__":
    main()
