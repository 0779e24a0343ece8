"""A sound request for every call in the OpenAPI document, made on things that exist and are in the right state."""

import json
import re
import socket
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple
from uuid import uuid4

import pandas as pd
import pytest

from tests.desk import ok
from tests.markets import table
from tests.receivers import receiving
from tests.servers import wait_for
from trimtab import clock
from trimtab.auth.roles import Role
from trimtab.auth.service import add_user
from trimtab.settings import Settings

DAYS = list(pd.bdate_range(end=clock.now().date(), periods=22).strftime("%Y-%m-%d"))
PRICES = table(start=DAYS[0], A=[100 + day % 3 for day in range(20)], B=[50 - day % 2 for day in range(20)])
LAST_DAY, NEXT_DAY = DAYS[19:21]


class Call(NamedTuple):
    method: str
    path: str
    """Its template."""
    spec: dict

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def media_type(self):
        return next(iter(self.spec.get("requestBody", {}).get("content", {})), None)


def calls(desk):
    paths = ok(desk.nobody.get("/openapi.json"))["paths"]
    return [Call(method.upper(), path, spec) for path, methods in paths.items() for method, spec in methods.items()]


@contextmanager
def notifying(store):
    """Settings under which webhooks and e-mail can be asked for. Both go to this machine, and fail."""
    with receiving() as receiver, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        receiver.status = 500
        mail = {"smtp_host": "127.0.0.1", "smtp_port": closed.getsockname()[1], "smtp_from": "trimtab@desk.test"}
        yield Settings(database_url=store[0], webhook_targets=receiver.url, **mail)


@pytest.fixture
def scene(desk, work, config, database):
    """Takes a call and the name of one of the desk's clients."""
    return partial(Scene, desk, work, config, database)


