from datetime import timedelta

import pytest

from tests.desk import PAPER, at_once, ok, refusal
from tests.markets import random_walks
from trimtab.auth import deputies, service
from trimtab.auth.roles import Role

TWO = PAPER | {"two_officers_above": 0}


def name(desk, deputy="viewer", by=None, days=14):
    return desk.post("deputies", by or desk.officer, deputy=deputy, days=days)


def end(desk, named, by=None):
    return desk.post(f"deputies/{named['id']}/end", by or desk.officer)


def standing(client):
    me = ok(client.get("/v1/me"))
    return me["roles"], me["deputy_of"]


def logged(desk, subject, action):
    return [(e["actor"], e["data"]["deputy_of"]) for e in desk.events(subject) if e["action"] == action]


def test_a_deputy_decides_for_the_officer_until_the_time_is_up(desk, set_time):
    ok(name(desk, days=2))
    assert standing(desk.viewer) == (["risk_officer", "viewer"], "officer")
    portfolio = desk.open()
    for action, done in [("reject", "proposal.rejected"), ("approve", "proposal.approved")]:
        ok(desk.decide(proposal := ok(desk.propose(portfolio)), action, by=desk.viewer))
        assert logged(desk, proposal, done) == [("viewer", "officer")]
    assert len(desk.get("deputies", in_force=True)["items"]) == 1
    set_time(timedelta(days=2))
    assert standing(desk.viewer) == (["viewer"], None)
    assert "risk_officer" in refusal(desk.decide(ok(desk.propose(desk.open())), by=desk.viewer), 403)
    assert desk.get("deputies", in_force=True)["items"] == []


def test_who_may_name_whom(desk):
    refusal(name(desk, days=61), 422)
    refusal(name(desk, "nobody"), 404)
    for by in (desk.manager, desk.admin):
        refusal(name(desk, by=by), 403)
    refusal(name(desk, "admin"), 403)
    for officer in ("officer", "second"):
        assert "already a risk officer" in refusal(name(desk, officer), 409)
    named = at_once(lambda: name(desk, days=60), lambda: name(desk, by=desk.second))
    assert sorted(answer.status_code for answer in named) == [201, 409]
    assert "a deputy names none" in refusal(name(desk, "manager", by=desk.viewer), 403)
    assert "end that first" in refusal(name(desk, "manager", by=getattr(desk, standing(desk.viewer)[1])), 409)


def test_the_officer_the_deputy_an_admin_or_the_operator_ends_it_early(desk, operator):
    for by in (desk.officer, desk.viewer, desk.admin):
        named = ok(name(desk))
        refusal(end(desk, named, desk.second), 403)
        assert ok(end(desk, named, by))["in_force"] is False
        assert standing(desk.viewer) == (["viewer"], None)
        refusal(end(desk, named), 409)
    ok(name(desk))
    operator(deputies.relieve, name="officer", reason="Back.")
    assert standing(desk.viewer) == (["viewer"], None)


@pytest.mark.parametrize("change", [service.disable_user, service.reset_user, service.set_roles])
def test_it_ends_for_good_with_the_officers_own_power(desk, operator, change):
    ok(name(desk))
    operator(change, name="officer", **({"roles": [Role.VIEWER]} if change is service.set_roles else {}))
    operator(service.enable_user, name="officer")
    operator(service.set_roles, name="officer", roles=[Role.RISK_OFFICER])
    assert standing(desk.viewer) == (["viewer"], None)
    assert "deputy.ended" in desk.actions({"id": "viewer"})


def test_a_deputy_approves_neither_their_own_request_nor_their_officers(desk):
    ok(name(desk, "manager", by=desk.both))
    portfolio = desk.open()
    officers = ok(desk.propose(portfolio, by=desk.both))
    assert "manager is the deputy of both" in refusal(desk.decide(officers, by=desk.manager), 403)
    own = ok(desk.propose(portfolio))
    assert "own request" in refusal(desk.decide(own, by=desk.manager), 403)
    assert ok(desk.decide(own, by=desk.both))["state"] == "approved"


