"""Time and peak memory of a served process that takes one upload: python -m benchmarks.uploads [ASSETS]"""

import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from tests.servers import serving
from tests.service import staffed

ROWS = 20 * 252


def write(folder: Path, assets: int) -> list[Path]:
    moves = np.random.default_rng(0).normal(0, 0.01, (ROWS, assets))
    days = pd.bdate_range("2000-01-03", periods=ROWS, name="date")
    prices = pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), days, [f"S{each}" for each in range(assets)]).round(4)
    prices.to_csv(folder / "wide.csv")
    prices.to_parquet(folder / "wide.parquet")
    prices.rename(index=lambda day: f"{day:%Y-%m-%d}").rename_axis(columns="symbol").stack().rename("close").to_csv(
        folder / "long.csv"
    )
    return sorted(folder.iterdir(), reverse=True)


def upload(file: Path) -> str:
    with tempfile.TemporaryDirectory() as home:
        url = f"sqlite:///{home}/trimtab.db"
        headers = {"Authorization": f"Bearer {staffed(url)['manager']['token']}"}
        with serving("serve", home=home, database_url=url) as (process, announced), file.open("rb") as content:
            client = httpx.Client(base_url=announced["url"], headers=headers, timeout=None, trust_env=False)
            start = time.perf_counter()
            client.post("/v1/datasets", data={"name": "Large"}, files={"files": content}).raise_for_status()
            seconds = time.perf_counter() - start
            peak = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
    return f"| {file.name} | {file.stat().st_size / 1e6:.0f} MB | {seconds:.0f} s | {peak * 1024 / 1e9:.1f} GB |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for each in write(Path(name), int(sys.argv[1]) if sys.argv[1:] else 500):
            print(upload(each), flush=True)
