"""Nobody approves their own request: each way to appear as two people, against each way to ask for something."""

import pytest

from tests.desk import PAPER, ok, refusal
from tests.markets import table
from trimtab.auth.roles import Role
from trimtab.auth.service import add_user, set_roles
from trimtab.errors import ConflictError
from trimtab.schedules.running import propose_due
from trimtab_workers.runner import run_job

PRICES = table(A=[100, 101, 102, 101], B=[50, 49, 50, 51])


class Eve:
    """The operator has made her a manager, a risk officer and an admin."""

    def __init__(self, desk, database, config):
        self.desk, self.database, self.config = desk, database, config
        with database.write() as session:
            self.credentials = add_user(session, actor="system:test", name="eve", roles=Role)
        self.herself = desk.client(self.credentials.token)

    def call(self, path, by=None, **fields):
        return ok((by or self.herself).post(f"/v1/{path}", json=fields or None))

    def holding(self, issued):
        return self.desk.client(issued["token"])

    # Each of these gives the client that asks, and the client that then tries to approve.

    def one_token(self):
        return self.herself, self.herself

    def a_second_token(self):
        return self.herself, self.holding(self.call("tokens", name="other", password=self.credentials.password))

    def a_service_of_hers(self):
        return self.holding(self.call("users", name="bot", roles=["manager"], service=True)), self.herself

    def a_token_for_anothers_service(self):
        self.call("users", self.desk.admin, name="bot", roles=["manager"], service=True)
        return self.holding(self.call("tokens", name="mine", service="bot")), self.herself

    def a_service_token_that_she_was_handed(self):
        made = self.call("users", self.desk.admin, name="bot", roles=["manager"], service=True, holder="eve")
        return self.holding(made), self.herself

    def an_account_that_she_made(self):
        return self.holding(self.call("users", name="puppet", roles=["manager"])), self.herself

    def an_account_that_she_reset_and_promoted(self):
        viewer = self.holding(self.call("users/viewer/reset"))
        self.call("users/viewer/roles", roles=["manager"])
        return viewer, self.herself

    def her_deputy(self):
        self.call("deputies", deputy="viewer", days=1, reason="Away.")
        return self.herself, self.desk.viewer

    def her_deputy_for_her_service(self):
        return self.a_service_of_hers()[0], self.her_deputy()[1]

    # Each of these asks, and gives what tries the approval as a client.

    def proposal(self, asker):
        return self.deciding(ok(self.desk.propose(self.desk.open(PRICES), by=asker)))

    def proposal_that_another_amended(self, asker):
        return self.deciding(self.amend(ok(self.desk.propose(self.desk.open(PRICES), by=asker)), self.desk.officer))

    def schedule(self, asker):
        portfolio = self.desk.open(PRICES)
        ok(self.desk.post(f"portfolios/{portfolio['id']}/schedule", asker, rebalance="daily"))
        propose_due(self.database, self.config)
        (proposal,) = self.desk.get("proposals", portfolio_id=portfolio["id"])["items"]
        return self.deciding(self.desk.get(f"proposals/{proposal['id']}"))

    def model(self, asker):
        return self.judging(self.train(self.desk.open(PRICES), asker))

    def model_that_another_adopted(self, asker):
        trained = self.train(self.desk.open(PRICES), asker)
        return self.judging(self.run(self.desk.submit(self.desk.open(PRICES), kind="adopt", model_id=trained)))

    def adoption(self, asker):
        trained = self.train(self.desk.open(PRICES))
        return self.judging(self.run(self.desk.submit(self.desk.open(PRICES), asker, kind="adopt", model_id=trained)))

    def rollback(self, asker):
        portfolio = self.desk.open(PRICES)
        models = [self.train(portfolio, asker), self.train(portfolio)]
        for model in models:
            ok(self.desk.judge(model, override=True))
        return lambda client: self.desk.judge(models[0], "rollback", client)

    def deciding(self, proposal):
        return lambda client: self.desk.decide(proposal, by=client)

    def judging(self, model):
        return lambda client: self.desk.judge(model, by=client, override=True)

    def amend(self, proposal, by):
        return ok(self.desk.decide(proposal, "amend", by, digest=proposal["digest"], weights={"A": 0.3}))

    def train(self, portfolio, by=None):
        return self.run(self.desk.submit(portfolio, by, agent="equal-weight"))

    def run(self, submitted):
        run_job(self.database, self.config, job_id := ok(submitted)["id"])
        return self.desk.get(f"jobs/{job_id}")["model_id"]