class Scene:
    """What one call acts on. Each thing is made when it is first named, and never by `officer`."""

    def __init__(self, desk, work, config, database, call, caller):
        self.desk, self.work, self.database, self.call, self.caller = desk, work, database, call, caller
        self.hook_url = "".join([*map(str, config.webhook_targets), uuid4().hex])
        self.last_word = call.path.rsplit("/", 1)[1]

    @property
    def password(self):
        return self.desk.users.get(self.caller, {}).get("password") or "There is none."

    def url(self):
        return re.sub(r"{(\w+)}", lambda name: getattr(self, name[1]), self.call.path)

    def query(self):
        return {"model_id": [self.model_id, self.new_model()]} if self.last_word == "comparison" else {}

    def send(self, body=None, query=None):
        """With the sound query and body, unless others are given."""
        url, body = self.url(), self.body() if body is None else body
        options = {"params": self.query() | (query or {})}
        if self.call.media_type == "multipart/form-data":
            options |= {"data": body, "files": {"files": ("file.csv", self.file())}}
        elif self.call.media_type:
            # httpx's own encoder refuses a lone surrogate.
            options |= {"content": json.dumps(body), "headers": {"Content-Type": self.call.media_type}}
        answer = getattr(self.desk, self.caller).request(self.call.method, url, **options)
        if self.last_word == "password" and answer.is_success:
            self.desk.users = self.desk.users | {self.caller: {"password": body["new"]}}
        return answer

    def body(self):
        reason, fresh = {"reason": "Test."}, f"n{uuid4().hex}"
        match self.call.path.split("/")[2:]:
            case _ if not self.call.media_type:
                return {}
            case ["datasets"]:
                return {"name": "Prices"}
            case [_, _, "prices" | "statements" | "reconciliations" | "proposals"] | [*_, "file"]:
                return {}
            case [*_, "signals"]:
                return {"lag_days": "1"}
            case ["portfolios"]:
                return {"name": "P", "dataset_id": self.dataset_id, "cash": 1000, "positions": {"A": 5}, "mandate": {}}
            case [*_, "mandate"]:
                return reason | {"mandate": {"max_weight": 0.9}}
            case [*_, "cash"]:
                return reason | {"kind": "deposit", "amount": 10}
            case [*_, "reserves"]:
                return reason | {"amount": 10, "due": "2099-01-01"}
            case [*_, "outside"]:
                return reason | {"positions": {"X": {"quantity": 1, "price": 1, "date": LAST_DAY}}}
            case [*_, "splits"]:
                return reason | {"symbol": "A", "day": self.split_day, "new": 2, "quantities": {self.portfolio_id: 20}}
            case [*_, "dismiss"]:
                return reason | {"symbol": "A", "day": self.split_day}
            case [*_, "renames"]:
                return reason | {"symbol": "A", "to": "C"}
            case [*_, "delistings"]:
                return reason | {"symbol": "A", "price": 100}
            case ["jobs"]:
                return {"kind": "train", "portfolio_id": self.portfolio_id, "agent": "equal-weight"}
            case ["models", _, "approve"]:
                return reason | {"override": True}
            case ["proposals", _, "approve"]:
                return reason | {"digest": self.proposal["digest"]}
            case [*_, "amend"]:
                return reason | {"digest": self.proposal["digest"], "weights": {"A": 0.3}}
            case [*_, "comments"]:
                return {"text": "Why?"}
            case [*_, "fills"]:
                return {"fills": [{"symbol": "B", "side": "buy", "quantity": 1, "price": 49}]}
            case [*_, "schedule"]:
                return reason | {"rebalance": "weekly"}
            case [*_, "breakers"]:
                return reason | {"max_drawdown": 0.3}
            case ["halts"]:
                return reason | {"portfolio_id": self.portfolio_id}
            case ["webhooks"]:
                return {"url": self.hook_url}
            case ["me", "email"]:
                return {"address": "someone@desk.test"}
            case ["me", "password"]:
                return {"old": self.password, "new": fresh}
            case ["tokens"]:
                return {"name": fresh, "password": self.password}
            case ["users"]:
                return {"name": fresh, "roles": ["viewer"], "service": True}
            case [*_, "roles"]:
                return {"roles": ["manager"]}
            case ["deputies"]:
                return reason | {"deputy": self.person("viewer").name, "days": 1}
        return reason

    def file(self):
        return {
            "datasets": PRICES.to_csv(),
            "prices": f"date,A,B\n{NEXT_DAY},101,50\n",
            "signals": f"date,rate\n{DAYS[0]},1\n{DAYS[5]},2\n",
            "groups": "symbol,sector,max\nA,Tech,0.9\n",
            "file": "symbol,side,quantity,price\nB,buy,1,49\n",
        }.get(self.last_word, "symbol,quantity\nA,10\nCash,10000\n")

    @cached_property
    def portfolio(self):
        portfolio = self.desk.open(PRICES, cash=10_000, positions={"A": 10}, mandate={"max_price_age_days": 10})
        if (self.call.method, self.last_word) == ("GET", "schedule"):
            ok(self.desk.post(f"portfolios/{portfolio['id']}/schedule"))
        if self.last_word == "model":
            ok(self.desk.judge(self.new_model(portfolio), override=True))
        return portfolio

    @property
    def portfolio_id(self):
        return self.portfolio["id"]

    @property
    def dataset_id(self):
        return self.portfolio["dataset_id"]

    @cached_property
    def split_day(self):
        return ok(self.desk.upload(f"date,A,B\n{NEXT_DAY},50.5,49\n", self.dataset_id))["last"]

    @cached_property
    def proposal(self):
        if re.search(r"fills|cancel|orders|receipts", self.call.path):
            return self.desk.approved(self.portfolio)
        return ok(self.desk.propose(self.portfolio))

    @property
    def proposal_id(self):
        return self.proposal["id"]

    subject_id = proposal_id

    def new_model(self, portfolio=None):
        return self.work(portfolio or self.portfolio, agent="equal-weight")["model_id"]

    @cached_property
    def model_id(self):
        models = [self.new_model() for _ in range(2 if self.last_word == "rollback" else 1)]
        for model in models if self.last_word in ("rollback", "retire") else ():
            ok(self.desk.judge(model, override=True))
        return models[0]

    @cached_property
    def job_id(self):
        return ok(self.desk.submit(self.portfolio, agent="equal-weight"))["id"]

    @cached_property
    def reserve_id(self):
        reserved = self.desk.post(f"portfolios/{self.portfolio_id}/reserves", amount=1, due="2099-01-01")
        return ok(reserved)["reserves"][0]["id"]

    @cached_property
    def reconciliation_id(self):
        return ok(self.desk.send(f"portfolios/{self.portfolio_id}/reconciliations", self.file()))["id"]

    @cached_property
    def halt_id(self):
        return ok(self.desk.post("halts", portfolio_id=self.portfolio_id))["id"]

    @cached_property
    def trip_id(self):
        ok(self.desk.judge(self.model_id, override=True))
        ok(self.desk.upload(f"date,A,B\n{NEXT_DAY},80,49\n", self.dataset_id))
        ok(self.desk.post(f"portfolios/{self.portfolio_id}/breakers", by=self.desk.second, max_drawdown=0.01))
        return wait_for(lambda: self.desk.get("trips", portfolio_id=self.portfolio_id)["items"], "trip", 20)[0]["id"]

    @cached_property
    def webhook_id(self):
        return ok(self.desk.admin.post("/v1/webhooks", json={"url": self.hook_url, "events": ["overdue"]}))["id"]

    @cached_property
    def delivery_id(self):
        return ok(self.desk.admin.post(f"/v1/webhooks/{self.webhook_id}/test"))["id"]

    @cached_property
    def name(self):
        service = {"name": f"n{uuid4().hex}", "roles": ["viewer"], "service": True}
        return ok(self.desk.admin.post("/v1/users", json=service))["name"]

    @cached_property
    def token_id(self):
        return ok(self.desk.admin.get("/v1/tokens", params={"user_name": self.name}))["items"][0]["id"]

    def person(self, role):
        with self.database.write() as session:
            return add_user(session, actor="system:test", name=f"n{uuid4().hex}", roles=[Role(role)])

    @cached_property
    def deputy_id(self):
        officer = self.desk.client(self.person("risk_officer").token)
        return ok(self.desk.post("deputies", by=officer, deputy=self.person("viewer").name, days=1))["id"]
