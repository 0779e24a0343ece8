"""Mixed load on one API process, with Postgres, Redis and a Celery worker. It exits with 1 on any 5xx or lost request.

Each client sends its next request as soon as the last is answered, so the service is never idle.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from uuid import uuid4

import httpx
import numpy as np

from benchmarks.markets import market
from tests.browser import sign_in
from tests.desk import Desk, ok
from tests.servers import TRIMTAB
from tests.stack import Stack

PORTFOLIOS, ASSETS, FIRST_ROWS = 20, 30, 1500
PRICES = market(ASSETS, FIRST_ROWS + 3000)
PRICES_EVERY, JOB_EVERY = 20, 10
PAGES = ["/", "/portfolios", "/portfolios/{portfolio}", "/proposals/{proposal}"]
READS = [
    "portfolios/{portfolio}",
    "portfolios/{portfolio}/tracking",
    "proposals/{proposal}",
    "proposals/{proposal}/risk",
    "proposals?state=pending",
    "audit?subject={proposal}",
    "trades?portfolio_id={portfolio}",
    "models",
    "jobs",
]


class Load:
    def __init__(self, stack: Stack) -> None:
        self.stack, self.over = stack, Event()
        self.answers: list[tuple[str, int | str, float]] = []
        desk = stack.desks[0]
        self.dataset = ok(desk.upload(PRICES.iloc[:FIRST_ROWS]))["id"]
        self.portfolios = [desk.open(dataset_id=self.dataset, cash=10**7) for _ in range(PORTFOLIOS)]
        for portfolio in self.portfolios[::2]:
            job = desk.wait(ok(desk.submit(portfolio, options={"updates": 10}, retrain=False)))
            ok(desk.judge(job["model_id"], override=True))
        self.latest = {each["id"]: ok(desk.propose(each)) for each in self.portfolios}
        self.cookies = sign_in(desk, "officer")[0].cookies

    def timed(self, kind: str, send, /, *arguments, **options) -> httpx.Response | None:
        """Gives the answer if it is a success."""
        started = time.perf_counter()
        try:
            response = send(*arguments, **options)
        except httpx.TransportError as error:
            self.answers.append((kind, type(error).__name__, time.perf_counter() - started))
            return None
        self.answers.append((kind, response.status_code, time.perf_counter() - started))
        return response if response.is_success else None

    def client(self, number: int) -> None:
        desk, rng = Desk(self.stack.urls[0], self.stack.users), random.Random(number)
        desk.nobody.cookies = self.cookies
        while not self.over.is_set():
            portfolio, luck = rng.choice(self.portfolios), rng.random()
            names = {"portfolio": portfolio["id"], "proposal": self.latest[portfolio["id"]]["id"]}
            if luck < 0.5:
                self.timed("read", desk.viewer.get, "/v1/" + rng.choice(READS).format(**names))
            elif luck < 0.6:
                self.timed("page", desk.nobody.get, rng.choice(PAGES).format(**names))
            else:
                self.advance(desk, portfolio, names["proposal"])

    def advance(self, desk: Desk, portfolio: dict, proposal_id: str) -> None:
        """Take the portfolio's rebalance one step on. Others may be doing so too, and then one of them gets a 409."""
        if not (found := self.timed("read", desk.viewer.get, f"/v1/proposals/{proposal_id}")):
            return
        if (proposal := found.json())["state"] == "pending":
            self.timed("approve", desk.decide, proposal, override=True)
        elif proposal["state"] == "approved":
            self.timed("orders", desk.orders, proposal)
            fills = [
                {key: order[key] for key in ("symbol", "side", "quantity", "price")} for order in proposal["orders"]
            ]
            self.timed("fills", desk.fill, proposal, fills[: len(fills) // 4], key=uuid4().hex, final=True)
        elif made := self.timed("propose", desk.propose, portfolio):
            self.latest[portfolio["id"]] = made.json()

    def feed(self) -> None:
        desk, row = self.stack.desks[0], FIRST_ROWS
        while not self.over.wait(PRICES_EVERY):
            row += 1
            self.timed("prices", desk.upload, PRICES.iloc[row - 2 : row], self.dataset)

    def research(self) -> None:
        while not self.over.wait(JOB_EVERY):
            self.timed("job", self.stack.desks[0].submit, self.portfolios[0], kind="backtest", agent="equal-weight")


def report(answers: list[tuple[str, int | str, float]], seconds: float, memory: list[float]) -> bool:
    statuses, times = Counter(status for _, status, _ in answers), defaultdict(list)
    for kind, _, took in answers:
        times[kind].append(took * 1000)
    print(f"{len(answers):,} requests in {seconds:.0f} s, {len(answers) / seconds:.0f} a second")
    print("Statuses:", ", ".join(f"{status} {count:,}" for status, count in statuses.most_common()))
    for kind, each in sorted(times.items()):
        middle, high, highest = np.percentile(each, [50, 99, 100])
        print(f"{kind:8} {len(each):7,}   median {middle:5.0f} ms   99% {high:5.0f} ms   longest {highest:5.0f} ms")
    print("The API's memory at the start and after each tenth, MB:", " ".join(f"{each:.0f}" for each in memory))
    return all(isinstance(status, int) and status < 500 for status in statuses)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make load", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=50)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="trimtab-load-"))
    print(f"The logs are in {folder}", file=sys.stderr)
    with (
        Stack(folder, replicas=1, workers=0) as stack,
        stack.worker("worker", [TRIMTAB, "worker", "--queue", "gpu", "--queue", "cpu"]),
        ThreadPoolExecutor(options.clients + 2) as pool,
    ):
        load, api = Load(stack), stack.apis[0].process
        memory, began = [api.memory_info().rss / 1e6], time.monotonic()
        working = [pool.submit(load.feed), pool.submit(load.research)]
        working += [pool.submit(load.client, number) for number in range(options.clients)]
        try:
            for _ in range(10):
                time.sleep(options.seconds / 10)
                memory.append(api.memory_info().rss / 1e6)
        finally:
            load.over.set()
        for each in working:
            each.result()
        if not report(load.answers, time.monotonic() - began, memory):
            sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
