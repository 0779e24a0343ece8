import re

from sqlalchemy import select

from tests.desk import ok, refusal
from trimtab.auth.tables import Token, User

MANAGERS_ONLY = [
    "/v1/datasets",
    "/v1/datasets/x/prices",
    "/v1/datasets/x/signals",
    "/v1/portfolios",
    "/v1/portfolios/x/proposals",
    "/v1/proposals/x/fills",
    "/v1/proposals/x/fills/file",
    "/v1/portfolios/x/cash",
    "/v1/portfolios/x/reserves",
    "/v1/portfolios/x/reserves/x/release",
    "/v1/portfolios/x/outside",
    "/v1/portfolios/x/reconciliations",
    "/v1/reconciliations/x/apply",
    "/v1/jobs",
    "/v1/jobs/x/cancel",
]


def calls(desk):
    paths = ok(desk.nobody.get("/openapi.json"))["paths"]
    return [(method, path, call) for path, methods in paths.items() for method, call in methods.items()]


def test_every_call_but_the_health_checks_needs_a_valid_token(desk):
    stranger = desk.client("trimtab_guess")
    for method, path, _ in calls(desk):
        for client in (desk.nobody, stranger):
            answer = client.request(method, re.sub(r"{\w+}", "x", path))
            assert answer.status_code == (200 if path in ("/healthz", "/readyz") else 401), path


def test_only_managers_create_and_only_admins_see_users(desk):
    for client in (desk.viewer, desk.officer, desk.admin):
        for path in MANAGERS_ONLY:
            assert "manager" in refusal(client.post(path), 403)
    refusal(desk.both.get("/v1/users"), 403)
    refusal(desk.both.post("/v1/users/viewer/disable"), 403)


def test_unknown_ids_are_404_for_every_role(desk):
    for method, path, _ in calls(desk):
        if method == "get" and "{" in path:
            for unknown in ("x", "%00"):
                refusal(desk.viewer.get(re.sub(r"{\w+}", unknown, path)), 404)


def test_every_answer_has_a_schema(desk):
    for _, path, call in calls(desk):
        (success,) = (answer for status, answer in call["responses"].items() if status.startswith("2"))
        assert all(body["schema"] for body in success["content"].values()), path
        assert "application/problem+json" in call["responses"]["4XX"]["content"]


def test_no_secret_is_stored_or_logged(desk, database):
    with database.read() as session:
        stored = " ".join([*session.scalars(select(Token.digest)), *session.scalars(select(User.password_hash))])
    everything = stored + desk.viewer.get("/v1/audit/export").text
    assert stored.count("$argon2id$") == len(desk.users)
    assert not any(user[secret] in everything for user in desk.users.values() for secret in ("token", "password"))


def test_an_admin_adds_and_disables_users(desk):
    client = desk.client(ok(desk.admin.post("/v1/users", json={"name": "Zoë", "roles": ["viewer"]}))["token"])
    assert ok(client.get("/v1/me"))["name"] == "Zoë"
    refusal(desk.admin.post("/v1/users", json={"name": "zOË", "roles": ["viewer"]}), 409)
    refusal(desk.admin.post("/v1/users", json={"name": "system:worker", "roles": ["viewer"]}), 422)
    refusal(desk.admin.post("/v1/users", json={"name": "root", "roles": ["admin"]}), 403)
    ok(desk.admin.post("/v1/users/Zoë/disable"))
    refusal(client.get("/v1/me"), 401)
