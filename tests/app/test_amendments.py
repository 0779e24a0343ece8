"""Amendments, second approvals, comments and the ratifying of a mandate."""

import json
from decimal import Decimal

import pytest

from tests.desk import PAPER, at_once, ok, refusal
from tests.markets import table
from trimtab.auth.service import reset_user

FLAT = table(A=[100] * 3, B=[50] * 3, C=[20] * 3, D=[10] * 3)
FREE = {"cost_bps": 0}


def amend(desk, proposal, by=None, **weights):
    return desk.decide(proposal, "amend", by, digest=proposal["digest"], weights=weights)


def quantities(proposal):
    return {
        order["symbol"]: int(order["quantity"]) * (1 if order["side"] == "buy" else -1) for order in proposal["orders"]
    }


def change_mandate(desk, portfolio, by, **limits):
    return desk.post(f"portfolios/{portfolio['id']}/mandate", by, mandate=limits)


def test_an_amendment_is_a_new_proposal_for_another_officer(desk):
    first = ok(desk.propose(desk.open(FLAT, terms=FREE), desk.both))
    refusal(amend(desk, first, desk.manager, A=0.1), 403)
    refusal(amend(desk, first | {"digest": "other"}, A=0.1), 409)
    new = ok(amend(desk, first, A=0.1))
    assert quantities(new) == {"A": 100, "B": 500, "C": 1250, "D": 2500}
    assert (new["state"], new["amends"], new["requested_by"], desk.state(first)) == (
        "pending",
        first["id"],
        "officer",
        "lapsed",
    )
    assert "officer amended it" in refusal(desk.decide(new), 403)
    assert "both requested the original" in refusal(desk.decide(new, by=desk.both), 403)
    refusal(desk.decide(first, by=desk.second), 409)
    assert ok(desk.officer.post(f"/v1/proposals/{new['id']}/replay"))["matches"]
    assert "A to 10.00%" in desk.get(f"proposals/{new['id']}/risk")["why"]["summary"]
    assert ok(desk.decide(new, by=desk.second))["state"] == "approved"
    assert desk.actions(first)[2:5] == ["proposal.refused", "proposal.refused", "proposal.amended"]
    refusal(amend(desk, new, desk.second, A=0.2), 409)


def test_a_raised_weight_comes_from_the_others_and_earlier_amendments_hold(desk):
    first = ok(desk.propose(desk.open(FLAT, terms=FREE)))
    second = ok(amend(desk, first, A=0.4))
    assert second["weights"] == pytest.approx({"A": 0.4, "B": 0.2, "C": 0.2, "D": 0.2})
    third = ok(amend(desk, second, desk.second, B=0.5))
    assert quantities(third) == {"A": 400, "B": 1000, "C": 250, "D": 500}
    for amender in (desk.officer, desk.second):
        refusal(desk.decide(third, by=amender), 403)
    ok(desk.decide(third, by=desk.both))


@pytest.mark.parametrize(
    ("limits", "weights", "cause"),
    [
        ({"max_weight": 0.3}, {"A": 0.31}, "A may be 0.00% to 30.00%, not 31.00%"),
        ({"restricted": ["A"]}, {"A": 0.1}, "A may be 0.00% to 0.00%"),
        ({"min_cash": 0.1}, {"A": 0.5, "B": 0.45}, "at most 90.00%"),
        ({"groups": {"g": {"symbols": ["A", "B"], "max": 0.5}}}, {"A": 0.3, "B": 0.3}, "limits on groups"),
        ({"max_turnover": 0.2}, {"A": 0.5}, "turnover"),
        ({"min_weight": 0.1}, {"A": 0.05}, "A may be 10.00% to"),
        ({"max_cash": 0.1, "max_weight": 0.25}, {"A": 0.05}, "cash"),
        ({}, {"Z": 0.1}, "does not trade Z"),
    ],
)
def test_weights_that_the_mandate_does_not_allow_are_refused_and_the_original_stands(desk, limits, weights, cause):
    first = ok(desk.propose(desk.open(FLAT, mandate=PAPER | limits)))
    assert cause in refusal(amend(desk, first, **weights), 422)
    assert [each["state"] for each in desk.get("proposals")["items"]] == ["pending"]


def test_the_other_weights_give_way_to_a_groups_cap(desk):
    mandate = PAPER | {"groups": {"g": {"symbols": ["A", "B"], "max": 0.5}}}
    new = ok(amend(desk, ok(desk.propose(desk.open(FLAT, mandate=mandate, terms=FREE))), A=0.4))
    assert (new["weights"]["A"], new["weights"]["B"]) == pytest.approx((0.4, 0.1), abs=1e-6)


def test_above_the_mandates_size_two_officers_must_approve(desk):
    small = ok(desk.propose(desk.open(FLAT, terms=FREE, mandate=PAPER | {"two_officers_above": 100_000})))
    assert (small["officers_needed"], ok(desk.decide(small))["state"]) == (1, "approved")
    large = ok(desk.propose(desk.open(FLAT, terms=FREE, mandate=PAPER | {"two_officers_above": "99999.99"})))
    half = ok(desk.decide(large))
    assert (half["officers_needed"], half["state"], half["endorsed_by"]) == (2, "pending", "officer")
    refusal(desk.orders(large), 409)
    assert "officer was the first" in refusal(desk.decide(large), 403)
    done = ok(desk.decide(large, by=desk.second))
    assert (done["state"], done["endorsed_by"], done["decided_by"]) == ("approved", "officer", "second")
    assert desk.orders(large).status_code == 200
    assert [json.loads(line)["actor"] for line in done["receipt"]["lines"]] == ["officer", "second"]
    assert done["receipt"]["checkpoint"]["size"] >= json.loads(done["receipt"]["lines"][-1])["seq"]


