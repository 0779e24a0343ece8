"""Single sign-on, against the `oidc-provider` package."""

import json
import os
import re
import subprocess
import sys
from datetime import timedelta
from html import unescape
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from tests import servers
from tests import service as fixtures
from tests.desk import ok, refusal
from trimtab.auth import service, sso, tokens
from trimtab.auth.oidc import Identity
from trimtab.auth.schemas import NewToken
from trimtab.errors import ConflictError
from trimtab.settings import Settings

MODULES = Path(sys.prefix, "node", "node_modules")
ROLES = {"risk_officer": ["risk"], "manager": ["quants", "traders"]}
RITA = {"sub": "id-1", "preferred_username": "rita", "groups": ["risk", "canteen"]}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    """Its issuer, and the file that directs it."""
    node, scene = servers.program("node", "Node"), tmp_path_factory.mktemp("provider") / "scene.json"
    if not (MODULES / "oidc-provider").is_dir():
        servers.missing("oidc-provider")
    scene.write_text("{}")
    command = [node, Path(__file__).parents[1] / "provider.cjs", scene]
    environment = os.environ | {"NODE_PATH": str(MODULES)}
    with servers.running(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        yield next(line for line in process.stdout if line.startswith("http")).strip(), scene


@pytest.fixture
def config(request, store, provider, monkeypatch):
    """The public address must be known before the service starts."""
    listener, url = fixtures.listen("127.0.0.1", 0)
    monkeypatch.setattr(fixtures, "listen", lambda *_: (listener, url))
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    client = {"oidc_issuer": provider[0], "oidc_client_id": "trimtab", "oidc_client_secret": "the-clients-secret"}
    return Settings(database_url=store[0], public_url=url, oidc_roles=ROLES, **client | getattr(request, "param", {}))


@pytest.fixture
def approach(desk, provider):
    """A new browser, and the address to which the provider sends it back."""

    def go(person=RITA, next="/log", **scene):
        provider[1].write_text(json.dumps({"person": person} | scene))
        client = desk.client(None)
        form = client.get("/sign-in/sso", params={"next": next}, follow_redirects=True)
        resume = client.post(form.url).headers["location"]
        return client, httpx.URL(client.get(resume).headers["location"])

    return go


@pytest.fixture
def arrive(approach):
    def go(*person, **scene):
        client, back = approach(*person, **scene)
        return client, client.get(back)

    return go


def turned_away(client, answer, status):
    assert (answer.status_code, client.get("/log").status_code) == (status, 303), answer.text
    return unescape(re.search(r'role="alert">(.*?)</(?:p|div)>', answer.text, re.DOTALL)[1])


def user(desk, name):
    return next((each for each in ok(desk.admin.get("/v1/users"))["items"] if each["name"] == name), None)


def token_of(database, client):
    person = service.authenticate(database, client.cookies["trimtab_session"], "session")
    return tokens.create_token(database, user=person, request=NewToken(name="laptop")).token


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_browser_signs_in_under_the_content_security_policy(desk, provider, browser):
    provider[1].write_text(json.dumps({"person": RITA}))
    with browser.new_context(base_url=desk.url) as context:
        page, faults = context.new_page(), []
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto("/log")
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_role("button", name="Continue").click()
        expect(page).to_have_url(f"{desk.url}/log")
        expect(page.locator("body")).to_contain_text("rita")
        assert faults == []


def test_the_first_sign_in_makes_an_officer_who_can_approve(desk, database, arrive):
    client, answer = arrive()
    assert (answer.status_code, answer.headers["location"]) == (303, "/log")
    assert (user(desk, "rita")["kind"], user(desk, "rita")["roles"]) == ("sso", ["risk_officer"])
    assert set(desk.actions({"id": "rita"})) == {"user.created", "user.signed_in"}
    rita = desk.client(token_of(database, client))
    assert ok(desk.decide(ok(desk.propose(desk.open())), by=rita))["decided_by"] == "rita"
    assert arrive(next="//example.com")[1].headers["location"] == "/"


def test_roles_follow_the_provider_and_the_name_stays(desk, database, arrive):
    first = arrive()[0]
    rita = desk.client(token_of(database, first))
    ok(desk.post("deputies", rita, deputy="viewer", days=5))
    arrive(RITA | {"preferred_username": "officer", "groups": "traders"})
    assert [ok(each.get("/v1/me"))["roles"] for each in (rita, desk.viewer)] == [["manager"], ["viewer"]]
    refusal(desk.admin.post("/v1/users/rita/roles", json={"roles": ["viewer"]}), 409)
    refusal(desk.admin.post("/v1/users/rita/reset"), 409)
    assert "no group that has a role" in turned_away(*arrive(RITA | {"groups": []}), 403)
    assert (user(desk, "rita")["roles"], first.get("/log").status_code) == ([], 303)
    refusal(rita.get("/v1/me"), 401)


def test_a_token_pauses_a_week_after_the_providers_last_word(desk, database, arrive, set_time):
    rita = desk.client(token_of(database, arrive()[0]))
    set_time(timedelta(days=6))
    ok(rita.get("/v1/me"))
    set_time(timedelta(days=1))
    assert "signed in" in refusal(rita.get("/v1/me"), 401)
    arrive()
    ok(rita.get("/v1/me"))


def test_strangers_and_disabled_users_stay_out(desk, arrive, operator):
    turned_away(*arrive(RITA | {"groups": ["canteen", "risk_officer", "ris"]}), 403)
    assert user(desk, "rita") is None
    arrive()
    ok(desk.admin.post("/v1/users/rita/disable"))
    assert "disabled" in turned_away(*arrive(), 403)
    assert desk.actions({"id": "system:sign-in"}) == ["user.sign_in_failed"] * 2
    operator(service.enable_user, name="rita")
    assert arrive()[1].status_code == 303


def test_a_name_takes_no_account_over_and_only_the_operator_links_one(desk, database, config, arrive, operator):
    arrive()
    for name in ("officer", "OFFICER", "rita", "system:operator", "<b>\x00", None):
        cause = turned_away(*arrive(RITA | {"sub": "id-2", "preferred_username": name}), 409)
        assert "subject id-2" in cause
    with pytest.raises(ConflictError, match="already a user"):
        sso.sign_in(database, config, identity=Identity("https://other.test", "id-1", "rita", ["risk"]), address="")
    with pytest.raises(ConflictError, match="already has the account rita"):
        operator(sso.link_user, name="officer", issuer=config.oidc_issuer, subject="id-1")
    assert ok(desk.officer.get("/v1/me"))["kind"] == "local"
    operator(sso.link_user, name="officer", issuer=config.oidc_issuer, subject="id-2")
    refusal(desk.officer.get("/v1/me"), 401)
    assert ok(desk.client(token_of(database, arrive(RITA | {"sub": "id-2"})[0])).get("/v1/me"))["name"] == "officer"


def test_a_spoilt_id_token_is_refused(desk, arrive):
    for scene, cause in [
        ({"claims": {"iss": "https://other.test"}}, "iss"),
        ({"claims": {"aud": "another-client"}}, "aud"),
        ({"claims": {"exp": 1_000_000_000}}, "expired"),
        ({"claims": {"nonce": "another"}}, "nonce"),
        ({"claims": {"nonce": None}}, "nonce"),
        ({"claims": {"sub": "id-2"}}, "sub"),
        ({"claims": {}, "key": "foreign"}, "signature"),
        ({"claims": {}, "key": "none"}, "algorithm"),
        ({"deny": True}, "did not sign you in"),
    ]:
        assert cause in turned_away(*arrive(**scene), 401), scene
    assert user(desk, "rita") is None
    assert arrive(claims={})[1].status_code == 303


def test_an_answer_serves_once_and_only_the_browser_that_asked(desk, approach):
    (client, back), (other, its_back) = approach(), approach()
    flow, stranger = dict(client.cookies), desk.client(None)
    assert "another browser" in turned_away(stranger, stranger.get(back), 401)
    third, _ = approach()
    assert "another browser" in turned_away(third, third.get(back), 401)
    # With its own state, another browser still lacks the verifier.
    swapped = its_back.copy_set_param("code", approach()[1].params["code"])
    assert "invalid_grant" in turned_away(other, other.get(swapped), 401)
    assert client.get(back).status_code == 303
    again = stranger.get(back, headers={"Cookie": f"trimtab_sso={flow['trimtab_sso']}"})
    assert "invalid_grant" in turned_away(stranger, again, 401)


@pytest.mark.parametrize("config", [{"oidc_groups_claim": "realm.roles"}], indirect=True)
def test_groups_can_come_from_a_nested_claim_of_the_id_token(desk, arrive):
    arrive(claims={"realm": {"roles": ["quants"]}})
    assert user(desk, "rita")["roles"] == ["manager"]


@pytest.mark.parametrize("config", [{"oidc_client_secret": "a-wrong-secret"}], indirect=True)
def test_a_wrong_client_secret_is_named_and_not_shown(arrive):
    client, answer = arrive()
    assert "invalid_client" in turned_away(client, answer, 401)
    assert "a-wrong-secret" not in answer.text


def test_a_provider_that_is_down_or_has_another_name_leaves_the_local_form(desk, config):
    for issuer, status, cause in [
        (config.oidc_issuer.replace("localhost", "127.0.0.1"), 401, "issuer"),
        (f"{desk.url}/no-provider", 503, "cannot be reached"),
    ]:
        config.__dict__["oidc_issuer"] = issuer
        client = desk.client(None)
        assert cause in turned_away(client, answer := client.get("/sign-in/sso"), status)
        assert 'name="password"' in answer.text


def test_half_a_set_up_is_refused_at_the_start():
    with pytest.raises(ValidationError, match="TRIMTAB_PUBLIC_URL, TRIMTAB_OIDC_ROLES"):
        Settings(oidc_issuer="https://id.test", oidc_client_id="trimtab")
    whole = {"oidc_client_id": "trimtab", "public_url": "https://desk.test", "oidc_roles": ROLES}
    with pytest.raises(ValidationError, match="must begin with https"):
        Settings(oidc_issuer="http://id.test", **whole)
    with pytest.raises(ValidationError, match="oidc_roles"):
        Settings(oidc_issuer="https://id.test", **whole | {"oidc_roles": {"boss": ["all"]}})
