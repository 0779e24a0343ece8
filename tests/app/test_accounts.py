"""Tokens, passwords, services, and the bounds of an admin's power."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from alembic import command
from sqlalchemy import MetaData, make_url

from tests.desk import at_once, ok, refusal
from trimtab import clock, schema
from trimtab.auth import service, tokens
from trimtab.auth.roles import Role
from trimtab.auth.schemas import NewToken
from trimtab.auth.tables import User
from trimtab.db import Database
from trimtab.errors import ConflictError, ForbiddenError, UnauthenticatedError
from trimtab_models.errors import InputError


def mint(desk, owner, **fields):
    request = {"name": "laptop", "password": desk.users[owner]["password"]} | fields
    return getattr(desk, owner).post("/v1/tokens", json=request)


def add(desk, name, *roles, by=None, **fields):
    return (by or desk.admin).post("/v1/users", json={"name": name, "roles": roles} | fields)


def set_roles(desk, name, *roles):
    return desk.admin.post(f"/v1/users/{name}/roles", json={"roles": roles})


def test_a_token_lasts_ninety_days_unless_asked_and_a_year_at_most(desk, set_time):
    set_time(start := clock.now())
    usual, short, long = (ok(mint(desk, "viewer", **days)) for days in ({}, {"days": 1}, {"days": 366}))
    assert datetime.fromisoformat(usual["expires_at"]) == start + timedelta(days=90)
    for days in (0, 367):
        assert "days" in refusal(mint(desk, "viewer", days=days), 422)
    clients = [desk.client(each["token"]) for each in (short, usual, long)]
    for days, working in [(0.9, 3), (1, 2), (90, 1), (366, 0)]:
        set_time(start + timedelta(days=days))
        assert sum(client.get("/v1/me").is_success for client in clients) == working
    assert "expired on" in refusal(desk.viewer.get("/v1/me"), 401)


def test_a_token_cannot_renew_itself(desk):
    assert "password" in refusal(mint(desk, "viewer", password=""), 422)
    assert [mint(desk, "viewer", password="wrong").status_code for _ in range(6)] == [403] * 5 + [429]
    assert len(ok(desk.viewer.get("/v1/tokens"))["items"]) == 1


def test_the_owner_or_an_admin_lists_and_revokes_and_no_secret_shows(desk):
    made = [ok(mint(desk, "officer", name=name)) for name in ("one", "two")]
    assert [token["name"] for token in ok(desk.officer.get("/v1/tokens"))["items"]] == ["two", "one", "first"]
    assert ok(desk.manager.get("/v1/tokens?user_name=officer"))["items"] == []
    assert len(ok(desk.admin.get("/v1/tokens?user_name=officer"))["items"]) == 3
    shown = desk.admin.get("/v1/tokens").text + desk.admin.get("/v1/audit/export").text
    for token, revoker in zip(made, (desk.officer, desk.admin), strict=True):
        assert token["token"] not in shown
        assert sha256(token["token"].encode()).hexdigest() not in shown
        path, client = f"/v1/tokens/{token['id']}/revoke", desk.client(token["token"])
        refusal(desk.second.post(path), 403)
        ok(client.get("/v1/me"))
        ok(revoker.post(path))
        refusal(client.get("/v1/me"), 401)
        refusal(revoker.post(path), 404)
    assert desk.actions({"id": "officer"}).count("token.revoked") == 2
    refusal(desk.admin.post("/v1/tokens/%00/revoke"), 404)
    refusal(desk.admin.post("/v1/users/%00/reset"), 404)


def test_a_second_token_is_the_same_person(desk):
    proposal = ok(desk.propose(desk.open(), by=desk.both))
    assert "own request" in refusal(desk.decide(proposal, by=desk.client(ok(mint(desk, "both"))["token"])), 403)


def test_an_admin_resets_disables_enables_and_changes_roles(desk):
    fresh = desk.client(ok(desk.admin.post("/v1/users/viewer/reset"))["token"])
    refusal(desk.viewer.get("/v1/me"), 401)
    ok(set_roles(desk, "viewer", "manager"))
    assert ok(fresh.get("/v1/me"))["roles"] == ["manager"]
    assert ok(desk.admin.post("/v1/users/viewer/disable"))["active"] is False
    assert ok(desk.admin.post("/v1/users/viewer/enable"))["active"] is True
    refusal(fresh.get("/v1/me"), 401)
    done = {"user.created", "user.reset", "user.roles_changed", "user.disabled", "user.enabled"}
    assert set(desk.actions({"id": "viewer"})) == done


def test_an_admin_never_gets_an_approvers_or_an_admins_credentials(desk):
    ok(desk.admin.post("/v1/users/second/disable"))
    ok(desk.post("deputies", desk.officer, deputy="viewer", days=5))
    tries = [
        *(add(desk, "puppet", "viewer", role) for role in ("risk_officer", "admin")),
        *(desk.admin.post(f"/v1/users/{name}/reset") for name in ("officer", "second", "both", "admin", "viewer")),
        *(set_roles(desk, name, "risk_officer") for name in ("admin", "manager", "viewer")),
        set_roles(desk, "manager", "admin"),
        desk.admin.post("/v1/users/second/enable"),
        desk.admin.post("/v1/tokens", json={"name": "theirs", "service": "officer"}),
    ]
    assert [answer.status_code for answer in tries] == [403] * len(tries)
    assert desk.actions({"id": "admin"}).count("user.refused") == len(tries)


def test_an_officer_who_was_demoted_and_reset_is_restored_only_with_new_credentials(desk, operator):
    ok(set_roles(desk, "officer", "viewer"))
    taken = desk.client(ok(desk.admin.post("/v1/users/officer/reset"))["token"])
    refusal(set_roles(desk, "officer", "risk_officer"), 403)
    with pytest.raises(ConflictError, match="admin has seen the credentials"):
        operator(service.set_roles, name="officer", roles=[Role.RISK_OFFICER])
    assert "admin has seen" in refusal(desk.post("deputies", desk.second, deputy="officer", days=1), 409)
    restored = desk.client(operator(service.reset_user, name="officer").token)
    operator(service.set_roles, name="officer", roles=[Role.RISK_OFFICER])
    refusal(taken.get("/v1/me"), 401)
    assert ok(desk.decide(ok(desk.propose(desk.open())), by=restored))["state"] == "approved"


def test_an_account_that_one_made_or_reset_is_never_a_second_person(desk, operator):
    operator(service.set_roles, name="admin", roles=list(Role))
    portfolio = desk.open()
    ok(set_roles(desk, "both", "manager"))
    for puppet in (ok(add(desk, "puppet", "manager")), ok(desk.admin.post("/v1/users/both/reset"))):
        name = puppet["name"]
        proposal = ok(desk.propose(portfolio, by=desk.client(puppet["token"])))
        operator(service.reset_user, name=name)
        assert f"admin has had the credentials of {name}" in refusal(desk.decide(proposal, by=desk.admin), 403)
    ok(desk.decide(proposal))


def test_a_request_let_in_before_a_reset_leaves_no_token_behind(desk, database, operator):
    earlier = service.authenticate(database, desk.users["manager"]["token"], "api")
    operator(service.reset_user, name="manager")
    with pytest.raises(UnauthenticatedError):
        tokens.create_token(database, user=earlier, request=NewToken(name="kept"))


def test_of_a_reset_and_a_naming_as_deputy_only_one_wins(desk, operator):
    for number in range(4):
        name = operator(service.add_user, name=f"dan{number}", roles=[Role.VIEWER]).name
        reset, named = at_once(
            lambda name=name: desk.admin.post(f"/v1/users/{name}/reset"),
            lambda name=name: desk.post("deputies", desk.officer, deputy=name, days=1),
        )
        assert (reset.status_code, named.status_code) in [(200, 409), (403, 201)]
        operator(service.disable_user, name=name)


def test_a_service_requests_and_never_approves(desk, operator):
    made = ok(add(desk, "nightly", "manager", service=True, holder="officer"))
    robot = desk.client(made["token"])
    proposal = ok(desk.propose(desk.open(), by=robot))
    assert made["password"] is None
    refusal(desk.decide(proposal, by=robot), 403)
    refusal(desk.post("deputies", desk.second, deputy="nightly", days=1), 403)
    refusal(robot.post("/v1/tokens", json={"name": "more"}), 409)
    refusal(robot.post("/v1/tokens", json={"name": "more", "service": "nightly"}), 403)
    with pytest.raises(InputError, match="manager or a viewer"):
        operator(service.set_roles, name="nightly", roles=[Role.RISK_OFFICER])
    with pytest.raises(InputError, match="manager or a viewer"):
        operator(service.add_user, name="robot", roles=[Role.RISK_OFFICER], service=True, holder="manager")
    with pytest.raises(InputError, match="holder"):
        operator(service.add_user, name="robot", roles=[Role.MANAGER], service=True)


def test_whoever_made_a_service_or_has_held_its_token_counts_as_it(desk, operator):
    operator(service.set_roles, name="admin", roles=list(Role))
    robot = desk.client(ok(add(desk, "nightly", "manager", service=True, holder="officer"))["token"])
    spare = ok(desk.admin.post("/v1/tokens", json={"name": "spare", "service": "nightly", "holder": "both"}))
    proposal = ok(desk.propose(desk.open(), by=robot))
    ok(desk.both.post(f"/v1/tokens/{spare['id']}/revoke"))
    for holder in (desk.admin, desk.officer, desk.both):
        assert "has had the credentials of nightly" in refusal(desk.decide(proposal, by=holder), 403)
    ok(desk.decide(proposal, by=desk.second))
    ok(desk.admin.post("/v1/users/officer/disable"))
    refusal(robot.get("/v1/me"), 401)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_migrated_tokens_expire_and_officers_that_an_admin_made_need_a_reset(request, tmp_path, engine, set_time):
    url = f"sqlite:///{tmp_path}/old.db"
    url = request.getfixturevalue("new_postgres")("template0")[0] if engine == "postgres" else url
    database, now = Database(make_url(url)), datetime.now(UTC)
    makers = {"ada": "system:operator", "mia": "ada", "rita": "ada", "ray": "ada"}
    with database.write() as session:
        config, old = schema.alembic_config(), MetaData()
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "0006")
        old.reflect(session.connection())
        for name, maker in makers.items():
            user = {"name": name, "roles": '["risk_officer"]', "password_hash": "", "active": True}
            session.execute(old.tables["users"].insert().values(user | {"created_by": maker, "created_at": now}))
        for kind, end in [("api", None), ("session", now + timedelta(hours=1))]:
            token = {"digest": sha256(kind.encode()).hexdigest(), "user_name": "mia", "kind": kind, "expires_at": end}
            session.execute(old.tables["tokens"].insert().values(token))
        event = {"seq": 1, "action": "user.reset", "subject": "ray", "hash": "", "line": "{}"}
        session.execute(old.tables["audit_events"].insert().values(event))
    schema.migrate(database)
    with database.read() as session:
        service.require_second_person(session, session.get(User, "ray"), "mia")
        for approver, requester in [("rita", "mia"), ("rita", "ada"), ("ada", "ray")]:
            with pytest.raises(ForbiddenError, match=r"ada (could act as both|has had the credentials)"):
                service.require_second_person(session, session.get(User, approver), requester)
    for kind, length in [("session", timedelta(hours=1)), ("api", timedelta(days=90))]:
        set_time(now + length * 0.9)
        assert service.authenticate(database, kind, kind).name == "mia"
        set_time(now + length * 1.1)
        with pytest.raises(UnauthenticatedError, match="expired"):
            service.authenticate(database, kind, kind)
    database.engine.dispose()
