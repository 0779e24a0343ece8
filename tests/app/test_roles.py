"""Every route against every role, and none. A new route fails here until it has a rule."""

import pytest
from fastapi.routing import iter_route_contexts

from tests.calls import calls, notifying
from tests.roles import ANYONE, OPEN_PAGES, PUBLIC, RULES, starred
from trimtab.main import create_app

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


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_any_other_route_is_stated_to_be_open_or_sends_strangers_to_sign_in(desk, config, database):
    """The pages' own roles are tested with the pages. An API token opens none of them."""
    routes = iter_route_contexts(create_app(config, database).routes)
    served = {f"{method} {route.path}" for route in routes for method in (route.methods or {"GET"}) - {"HEAD"}}
    others = set(map(starred, served)) - set(RULES)
    assert others > OPEN_PAGES
    for method, path in map(str.split, others - OPEN_PAGES):
        for client in (desk.nobody, desk.admin):
            answer = client.request(method, path.replace("*", "1"))
            assert answer.headers.get("location", "").startswith("/sign-in?"), (method, path)
