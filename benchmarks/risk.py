"""Times the first and later views of a proposal's risk, over HTTP, on SQLite in a temporary folder."""

import json
import os
import subprocess
import sys
import tempfile
import time

import httpx
from markets import market
from speed import TRIMTAB, timed

AGENTS = ("direct", "min-variance")


def client(url: str, role: str) -> httpx.Client:
    user = json.loads(subprocess.check_output([TRIMTAB, "user", "add", role, "--role", role, "--json"]))
    return httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {user['token']}"}, timeout=300, trust_env=False
    )


def views(manager: httpx.Client, officer: httpx.Client, assets: int, agents: list[str]) -> None:
    """The prices have a signal, so that a neural agent has something learned to explain."""
    prices = market(assets, 5000, signal=0.1).round(4)
    files = {"files": ("prices.csv", prices.to_csv())}
    dataset = manager.post("/v1/datasets", data={"name": "Prices"}, files=files).json()["id"]
    groups = {f"Sector {i}": {"symbols": list(prices.columns[i::10]), "max": 0.12} for i in range(10)}
    mandate = {"max_price_age_days": None, "max_weight": 3 / assets, "groups": groups, "min_order": 1000}
    request = {"name": "Timing", "dataset_id": dataset, "cash": 10**8, "mandate": mandate}
    portfolio = manager.post("/v1/portfolios", json=request).json()["id"]
    for agent in agents:
        request = {"kind": "train", "portfolio_id": portfolio, "agent": agent, "start": str(prices.index[-15].date())}
        job = manager.post("/v1/jobs", json=request).json()
        while job["state"] in ("queued", "running"):
            time.sleep(0.5)
            job = manager.get(f"/v1/jobs/{job['id']}").json()
        approval = {"reason": "Timing.", "override": True}
        officer.post(f"/v1/models/{job['model_id']}/approve", json=approval).raise_for_status()

        made = [manager.post(f"/v1/portfolios/{portfolio}/proposals", json={}).json()["id"] for _ in range(6)]
        runs = {"a model's first view": made[:1], "first view of its later proposals": made[1:], "second view": made}
        for label, proposals in runs.items():
            paths = (f"/v1/proposals/{proposal}/risk" for proposal in proposals)
            answer = timed(f"{label}, {agent}, {assets} assets", lambda p=paths: officer.get(next(p)), len(proposals))
        print(f"  {answer.json()['why']['summary']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRIMTAB_HOME"] = folder
        command = [TRIMTAB, "serve", "--port", "0", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                url = json.loads(server.stdout.readline())["url"]
                desk = client(url, "manager"), client(url, "risk_officer")
                for assets in (30, 500):
                    views(*desk, assets, sys.argv[1:] or list(AGENTS))
            finally:
                server.terminate()
