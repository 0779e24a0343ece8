"""Every route against every role, and none. A new route fails here until it has a rule."""

import pytest

from tests.calls import calls, notifying
from tests.roles import ANYONE, PUBLIC, RULES, starred

NOT_READY = {"GET /v1/models/*/card", "GET /v1/models/*/card.html"}
"""A card takes minutes to make, so those who may read it are told that there is none."""


@pytest.fixture
def config(store):
    with notifying(store) as settings:
        yield settings


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_every_call_is_done_for_its_roles_and_refused_to_all_others(desk, scene):
    desk.stranger, rules, wrong = desk.client("trimtab_guess"), RULES, []
    assert set(map(starred, calls(desk))) == set(rules)
    for call in calls(desk):
        allowed, shared = rules[starred(call)], scene(call, "viewer")
        # Those who may not go first and share one scene, so that a refusal that changed it would fail those who may.
        for caller in sorted(PUBLIC, key=lambda name: (name in allowed, name)):
            shared.caller = caller
            answer = shared.send()
            if caller in allowed:
                right = answer.status_code == 409 if starred(call) in NOT_READY else answer.is_success
                if call.method == "POST":
                    shared = scene(call, caller)
            else:
                right = answer.status_code == (403 if caller in ANYONE else 401)
            if not right:
                wrong.append(f"{call} by {caller}: {answer.status_code} {answer.text:.200}")
    assert not wrong, "\n".join(wrong)
