"""Times the commands and the API as a user meets them.

It uses SQLite in a temporary folder. Set TRIMTAB_DATABASE_URL to an empty, scratch Postgres database to use that.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import httpx
from markets import market

TRIMTAB = str(Path(sys.executable).with_name("trimtab"))


def command(label: str, line: str) -> None:
    started = time.perf_counter()
    process = subprocess.Popen([TRIMTAB, *line.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"trimtab {line} failed")
    print(f"{label}: {time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def timed(label: str, call: Callable[[], httpx.Response], repeats: int = 1) -> httpx.Response:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        response = call().raise_for_status()
        seconds.append(time.perf_counter() - started)
    print(f"{label}: {1000 * median(seconds):.0f} ms", flush=True)
    return response


def cancel_cards(manager: httpx.Client) -> None:
    """They would take a core from what is being timed."""
    for job in manager.get("/v1/jobs").json()["items"]:
        if job["kind"] == "card" and not job["finished_at"]:
            manager.post(f"/v1/jobs/{job['id']}/cancel").raise_for_status()


def api(manager: httpx.Client, officer: httpx.Client, assets: int) -> None:
    prices, size = market(assets, 5000).round(4), f"{assets} assets"
    history, days = prices.iloc[:-9].to_csv(), (prices.iloc[:end].tail(3).to_csv() for end in range(4992, 5001))
    dataset = timed(
        f"upload, {size} x 5,000 days",
        lambda: manager.post("/v1/datasets", data={"name": size}, files={"files": ("prices.csv", history)}),
    ).json()["id"]
    stored = Path("trimtab.db")
    before = stored.stat().st_size if stored.exists() else 0
    timed(
        f"append a day with two of overlap, {size}, median of 9",
        lambda: manager.post(f"/v1/datasets/{dataset}/prices", files={"files": ("day.csv", next(days))}),
        repeats=9,
    )
    if before:
        print(f"stored by an append, {size}: {(stored.stat().st_size - before) / 9000:.0f} kB", flush=True)
    request = {"name": size, "dataset_id": dataset, "cash": 10**8, "mandate": {"max_price_age_days": None}}
    portfolio = manager.post("/v1/portfolios", json=request).json()["id"]
    job = manager.post("/v1/jobs", json={"kind": "train", "portfolio_id": portfolio}).json()
    started = time.perf_counter()
    while job["state"] in ("queued", "running"):
        time.sleep(0.5)
        job = manager.get(f"/v1/jobs/{job['id']}").json()
    print(f"training job, {size}: {time.perf_counter() - started:.0f} s", flush=True)
    cancel_cards(manager)
    officer.post(
        f"/v1/models/{job['model_id']}/approve", json={"reason": "Timing.", "override": True}
    ).raise_for_status()
    path = f"/v1/portfolios/{portfolio}/proposals"
    proposal = timed(f"proposal, {size}, median of 50", lambda: manager.post(path, json={}), repeats=50).json()
    approval = {"digest": proposal["digest"], "reason": "Timing."}
    timed(f"approval, {size}", lambda: officer.post(f"/v1/proposals/{proposal['id']}/approve", json=approval))


def main() -> None:
    for assets, days in ((11, 6000), (500, 5000)):
        size = f"{assets} assets x {days:,} days"
        market(assets, days).round(4).to_csv("prices.csv")
        command(f"inspect, {size}", "inspect prices.csv")
        command(f"backtest, {size}", "backtest prices.csv --strategy equal-weight")
        command(f"train, {size}", "train prices.csv --out policy")
        command(f"evaluate, {size}", "evaluate prices.csv")
    market(20, 30 * 252).round(4).to_csv("prices.csv")
    command("evaluate with its model card, 20 assets x 30 years", "evaluate prices.csv --out card")

    started = time.perf_counter()
    with subprocess.Popen(
        [TRIMTAB, "demo", "--port", "0", "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as demo:
        try:
            desk = json.loads(demo.stdout.readline())
            officer, manager = (
                httpx.Client(
                    base_url=desk["url"],
                    headers={"Authorization": f"Bearer {user['token']}"},
                    timeout=300,
                    trust_env=False,
                )
                for user in desk["users"]
            )
            manager.get("/readyz").raise_for_status()
            print(f"demo, until it serves: {time.perf_counter() - started:.0f} s", flush=True)
            cancel_cards(manager)
            for assets in (30, 500):
                api(manager, officer, assets)
        finally:
            demo.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TRIMTAB_HOME"] = folder
        main()
