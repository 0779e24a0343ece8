import json

import pytest
from starlette.exceptions import HTTPException

from tests.desk import ok, refusal
from tests.markets import random_walks
from trimtab.gateway.bodies import check_json

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def store(new_sqlite):
    """The gateway is the same on either engine."""
    return new_sqlite()


@pytest.fixture
def bug(monkeypatch):
    def fail(*_):
        raise RuntimeError("the inner workings")

    monkeypatch.setattr("trimtab.web.Paging.of", fail)


def test_every_kind_of_answer_has_strict_headers_and_an_id_of_its_own(desk, bug):
    paths = ["/v1/me", "/sign-in", "/", "/nowhere", "/v1/datasets", "/v1/audit/export", "/static/trimtab.css"]
    answers = [desk.viewer.get(path) for path in paths] + [desk.nobody.get("/v1/me")]
    assert [answer.status_code for answer in answers] == [200, 200, 303, 404, 500, 200, 200, 401]
    assert len({answer.headers["X-Request-ID"] for answer in answers}) == len(answers)
    for answer in answers:
        policy = dict(part.split(" ", 1) for part in answer.headers["Content-Security-Policy"].split("; "))
        assert (policy["default-src"], policy["frame-ancestors"], "script-src" in policy) == ("'self'", "'none'", False)
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert (answer.headers["Cache-Control"] == "no-store") == ("static" not in answer.url.path)
        assert "Strict-Transport-Security" not in answer.headers


def test_static_files_are_sent_once(desk):
    tag = desk.nobody.get("/static/trimtab.css").headers["ETag"]
    assert desk.nobody.get("/static/trimtab.css", headers={"If-None-Match": tag}).status_code == 304


def test_behind_tls_browsers_are_told_to_keep_to_it(desk):
    answer = desk.nobody.get("/healthz", headers={"X-Forwarded-Proto": "https"})
    assert answer.headers["Strict-Transport-Security"] == "max-age=31536000"


def test_a_bug_answers_with_the_requests_id_and_nothing_of_its_cause(desk, bug, caplog):
    answer = desk.viewer.get("/v1/datasets")
    assert "inner workings" not in refusal(answer, 500)
    assert answer.json()["request_id"] == answer.headers["X-Request-ID"]
    assert "inner workings" in caplog.text


@pytest.mark.parametrize(("given", "kept"), [("9f1c2d3e-proxy-1", True), ('"}{"level": "x', False), ("a" * 65, False)])
def test_a_proxys_id_is_kept_if_it_is_plain(desk, given, kept):
    assert (desk.nobody.get("/healthz", headers={"X-Request-ID": given}).headers["X-Request-ID"] == given) == kept


@pytest.mark.parametrize("config", [{"requests_per_minute": 5}], indirect=True)
def test_one_callers_haste_is_refused_and_holds_up_nobody_else(desk):
    ok(desk.officer.get("/v1/me"))
    answers = [desk.viewer.get("/v1/me") for _ in range(7)]
    assert [answer.status_code for answer in answers] == [200] * 6 + [429]  # the first counts against the address
    assert "more than 5 requests in a minute from this user" in refusal(answers[-1], 429)
    assert 1 <= int(answers[-1].headers["Retry-After"]) <= 60

    guesses = [desk.client(f"trimtab_guess{number}").get("/v1/me").status_code for number in range(5)]
    assert guesses == [401] * 3 + [429] * 2
    ok(desk.officer.get("/v1/me"))
    ok(desk.nobody.get("/readyz"))


@pytest.mark.parametrize("config", [{"upload_megabytes": 6}], indirect=True)
def test_the_upload_limit_goes_by_the_bodys_type_and_only_users_may_send_much(desk):
    large = random_walks().to_csv() + "\n" * 5_000_000
    ok(desk.upload(large))
    assert "6 MB" in refusal(desk.upload(large * 2), 413)
    assert "4 MB" in refusal(desk.manager.post("/v1/portfolios", content=large, headers=JSON), 413)
    # This page reads a form from anyone.
    assert desk.nobody.post("/sign-in", files={"files": ("a.csv", "a")}).status_code == 403
    assert desk.nobody.post("/sign-in", files={"files": ("a.csv", large)}).status_code == 401
    assert desk.nobody.post("/sign-in", files={"files": ("a.csv", large * 2)}).status_code == 413


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("depth", [33, 500, 100_000])
def test_deep_json_is_refused(desk, depth, encoding):
    body = ('{"a":' * depth + "1" + "}" * depth).encode(encoding)
    assert "nested more than 32" in refusal(desk.manager.post("/v1/jobs", content=body, headers=JSON), 422)


def test_brackets_in_text_are_no_nesting():
    check_json(bytearray(json.dumps({"reason": "[{" * 100}).encode()))
    check_json(bytearray(b"[" * 32 + b"]" * 32))
    with pytest.raises(HTTPException):
        check_json(bytearray(b"[" * 33 + b"]" * 33))


def test_a_symbol_given_twice_is_refused_and_not_taken_at_its_last_quantity(desk):
    dataset = ok(desk.upload(random_walks()))["id"]
    body = f'{{"name": "P", "dataset_id": "{dataset}", "cash": 1, "positions": {{"A": 10, "A": 5}}}}'
    assert "'A' twice" in refusal(desk.manager.post("/v1/portfolios", content=body, headers=JSON), 422)
