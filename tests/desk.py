"""A team that works through the REST API."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import uuid4

import httpx

from tests.markets import random_walks
from tests.servers import wait_for

PAPER = {"max_price_age_days": None}
ROLES = {
    "manager": ["manager"],
    "officer": ["risk_officer"],
    "second": ["risk_officer"],
    "both": ["manager", "risk_officer"],
    "viewer": ["viewer"],
    "admin": ["admin"],
}


def ok(response):
    assert response.is_success, response.text
    return response.json()


def refusal(response, status):
    """The cause, once the answer is shown to be problem details with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


class Desk:
    def __init__(self, url, users):
        self.url, self.users = url, users
        self.nobody = self.client(None)
        for name, user in users.items():
            setattr(self, name, self.client(user["token"]))

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Plain HTTP on loopback: loading certificates for each client would only cost time.
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=False)

    def get(self, path, **params):
        return ok(self.manager.get(f"/v1/{path}", params=params))

    def upload(self, prices, dataset=None, **form):
        files = {"files": ("prices.csv", prices if isinstance(prices, str | bytes) else prices.to_csv())}
        if dataset:
            return self.manager.post(f"/v1/datasets/{dataset}/prices", data=form, files=files)
        return self.manager.post("/v1/datasets", data={"name": "Prices"} | form, files=files)

    def post(self, path, by=None, **fields):
        return (by or self.manager).post(f"/v1/{path}", json={"reason": "Test."} | fields)

    def send(self, path, text, by=None, **form):
        return (by or self.manager).post(f"/v1/{path}", data=form, files={"files": ("broker.csv", text)})

    def book(self, portfolio):
        """Cash and positions, as numbers."""
        found = self.get(f"portfolios/{portfolio['id']}")
        return Decimal(found["cash"]), {symbol: Decimal(held) for symbol, held in found["positions"].items()}

    def open(self, prices=None, **fields):
        dataset = fields.get("dataset_id") or ok(self.upload(random_walks() if prices is None else prices))["id"]
        request = {"name": "Balanced", "dataset_id": dataset, "cash": 100_000, "mandate": PAPER} | fields
        return ok(self.manager.post("/v1/portfolios", json=request))

    def submit(self, portfolio, by=None, **fields):
        request = {"kind": "train", "portfolio_id": portfolio["id"]} | fields
        return (by or self.manager).post("/v1/jobs", json=request)

    def wait(self, job, *states):
        states = states or ("succeeded", "failed", "cancelled")
        return wait_for(lambda: (seen := self.get(f"jobs/{job['id']}"))["state"] in states and seen, f"job {states}")

    def judge(self, model_id, action="approve", by=None, **fields):
        return (by or self.officer).post(f"/v1/models/{model_id}/{action}", json={"reason": "Read it."} | fields)

    def propose(self, portfolio, by=None, key=None):
        headers = {"Idempotency-Key": key or uuid4().hex}
        return (by or self.manager).post(f"/v1/portfolios/{portfolio['id']}/proposals", json={}, headers=headers)

    def decide(self, proposal, action="approve", by=None, **fields):
        request = {"reason": "Within limits."} | ({"digest": proposal["digest"]} if action == "approve" else {})
        return (by or self.officer).post(f"/v1/proposals/{proposal['id']}/{action}", json=request | fields)

    def approved(self, portfolio):
        return ok(self.decide(ok(self.propose(portfolio))))

    def orders(self, proposal):
        return self.manager.get(f"/v1/proposals/{proposal['id']}/orders.csv")

    def fill(self, proposal, fills=None, key=None, **fields):
        whole = [
            {name: order[name] for name in ("symbol", "side", "quantity", "price", "fee")}
            for order in proposal["orders"]
        ]
        request = {"fills": whole if fills is None else fills} | fields
        headers = {"Idempotency-Key": key} if key else {}
        return self.manager.post(f"/v1/proposals/{proposal['id']}/fills", json=request, headers=headers)

    def state(self, proposal):
        return self.get(f"proposals/{proposal['id']}")["state"]

    def events(self, subject):
        return self.get("audit", subject=subject["id"])["items"]

    def actions(self, subject):
        return [event["action"] for event in self.events(subject)]
