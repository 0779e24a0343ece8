"""Hypothesis walks the life cycles of proposals and models over REST, beside a plain account of the rules."""

import csv
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run

from tests.desk import PAPER, ok
from tests.markets import random_walks
from trimtab import clock
from trimtab.audit.reading import verify
from trimtab.proposals.tables import MOVES as PROPOSAL_MOVES
from trimtab.registry.tables import MOVES as MODEL_MOVES
from trimtab_workers.runner import run_job

CASH, FIRST_ROWS = 100_000, 30
PRICES = random_walks(FIRST_ROWS + 100, assets=3)
OFFICERS = {"officer", "second", "both"}
managers = st.sampled_from(["manager", "both"])
anyone = st.sampled_from(["officer", "second", "both"] * 3 + ["manager", "admin"])
mostly = st.sampled_from([True] * 5 + [False])
back = st.sampled_from([1] * 8 + [2, 3])
"""Which proposal to act on, counting from the latest."""
judgements = st.tuples(st.sampled_from(["approve", "reject", "retire", "rollback"]), anyone, st.sampled_from([1, 2]))


@dataclass
class Proposal:
    shown: dict
    involved: set
    unfilled: dict
    officers: int
    state: str = "pending"
    endorsed_by: set = field(default_factory=set)
    released: bool = False
    expired: bool = False
    overtaken: bool = False
    """Late fills of another have changed the books under it."""


@dataclass
class Model:
    id: str
    requester: str
    state: str = "pending"


def in_state(*states):
    return precondition(lambda self: any(each.state in states for each in self.proposals[-2:]))