DISGUISES = [
    Eve.one_token,
    Eve.a_second_token,
    Eve.a_service_of_hers,
    Eve.a_token_for_anothers_service,
    Eve.a_service_token_that_she_was_handed,
    Eve.an_account_that_she_made,
    Eve.an_account_that_she_reset_and_promoted,
    Eve.her_deputy,
    Eve.her_deputy_for_her_service,
]
REQUESTS = [
    Eve.proposal,
    Eve.proposal_that_another_amended,
    Eve.schedule,
    Eve.model,
    Eve.model_that_another_adopted,
    Eve.adoption,
    Eve.rollback,
]


@pytest.fixture
def store(new_sqlite):
    return new_sqlite()


@pytest.fixture
def eve(desk, database, config):
    return Eve(desk, database, config)


def only_another_approves(desk, approve, herself):
    assert "risk_officer" in ok(herself.get("/v1/me"))["roles"]
    assert "officer must" in refusal(approve(herself), 403)
    assert desk.get("audit", order="newest", actor=ok(herself.get("/v1/me"))["name"])["items"][0]["action"] in (
        "proposal.refused",
        "model.refused",
    )
    ok(approve(desk.second))


@pytest.mark.parametrize("disguise", DISGUISES)
def test_whatever_she_asks_for_needs_another_officer(desk, eve, disguise):
    asker, approver = disguise(eve)
    for request in REQUESTS:
        only_another_approves(desk, request(eve, asker), approver)


@pytest.mark.parametrize("disguise", [Eve.one_token, Eve.a_second_token, Eve.her_deputy])
def test_she_approves_no_amendment_of_hers_and_is_never_two_officers(desk, eve, disguise):
    pair = disguise(eve)
    for first, second in (pair, pair[::-1]):
        amended = eve.amend(ok(desk.propose(desk.open(PRICES))), first)
        only_another_approves(desk, eve.deciding(amended), second)

        twice_amended = eve.amend(eve.amend(ok(desk.propose(desk.open(PRICES))), first), desk.officer)
        only_another_approves(desk, eve.deciding(twice_amended), second)

        large = ok(desk.propose(desk.open(PRICES, mandate=PAPER | {"two_officers_above": 0})))
        assert ok(desk.decide(large, by=first))["state"] == "pending"
        only_another_approves(desk, eve.deciding(large), second)


def test_her_power_as_an_admin_gives_her_no_second_officer(desk, eve):
    def refused(path, **fields):
        return eve.herself.post(f"/v1/{path}", json=fields or None).status_code

    eve.call("users", name="puppet", roles=["manager"])
    eve.call("users", name="bot", roles=["manager"], service=True)
    assert refused("users", name="new", roles=["risk_officer"]) == 403
    assert refused("users/puppet/roles", roles=["risk_officer"]) == 403
    assert refused("users/officer/reset") == 403
    assert refused("tokens", name="mine", service="officer") in (403, 422)
    for name, status in [("puppet", 409), ("bot", 403)]:
        refusal(desk.post("deputies", desk.officer, deputy=name, days=1), status)
    ok(desk.post("deputies", desk.officer, deputy="viewer", days=1))
    assert refused("users/viewer/reset") == 403

    # Nor by taking an officer's role away, taking the account, and having the role given back.
    eve.call("users/second/roles", roles=["viewer"])
    eve.call("users/second/reset")
    assert refused("users/second/roles", roles=["risk_officer"]) == 403
    with pytest.raises(ConflictError, match="eve has seen the credentials"), eve.database.write() as session:
        set_roles(session, actor="system:test", name="second", roles=[Role.RISK_OFFICER])