def test_one_officer_racing_counts_once_and_a_first_approval_does_not_outlive_its_account_or_an_amendment(desk):
    proposal = ok(desk.propose(desk.open(FLAT, mandate=PAPER | {"two_officers_above": 0})))
    assert sorted(each.status_code for each in at_once(*[lambda: desk.decide(proposal)] * 3)) == [200, 403, 403]
    ok(desk.admin.post("/v1/users/officer/disable"))
    again = ok(desk.decide(proposal, by=desk.second))
    assert (again["state"], again["endorsed_by"]) == ("pending", "second")
    assert ok(amend(desk, proposal, desk.both, A=0.2))["endorsed_by"] is None


def test_a_first_approval_does_not_outlive_the_credentials_that_gave_it(desk, operator):
    proposal = ok(desk.propose(desk.open(FLAT, mandate=PAPER | {"two_officers_above": 0})))
    ok(desk.decide(proposal))
    fresh = desk.client(operator(reset_user, name="officer").token)
    again = ok(desk.decide(proposal, by=desk.second))
    assert (again["state"], again["endorsed_by"]) == ("pending", "second")
    assert ok(desk.decide(proposal, by=fresh))["state"] == "approved"


def test_an_officer_cannot_lift_the_second_approval_and_then_approve_alone(desk):
    portfolio = desk.open(FLAT, mandate=PAPER | {"two_officers_above": 1000})
    first = ok(desk.decide(ok(desk.decide(ok(desk.propose(portfolio)))), by=desk.second))
    ok(desk.decide(first, "cancel"))
    ok(change_mandate(desk, portfolio, desk.officer, two_officers_above=None))
    ok(change_mandate(desk, portfolio, desk.officer, max_weight=0.5))
    proposal = ok(desk.propose(portfolio))
    assert "officer lifted the rule" in refusal(desk.decide(proposal), 403)
    ok(desk.decide(ok(desk.decide(proposal, by=desk.second)), "cancel"))
    assert desk.approved(portfolio)["state"] == "approved"


def test_nor_can_they_for_the_first_rebalance_which_is_often_the_largest(desk):
    portfolio = desk.open(FLAT, mandate=PAPER | {"two_officers_above": 1000})
    ok(desk.decide(ok(desk.propose(portfolio))))
    ok(change_mandate(desk, portfolio, desk.officer, two_officers_above=None))
    proposal = ok(desk.propose(portfolio))
    assert "officer lifted the rule" in refusal(desk.decide(proposal), 403)
    assert ok(desk.decide(proposal, by=desk.second))["state"] == "approved"


def test_the_first_approval_ratifies_the_mandate_and_says_so(desk):
    portfolio = desk.open(FLAT, mandate=PAPER | {"max_weight": 0.4})
    assert not ok(desk.decide(ok(desk.propose(portfolio)), "reject"))["ratifies_mandate"]
    first = ok(desk.propose(portfolio))
    assert (first["ratifies_mandate"], portfolio["ratified_by"]) == (True, None)
    assert ok(desk.decide(first))["ratifies_mandate"]
    ok(desk.decide(first, "cancel"))
    assert not desk.approved(portfolio)["ratifies_mandate"]
    (event,) = (each for each in desk.events(portfolio) if each["action"] == "mandate.ratified")
    assert (event["actor"], event["data"]["mandate"]["max_weight"]) == ("officer", 0.4)
    assert desk.get(f"portfolios/{portfolio['id']}")["ratified_by"] == "officer"


def test_a_mandate_change_that_quotes_an_old_version_is_refused(desk):
    portfolio = desk.open(FLAT)
    path = f"portfolios/{portfolio['id']}/mandate"
    ok(desk.post(path, desk.second, mandate={"max_order": 5000}, version=1, reason="Thin market."))
    assert "Thin market." in refusal(desk.post(path, desk.officer, mandate={"max_order": None}, version=1), 409)
    assert [Decimal(each["mandate"]["max_order"] or 0) for each in desk.get(f"{path}s")["items"]] == [5000, 0]


def test_comments_follow_a_proposal_into_its_amendment(desk):
    first = ok(desk.propose(desk.open(FLAT)))

    def comment(proposal, by, text):
        return by.post(f"/v1/proposals/{proposal['id']}/comments", json={"text": text})

    refusal(comment(first, desk.viewer, "Me too."), 403)
    refusal(comment(first, desk.manager, " "), 422)
    ok(comment(first, desk.officer, "Why so much A?"))
    new = ok(amend(desk, first, A=0.1))
    ok(comment(new, desk.manager, "Fine <b>by</b> me."))
    found = [(each["author"], each["text"]) for each in desk.get(f"proposals/{new['id']}/comments")["items"]]
    assert found == [("officer", "Why so much A?"), ("manager", "Fine <b>by</b> me.")]
