"""Every page and every button against every role, and none. A new one fails here until it has a rule."""

import pytest

from tests.browser import csrf_on, sign_in
from tests.desk import ok
from trimtab.dashboard.site import SCREENS

ANYONE = {"viewer", "manager", "officer", "admin"}
MANAGER, OFFICER, ADMIN, DESK = {"manager"}, {"officer"}, {"admin"}, {"manager", "officer"}
READ_ONLY = "/ /agents /jobs /log/{id} /models /models/comparison /portfolios /proposals /proposals/{id}/risk /trades"
RULES = {path: (ANYONE, {}) for path in READ_ONLY.split()} | {
    "/account": (
        ANYONE,
        {"name_deputy": OFFICER, "create_token revoke change_password end_deputy set_email try_email": ANYONE},
    ),
    "/datasets": (ANYONE, {"create": MANAGER}),
    "/datasets/{id}": (ANYONE, {"append add_signals": MANAGER}),
    "/datasets/{id}/splits": (ANYONE, {"split dismiss rename delist": DESK}),
    "/halts": (ANYONE, {"halt": DESK, "resume": OFFICER}),
    "/jobs/{id}": (ANYONE, {"cancel": MANAGER}),
    "/log": (ANYONE, {"export checkpoint public_key": ANYONE}),
    "/models/{id}": (
        ANYONE,
        {
            "approve reject retire roll_back": OFFICER,
            "adopt backtest make_card": MANAGER,
            "download_card receipt_file": ANYONE,
        },
    ),
    "/open": (MANAGER, {"read create": MANAGER}),
    "/portfolios/{id}": (ANYONE, {"propose schedule": MANAGER, "reset limit": OFFICER}),
    "/portfolios/{id}/books": (ANYONE, {"book_cash reserve release change_outside compare apply": MANAGER}),
    "/portfolios/{id}/mandate": (ANYONE, {"change group": OFFICER}),
    "/portfolios/{id}/models": (ANYONE, {"train backtest sweep": MANAGER}),
    "/proposals/{id}": (
        ANYONE,
        {"approve reject cancel": OFFICER, "comment": DESK, "csv xlsx fix pack replay receipt_file": ANYONE},
    ),
    "/proposals/{id}/amend": (OFFICER, {"amend": OFFICER}),
    "/proposals/{id}/fills": (MANAGER, {"book_file book": MANAGER}),
    "/users": (ADMIN, {"add": ADMIN}),
    "/users/{id}": (ADMIN, {"set_roles disable enable reset create_token revoke": ADMIN}),
    "/webhooks": (ADMIN, {"add try_out remove retry": ADMIN}),
}


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_every_page_and_action_is_refused_to_all_but_its_roles(desk, work):
    portfolio = desk.open()
    ok(desk.admin.post("/v1/users", json={"name": "spare", "roles": ["viewer"]}))
    jobs = [work(portfolio, agent="equal-weight") for _ in range(2)]
    ids = {"log": 1, "users": "spare", "jobs": jobs[0]["id"], "models": jobs[0]["model_id"]}
    ids |= {"portfolios": portfolio["id"], "datasets": portfolio["dataset_id"]}
    ids["proposals"] = ok(desk.propose(portfolio))["id"]
    query = [("model_id", job["model_id"]) for job in jobs]
    clients = {name: sign_in(desk, name)[0] for name in sorted(ANYONE)}
    tokens = {name: csrf_on(client, "/") for name, client in clients.items()}
    assert {screen.path for screen in SCREENS} == set(RULES)
    for screen in SCREENS:
        readers, grouped = RULES[screen.path]
        actions = {name: allowed for names, allowed in grouped.items() for name in names.split()}
        assert set(actions) == set(screen.actions), screen.path
        path = screen.path.format(id=ids.get(screen.path.split("/")[1]))
        assert desk.nobody.get(path).headers["location"].startswith("/sign-in")
        for name, client in clients.items():
            assert client.get(path, params=query).status_code == (200 if name in readers else 403), (path, name)
        for action, allowed in actions.items():
            assert desk.nobody.post(path, data={"action": action}).headers["location"].startswith("/sign-in")
            for name, client in clients.items():
                assert client.post(path, data={"action": action}).status_code == 403, "it needs the CSRF token"
                status = client.post(path, data={"action": action, "csrf": tokens[name]}).status_code
                assert (status != 403, status < 500) == (name in allowed, True), (path, action, name, status)


def test_a_decision_that_the_role_does_not_allow_is_logged(desk):
    proposal = ok(desk.propose(desk.open()))
    client = sign_in(desk, "manager")[0]
    form = {"action": "approve", "reason": "Mine.", "digest": proposal["digest"], "csrf": csrf_on(client, "/")}
    assert client.post(f"/proposals/{proposal['id']}", data=form).status_code == 403
    last = desk.events(proposal)[-1]
    assert (last["action"], last["actor"], last["data"]["tried"]) == ("proposal.refused", "manager", "approve")
