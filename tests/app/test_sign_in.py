"""Passwords, the throttle and cookies."""

import re
from datetime import timedelta

import pytest

from tests.desk import at_once, ok, refusal
from trimtab import clock
from trimtab.auth import service, sessions
from trimtab.auth.schemas import PasswordChange
from trimtab.db import Database
from trimtab.errors import ServiceError, UnauthenticatedError


@pytest.fixture
def quick(monkeypatch):
    """Counts matter in these tests, and the cost of a hash does not."""
    monkeypatch.setattr(service.PASSWORDS, "hash", lambda _: "")
    real = service.PASSWORDS.verify
    monkeypatch.setattr(service.PASSWORDS, "verify", lambda typed, known: typed != b"wrong" and real(typed, known))


@pytest.fixture
def guess(database, quick):
    def status(name="officer", password="wrong", address="192.0.2.1", on=database, **device):
        try:
            sessions.sign_in(on, name=name, password=password, address=address, **device)
        except ServiceError as error:
            return error.status
        return 200

    return status


def submit(client, name, password):
    csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/sign-in").text)[1]
    return client.post("/sign-in", data={"name": name, "password": password, "csrf": csrf})


def test_five_wrong_passwords_stop_an_address_for_a_while_on_every_replica(desk, config, guess, set_time):
    set_time(start := clock.now())
    right, replica = desk.users["officer"]["password"], Database(config.database())
    assert [guess() for _ in range(6)] == [401] * 5 + [429]
    assert guess(password=right, on=replica) == 429
    assert guess(password=right, address="192.0.2.2") == 200
    set_time(start + timedelta(minutes=14))
    assert [guess() for _ in range(10)] == [429] * 10
    set_time(start + timedelta(minutes=15))
    assert guess(password=right) == 200
    actions = desk.actions({"id": "officer"})
    assert (actions.count("user.sign_in_failed"), actions.count("user.throttled")) == (5, 1)
    replica.engine.dispose()


def test_guesses_at_once_are_all_counted(guess):
    assert sorted(at_once(*[guess] * 12)) == [401] * 5 + [429] * 7


def test_guesses_from_many_addresses_stop_but_not_the_owners_browser(desk, database, guess, operator):
    right = desk.users["officer"]["password"]
    own, others = (
        sessions.sign_in(database, name=name, password=desk.users[name]["password"], address="").device
        for name in ("officer", "viewer")
    )
    assert [guess(address=f"192.0.2.{number}") for number in range(26)] == [401] * 25 + [429]
    assert [guess(password=right, device=device) for device in ("", others, own)] == [429, 429, 200]
    assert [guess(device=own) for _ in range(6)] == [401] * 5 + [429]
    refusal(desk.client(own).get("/v1/me"), 401)
    operator(service.reset_user, name="officer")
    assert guess() == 401


def test_one_network_cannot_try_every_name(guess):
    assert [guess(f"name{n}", address=f"2001:db8::{n}") for n in range(51)] == [401] * 50 + [429]
    assert guess(address="2001:db8:1::1") == 401


def test_the_answers_do_not_tell_who_exists_and_what_was_typed_is_not_logged(desk, quick, set_time):
    ok(desk.admin.post("/v1/users", json={"name": "nightly", "roles": ["manager"], "service": True}))
    ok(desk.admin.post("/v1/users/viewer/disable"))
    set_time(clock.now())
    client, seen = desk.client(None), set()
    tries = {"officer": "wrong", "typed-by-mistake": "wrong", "nightly": "", "viewer": desk.users["viewer"]["password"]}
    for name, password in tries.items():
        answers = [submit(client, name, password) for _ in range(6)]
        assert [answer.status_code for answer in answers] == [401] * 5 + [429]
        assert answers[-1].headers["retry-after"] == "900"
        seen.add("".join(answer.text.replace(f'value="{name}"', "") for answer in answers))
    assert len(seen) == 1
    assert "typed-by-mistake" not in desk.admin.get("/v1/audit/export").text


def test_a_new_password_needs_the_old_one_and_ends_the_other_sessions(desk, database):
    old, new = desk.users["officer"]["password"], "correct horse battery"
    here, there = desk.client(None), desk.client(None)
    assert [submit(client, "officer", old).status_code for client in (here, there)] == [303, 303]
    for change, status in [({"old": "wrong"}, 403), ({"new": "too short"}, 422), ({"new": old}, 422)]:
        cause = refusal(desk.officer.post("/v1/me/password", json={"old": old, "new": new} | change), status)
        assert old not in cause
    secret = here.cookies["trimtab_session"]
    officer = service.authenticate(database, secret, "session")
    sessions.change_password(database, user=officer, change=PasswordChange(old=old, new=new), keep=secret)
    assert [client.get("/log").status_code for client in (here, there)] == [200, 303]
    assert [submit(there, "officer", password).status_code for password in (old, new)] == [401, 303]
    ok(desk.officer.post("/v1/me/password", json={"old": new, "new": new * 2}))
    with pytest.raises(UnauthenticatedError):
        service.authenticate(database, secret, "session")
    assert desk.actions({"id": "officer"}).count("user.password_changed") == 2


@pytest.mark.parametrize("config", [{}, {"public_url": "https://desk.test"}], indirect=True)
def test_cookies_are_strict_and_signing_in_replaces_the_secret(desk, config):
    page = desk.nobody.get("/sign-in")
    before = page.headers["set-cookie"].partition(";")[0]
    form = {"name": "viewer", "password": desk.users["viewer"]["password"]}
    form["csrf"] = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
    session, device = desk.nobody.post("/sign-in", data=form, headers={"Cookie": before}).headers.get_list("set-cookie")
    for cookie in (page.headers["set-cookie"], session, device):
        assert {"HttpOnly", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))
        assert ("Secure" in cookie.split("; ")) == cookie.startswith("__Host-") == bool(config.public_url)
    sent = (before, session.partition(";")[0])
    assert [desk.nobody.get("/log", headers={"Cookie": each}).status_code for each in sent] == [303, 200]
    assert "single sign-on" not in page.text
    assert desk.nobody.get("/sign-in/sso").status_code == 404