def test_a_deputy_does_not_approve_for_a_service_that_their_officer_holds(desk, operator):
    robot = operator(service.add_user, name="nightly", roles=[Role.MANAGER], service=True, holder="officer")
    ok(name(desk))
    proposal = ok(desk.propose(desk.open(), by=desk.client(robot.token)))
    assert "officer has had the credentials of nightly" in refusal(desk.decide(proposal, by=desk.viewer), 403)


def test_an_officer_and_their_deputies_are_never_two_officers(desk, operator, set_time):
    next_deputy = desk.client(operator(service.add_user, name="dan", roles=[Role.VIEWER]).token)
    named = ok(name(desk))
    one, other = (ok(desk.propose(desk.open(mandate=TWO))) for _ in range(2))
    ok(desk.decide(one))
    refusal(desk.decide(one, by=desk.viewer), 403)
    ok(desk.decide(other, by=desk.viewer))
    assert logged(desk, other, "proposal.endorsed") == [("viewer", "officer")]
    ok(end(desk, named))
    set_time(timedelta(hours=3))
    ok(name(desk, "dan"))
    for by in (desk.officer, next_deputy):
        assert "viewer acted for officer" in refusal(desk.decide(other, by=by), 403)
    assert ok(desk.decide(other, by=desk.second))["state"] == "approved"


def test_a_deputys_first_approval_does_not_outlive_the_officers_account(desk):
    ok(name(desk))
    ok(desk.decide(proposal := ok(desk.propose(desk.open(mandate=TWO))), by=desk.viewer))
    ok(desk.admin.post("/v1/users/officer/disable"))
    again = ok(desk.decide(proposal, by=desk.second))
    assert (again["state"], again["endorsed_by"]) == ("pending", "second")


def test_neither_approves_the_others_amendment(desk):
    ok(name(desk))
    for author, approver in [(desk.viewer, desk.officer), (desk.officer, desk.viewer)]:
        first = ok(desk.propose(desk.open()))
        weights = {next(iter(first["weights"])): 0.1}
        amended = ok(desk.decide(first, "amend", by=author, digest=first["digest"], weights=weights))
        assert "count as one person" in refusal(desk.decide(amended, by=approver), 403)
        ok(desk.decide(amended, by=desk.second))


def test_a_deputys_approval_does_not_confirm_their_officers_lifting_of_the_two_officer_rule(desk):
    ok(name(desk))
    portfolio = desk.open(mandate=PAPER | {"two_officers_above": 50_000})

    def settle(*approvers):
        proposal = ok(desk.propose(portfolio))
        assert [ok(desk.decide(proposal, by=by))["state"] for by in approvers][-1] == "approved"
        ok(desk.decide(proposal, "cancel"))

    def change(**mandate):
        ok(desk.post(f"portfolios/{portfolio['id']}/mandate", desk.officer, mandate=mandate))

    settle(desk.officer, desk.second)
    change(two_officers_above=None, max_weight=0.02)
    settle(desk.viewer)
    change(max_weight=1)
    large = ok(desk.propose(portfolio))
    for by in (desk.officer, desk.viewer):
        assert "lifted the rule" in refusal(desk.decide(large, by=by), 403)


def test_models_follow_the_same_rules(desk, work):
    portfolio = desk.open(random_walks(220))
    model = work(portfolio, by=desk.both, agent="equal-weight")["model_id"]
    named = ok(name(desk, by=desk.both))
    assert "deputy of both" in refusal(desk.judge(model, by=desk.viewer, override=True), 403)
    ok(end(desk, named, desk.both))
    ok(name(desk))
    ok(desk.judge(model, by=desk.viewer, override=True))
    assert logged(desk, {"id": model}, "model.approved") == [("viewer", "officer")]
