"""Managers and officers who work at once, retry as a careful program would, and remember all that they are told."""

import random
import time
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from threading import Event
from typing import Any

import httpx

from tests.desk import PAPER
from tests.markets import random_walks

CASH, TWO_OFFICERS_ABOVE, FIRST_ROWS = 1_000_000, 2_000, 230
TRAINING = {"kind": "train", "options": {"updates": 25}, "retrain": False}
BACKTEST = {"kind": "backtest", "agent": "equal-weight"}
ENDED = ("succeeded", "failed", "cancelled")


@dataclass
class Call:
    """One request, however often it was sent."""

    user: str
    what: str
    subject: str | None
    body: dict | None
    statuses: list[int | None] = field(default_factory=list)
    """Of each try. None where no answer came."""
    answer: Any = None

    @property
    def acknowledged(self):
        return self.statuses[-1] in (200, 201, 202)

    @property
    def in_doubt(self):
        """A try may have taken effect, and nobody was told."""
        return not self.acknowledged and bool({None, 503} & set(self.statuses))


class Team:
    def __init__(self, stack, seed):
        self.stack, self.seed, self.calls, self.serials = stack, seed, [], count(1)
        self.going_home, self.given_up = Event(), Event()
        self.prices = random_walks(FIRST_ROWS + 5000, assets=6, seed=seed)

    def open_portfolios(self):
        """Four on prices that keep coming, and a quiet one with a serving model, for trying things out on."""
        desk, prices = self.stack.desks[0], self.prices.iloc[:FIRST_ROWS]
        self.quiet = desk.open(random_walks(FIRST_ROWS), cash=CASH)["id"]
        first = desk.open(prices, cash=CASH, mandate=PAPER | {"two_officers_above": TWO_OFFICERS_ABOVE})
        self.dataset = first["dataset_id"]
        self.portfolios = [first["id"], *(desk.open(dataset_id=self.dataset, cash=CASH)["id"] for _ in range(3))]
        job = self.finish(self.submit(self.quiet, TRAINING).answer)
        assert self.decide("officer", "models", {"id": job["model_id"]}, "approve", override=True).acknowledged

    def call(self, user, what, path, body=None, subject=None, replica=None, **more):
        """With `replica` it is sent once, there. Else it goes to each in turn, under one key, until one answers."""
        serial, deadline = next(self.serials), time.monotonic() + 300
        call, posts = Call(user, what, subject, body), body is not None or bool(more)
        request = {"json": body, "headers": {"Idempotency-Key": str(serial)}, **more}
        while True:
            turn = serial + len(call.statuses)
            client = getattr(self.stack.desks[turn % len(self.stack.desks) if replica is None else replica], user)
            # Impatience makes a retry race with the try that it repeats.
            patience = 60 if replica is not None else 2 + len(call.statuses)
            try:
                response = client.request("POST" if posts else "GET", f"/v1/{path}", timeout=patience, **request)
                call.statuses.append(response.status_code)
                call.answer = response.json() if "json" in response.headers["content-type"] else response.text
            except httpx.TransportError:
                call.statuses.append(None)
            if replica is not None or call.statuses[-1] not in (None, 503):
                self.calls.append(call)
                return call
            assert time.monotonic() < deadline, f"nothing answers {path}"
            assert not self.given_up.wait(0.25)

    def get(self, path):
        call = self.call("viewer", "read", path)
        assert call.acknowledged, call
        return call.answer

    def propose(self, user, portfolio, **how):
        return self.call(user, "propose", f"portfolios/{portfolio}/proposals", {}, portfolio, **how)

    def decide(self, user, kind, thing, action, replica=None, **fields):
        """Its reason is like no other, so that its log entry can be found."""
        body = {"reason": f"Decision {next(self.serials)}."} | fields
        return self.call(user, f"{action} {kind}", f"{kind}/{thing['id']}/{action}", body, thing["id"], replica)

    def submit(self, portfolio, request, **how):
        return self.call("manager", "submit", "jobs", {"portfolio_id": portfolio} | request, portfolio, **how)

    def finish(self, job):
        deadline = time.monotonic() + 300
        while (job := self.get(f"jobs/{job['id']}"))["state"] not in ENDED:
            assert time.monotonic() < deadline, f"job {job['id']} is still {job['state']}"
            assert not self.given_up.wait(0.3)
        return job

    def cancel_cards(self, *_):
        """Each model starts one, which would take a worker for a long time."""
        for job in self.get("jobs?limit=20")["items"]:
            if job["kind"] == "card" and job["state"] not in ENDED:
                self.call("manager", "cancel jobs", f"jobs/{job['id']}/cancel", {}, job["id"])

    def people(self):
        """Each is a function that works until it is time to go home."""
        rows = iter(range(FIRST_ROWS, len(self.prices)))
        roles = [
            *((self._manage, user, 0.5) for user in ("manager", "manager", "both")),
            *((self._judge, user, 0.5) for user in ("officer", "second", "both")),
            (self._train, "manager", 8),
            (self.cancel_cards, "manager", 1.5),
            (self._halt, "second", 15),
            (lambda *_: self._feed(next(rows)), "manager", 8),
        ]

        def work(number, step, user, pause):
            rng = random.Random(f"{self.seed} {number}")
            while not self.going_home.wait(rng.uniform(0, pause)):
                step(user, rng)

        return [lambda number=number, role=role: work(number, *role) for number, role in enumerate(roles)]

    def _latest(self, portfolio):
        found = self.get(f"proposals?portfolio_id={portfolio}&limit=1")["items"]
        return found[0] if found else {"state": None}

    def _manage(self, user, rng):
        proposal = self._latest(portfolio := rng.choice(self.portfolios))
        state, stubborn = proposal["state"], rng.random() < 0.15
        if state == "approved" or (state and stubborn):
            self.call(user, "release", f"proposals/{proposal['id']}/orders.csv", subject=proposal["id"])
            self._fill(user, rng, self.get(f"proposals/{proposal['id']}"))
        if state not in ("pending", "approved") or stubborn:
            self.propose(user, portfolio)

    def _fill(self, user, rng, proposal):
        """Half of an order or so, which leaves something to trade next time. Its fee is like no other fill's."""
        if orders := [order for order in proposal["orders"] if Decimal(proposal["unfilled"][order["symbol"]])]:
            order, serial = rng.choice(orders), next(self.serials)
            fill = {name: order[name] for name in ("symbol", "side", "price")} | {
                "quantity": max(1, int(Decimal(proposal["unfilled"][order["symbol"]]) * Decimal(rng.random()))),
                "fee": str(Decimal(serial) / 10**6),
                "execution_id": rng.choice([None, f"execution {serial}"]),
            }
            report = {"fills": [fill], "final": rng.random() < 0.5}
            self.call(user, "fill", f"proposals/{proposal['id']}/fills", report, proposal["id"])

    def _judge(self, user, rng):
        proposal, luck = self._latest(rng.choice(self.portfolios)), rng.random()
        if proposal["state"] == "approved" and luck < 0.15:
            self.decide(user, "proposals", proposal, "cancel", broker_confirmed=True)
        elif proposal["state"] == "pending" and luck < 0.1:
            self.decide(user, "proposals", proposal, "reject")
        elif proposal["state"] == "pending" and luck < 0.2:
            weights = {"A": rng.randint(5, 12) / 100}
            self.decide(user, "proposals", proposal, "amend", digest=proposal["digest"], weights=weights)
        elif proposal["state"] == "pending" or (proposal["state"] and luck > 0.9):
            self.decide(user, "proposals", proposal, "approve", digest=proposal["digest"], override=True)

    def _train(self, _, rng):
        job = self.submit(rng.choice(self.portfolios), TRAINING | {"seed": rng.randrange(100)}).answer
        if rng.random() < 0.15:
            time.sleep(rng.uniform(0, 4))
            self.call("manager", "cancel jobs", f"jobs/{job['id']}/cancel", {}, job["id"])
        if model := self.finish(job)["model_id"]:
            self.decide("officer", "models", {"id": model}, rng.choice(["approve"] * 4 + ["reject"]))

    def _halt(self, user, rng):
        body = {"portfolio_id": rng.choice(self.portfolios), "reason": f"Decision {next(self.serials)}."}
        self.call(user, "halt", "halts", body, body["portfolio_id"])
        time.sleep(1)
        for halt in self.get("halts?in_force=true")["items"]:
            self.decide(user, "halts", halt, "resume")

    def _feed(self, row):
        files = {"files": ("prices.csv", self.prices.iloc[row - 1 : row + 1].to_csv())}
        assert self.call("manager", "append", f"datasets/{self.dataset}/prices", files=files).acknowledged