class Portfolio(RuleBasedStateMachine):
    def __init__(self, desk, work, set_time, seen):
        super().__init__()
        self.desk, self.work, self.set_time, self.seen = desk, work, set_time, seen
        self.proposals, self.models, self.halt_id, self.rows = [], [], None, FIRST_ROWS
        self.cash, self.positions = Decimal(CASH), Counter()

    @initialize(
        two_officers_above=st.sampled_from([None, 5_000]),
        requester=managers,
        then=st.lists(judgements, max_size=2),
        start=st.sampled_from(["approved", "amended and approved", "pending"]),
    )
    def open(self, two_officers_above, requester, then, start):
        self.limit, mandate = two_officers_above, PAPER | {"two_officers_above": two_officers_above}
        self.portfolio = self.desk.open(PRICES.iloc[:FIRST_ROWS], cash=CASH, mandate=mandate)
        self.train(requester, then)
        self.propose(requester)
        if start != "pending":
            self.go_on("manager", sorted(OFFICERS), amended="amended" in start, downloaded=False)

    def answered(self, response, *, forbidden=False, conflict=False):
        """Whether it succeeded, once its status is shown to be one that the rules allow."""
        refusals = [403] * bool(forbidden) + [409] * bool(conflict)
        assert response.status_code in (refusals or [200, 201]), response.text
        return not refusals

    def move(self, thing, to):
        self.seen[type(thing).__name__, thing.state, to] += 1
        thing.state = to

    def lapse(self):
        if self.proposals and self.proposals[-1].state == "pending":
            self.move(self.proposals[-1], "lapsed")

    def add(self, shown, involved):
        self.lapse()
        unfilled = {order["symbol"]: Decimal(order["quantity"]) for order in shown["orders"]}
        size = sum(unfilled[order["symbol"]] * Decimal(order["price"]) for order in shown["orders"])
        self.proposals.append(Proposal(shown, involved, unfilled, 2 if self.limit and size > self.limit else 1))

    def pick(self, back):
        return self.proposals[-min(back, len(self.proposals))]

    def decide(self, proposal, action, user, **fields):
        return self.desk.decide(proposal.shown, action, getattr(self.desk, user), **fields)

    @rule(user=managers)
    def propose(self, user):
        response = self.desk.propose(self.portfolio, getattr(self.desk, user))
        if self.answered(response, conflict=self.halt_id or any(each.state == "approved" for each in self.proposals)):
            serving = next((model.id for model in self.models if model.state == "serving"), None)
            expected = (serving, None if serving else "no_approved_model")
            assert (response.json()["model_id"], response.json()["fallback_cause"]) == expected
            self.add(response.json(), {user})

    @rule(tries=st.lists(st.tuples(anyone, mostly), min_size=1, max_size=3), back=back)
    def approve(self, tries, back):
        proposal = self.pick(back)
        for user, has_seen_it in tries:
            digest = proposal.shown["digest"] if has_seen_it else "0" * 64
            response = self.decide(proposal, "approve", user, digest=digest, override=True)
            forbidden = user not in OFFICERS - proposal.involved - proposal.endorsed_by
            if self.answered(response, forbidden=forbidden, conflict=proposal.state != "pending" or not has_seen_it):
                proposal.endorsed_by.add(user)
                if len(proposal.endorsed_by) == proposal.officers:
                    self.seen["officers", proposal.officers] += 1
                    self.seen["amendment approved"] += bool(proposal.shown["amends"])
                    self.move(proposal, "approved")
                    if not proposal.unfilled:
                        self.move(proposal, "filled")

    @rule(user=managers, officers=st.permutations(sorted(OFFICERS)), amended=st.booleans(), downloaded=st.booleans())
    def go_on(self, user, officers, amended, downloaded):
        """Approve the next proposal, or fill this one. Single steps seldom get as far as orders."""
        if self.proposals[-1].state == "approved":
            self.fill(whole=amended, final=downloaded, twice=False, back=1)
            return
        if self.halt_id:
            self.resume("officer")
        self.propose(user)
        if amended:
            self.amend(officers[0], 0.1, 1)
        self.approve([(officer, True) for officer in officers], 1)
        if downloaded:
            self.download(1)

    @in_state("pending")
    @rule(user=anyone, weight=st.sampled_from([0.05, 0.15]), back=back)
    def amend(self, user, weight, back):
        proposal = self.pick(back)
        response = self.decide(proposal, "amend", user, digest=proposal.shown["digest"], weights={"A": weight})
        if self.answered(response, forbidden=user not in OFFICERS, conflict=proposal.state != "pending"):
            self.add(response.json(), proposal.involved | {user})

    @rule(user=anyone, back=back)
    def reject(self, user, back):
        response = self.decide(proposal := self.pick(back), "reject", user)
        if self.answered(response, forbidden=user not in OFFICERS, conflict=proposal.state != "pending"):
            self.move(proposal, "rejected")

    @rule(user=anyone, confirmed=st.booleans(), back=back)
    def cancel(self, user, confirmed, back):
        response = self.decide(proposal := self.pick(back), "cancel", user, broker_confirmed=confirmed)
        conflict = proposal.state != "approved" or (proposal.released and not confirmed)
        if self.answered(response, forbidden=user not in OFFICERS, conflict=conflict):
            self.move(proposal, "cancelled")

    @invariant()
    def release(self):
        """After every step, orders that must not leave are asked for."""
        if not self.may_leave(proposal := self.proposals[-1]):
            self.seen["held back"] += proposal.state == "approved"
            self.answered(self.desk.orders(proposal.shown), conflict=True)

    def may_leave(self, proposal):
        return proposal.state == "approved" and not (proposal.expired or proposal.overtaken or self.halt_id)

    @in_state("approved")
    @rule(back=back)
    def download(self, back):
        response = self.desk.orders((proposal := self.pick(back)).shown)
        if self.answered(response, conflict=not self.may_leave(proposal)):
            rows = {row["symbol"]: Decimal(row["quantity"]) for row in csv.DictReader(response.text.splitlines())}
            assert rows == {symbol: rest for symbol, rest in proposal.unfilled.items() if rest}
            proposal.released = True
            self.seen["released"] += 1

    @rule(whole=st.booleans(), final=st.booleans(), twice=st.booleans(), back=back)
    def fill(self, whole, final, twice, back):
        proposal = self.pick(back)
        orders = [order for order in proposal.shown["orders"] if proposal.unfilled[order["symbol"]]]
        sizes = {order["symbol"]: proposal.unfilled[order["symbol"]] if whole else 1 for order in orders}
        fills = [
            {name: order[name] for name in ("symbol", "side", "price")}
            | {"quantity": str(sizes[order["symbol"]]), "fee": "0.5", "execution_id": uuid4().hex}
            for order in orders
            if order["side"] == "buy" or self.positions[order["symbol"]] >= sizes[order["symbol"]]
        ]
        response = self.desk.fill(proposal.shown, fills * (1 + twice), final=(final := final or not fills))
        if not self.answered(response, conflict=proposal.state not in ("approved", "cancelled")):
            return
        for fill in fills:
            bought = sizes[fill["symbol"]] * (1 if fill["side"] == "buy" else -1)
            self.cash -= bought * Decimal(fill["price"]) + Decimal("0.5")
            self.positions[fill["symbol"]] += bought
            proposal.unfilled[fill["symbol"]] -= abs(bought)
            proposal.released = True
        if proposal.state == "approved" and (final or not any(proposal.unfilled.values())):
            self.move(proposal, "filled")
        elif proposal.state == "cancelled" and fills:
            self.lapse()
            self.proposals[-1].overtaken = True

    @precondition(lambda self: not self.halt_id)
    @rule(user=anyone, everything=st.booleans())
    def halt(self, user, everything):
        scope = None if everything else self.portfolio["id"]
        response = self.desk.post("halts", getattr(self.desk, user), portfolio_id=scope)
        if self.answered(response, forbidden=user == "admin"):
            self.halt_id = response.json()["id"]
            self.lapse()

    @precondition(lambda self: self.halt_id)
    @rule(user=anyone)
    def resume(self, user):
        response = self.desk.post(f"halts/{self.halt_id}/resume", getattr(self.desk, user))
        if self.answered(response, forbidden=user not in OFFICERS):
            self.halt_id = None

    @in_state("pending", "approved")
    @rule()
    def let_a_day_pass(self):
        self.set_time(timedelta(hours=24))
        self.lapse()
        self.proposals[-1].expired = True

    @in_state("pending", "approved")
    @rule()
    def bring_prices(self):
        self.rows += 1
        ok(self.desk.upload(PRICES.iloc[self.rows - 2 : self.rows], self.portfolio["dataset_id"]))
        self.lapse()

    @precondition(lambda self: len(self.models) < 4)
    @rule(user=managers, then=st.lists(judgements, max_size=2))
    def train(self, user, then=()):
        self.models.append(Model(self.work(self.portfolio, getattr(self.desk, user)), user))
        self.judge(then)

    @rule(tries=st.lists(judgements, min_size=2, max_size=4))
    def judge(self, tries):
        for action, user, back in tries:
            self.judge_one(self.models[-min(back, len(self.models))], action, user)

    @precondition(lambda self: len(self.models) < 4)
    @rule(action=st.sampled_from(["rollback", "retire"]), user=anyone, back=st.sampled_from([2, 2, 1]))
    def replace_the_model(self, action, user, back):
        self.train("manager")
        self.judge([("approve", "officer", 2), ("approve", "officer", 1), (action, user, back)])

    def judge_one(self, model, action, user):
        to, comes_from = {
            "approve": ("serving", ["pending"]),
            "rollback": ("serving", ["superseded"]),
            "reject": ("rejected", ["pending"]),
            "retire": ("retired", ["pending", "serving", "superseded"]),
        }[action]
        response = self.desk.judge(model.id, action, getattr(self.desk, user))
        forbidden = user not in OFFICERS or (to == "serving" and user == model.requester)
        if self.answered(response, forbidden=forbidden, conflict=model.state not in comes_from):
            if "serving" in (to, model.state):
                self.lapse()
            for other in self.models:
                if to == other.state == "serving":
                    self.move(other, "superseded")
            self.move(model, to)

    @invariant()
    def the_service_agrees(self):
        for kind, expected in (("proposals", self.proposals), ("models", self.models)):
            shown = self.desk.get(kind, portfolio_id=self.portfolio["id"])["items"][::-1]
            assert [each["state"] for each in shown] == [each.state for each in expected]
        assert sum(each.state in ("pending", "approved") for each in self.proposals) <= 1
        held = {symbol: quantity for symbol, quantity in self.positions.items() if quantity}
        assert self.desk.book(self.portfolio) == (self.cash, held)

    def teardown(self):
        if self.halt_id:
            self.resume("officer")


@pytest.fixture
def seen():
    return Counter()


@pytest.fixture
def machine(desk, database, config, set_time, seen):
    began = clock.now()

    def work(portfolio, requester):
        job = ok(desk.submit(portfolio, requester, agent="equal-weight"))
        run_job(database, config, job["id"])
        return desk.wait(job)["model_id"]

    def new():
        set_time(began)
        return Portfolio(desk, work, set_time, seen)

    return new


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_random_walks_through_the_life_cycles_keep_to_the_rules(machine, database, seen):
    options = settings(max_examples=20, stateful_step_count=20, suppress_health_check=list(HealthCheck))
    run(seed(0)(machine), settings=options)
    assert {("officers", 1), ("officers", 2), "amendment approved", "released", "held back"} <= set(+seen)
    assert verify(database).fault is None


def test_the_machine_knows_every_move_that_the_service_does(machine, seen):
    walk = machine()
    walk.open(None, "manager", [("reject", "officer", 1)], "approved")
    for step, *arguments in [
        (walk.cancel, "officer", True, 1),
        (walk.propose, "manager"),
        (walk.reject, "officer", 1),
        (walk.propose, "manager"),
        (walk.train, "both", [("retire", "officer", 1)]),
        (walk.train, "both", [("approve", "officer", 1)]),
        (walk.replace_the_model, "rollback", "second", 2),
        (walk.judge, [("retire", "officer", 1), ("retire", "officer", 2)]),
        (walk.go_on, "both", sorted(OFFICERS), False, True),
        (walk.fill, True, False, True, 1),
    ]:
        step(*arguments)
        walk.the_service_agrees()
    tables = {"Proposal": PROPOSAL_MOVES, "Model": MODEL_MOVES}
    moves = {(kind, state, to) for kind, table in tables.items() for state in table for to in table[state]}
    assert {each for each in seen if each[0] in tables} == moves
