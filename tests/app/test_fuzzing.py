"""Schemathesis draws requests from the OpenAPI document, valid and not. None may get a 5xx, then or afterwards.

Drawn ids and symbols would only ever meet 404s, so each drawn part is laid over a request that is sound.
"""

import os
from collections import Counter

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.calls import calls, notifying
from tests.desk import ok
from tests.roles import RULES, starred

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))
EDGES = st.sampled_from(
    [0, -1, 1e-320, 1e308, 10**30, "1e999999", "1e-999999", "0." + "1" * 60, "\x00", "\ud800", "0001-01-01", "9999-12-31"]
)


@pytest.fixture
def config(store):
    with notifying(store) as settings:
        yield settings


def blend(sound, drawn, data):
    """Some of the sound value, and some of the drawn one, down to the leaves."""
    if isinstance(sound, dict) and isinstance(drawn, dict):
        chosen = data.draw(st.lists(st.sampled_from(list(sound | drawn) or [""]), min_size=1, max_size=2))
        return sound | {key: blend(sound.get(key), drawn.get(key, {}), data) for key in chosen}
    if isinstance(sound, list):
        return [blend(sound[0], drawn[0] if isinstance(drawn, list) and drawn else {}, data)]
    return data.draw(EDGES) if drawn == {} or data.draw(st.integers(0, 3)) == 3 else drawn


def as_fields(values):
    """What a query or a form can carry."""
    fields = {str(key): value if isinstance(value, list) else [value] for key, value in values.items()}
    return {text(key): [text(each) for each in value] for key, value in fields.items() if key != "files"}


def text(value):
    return str(value).encode(errors="replace").decode()


def aftermath(desk, scene, answer):
    """What was accepted must not break what follows from it."""
    made = answer.json().get("id", "")
    if scene.call.path == "/v1/portfolios" or "portfolio" in vars(scene):
        portfolio = made if scene.call.path == "/v1/portfolios" else scene.portfolio_id
        yield (proposed := desk.propose({"id": portfolio}))
        for part in ("", "/tracking", "/breakers"):
            yield desk.viewer.get(f"/v1/portfolios/{portfolio}{part}")
        if proposed.is_success:
            yield desk.viewer.get(f"/v1/proposals/{proposed.json()['id']}/risk")
            yield desk.decide(proposed.json(), override=True)


def test_no_request_gets_a_5xx(desk, scene):
    schema = schemathesis.openapi.from_dict(ok(desk.nobody.get("/openapi.json")))
    faults, statuses = {}, Counter()
    for call in calls(desk):
        operation = schema[call.path][call.method]
        if not (call.media_type or any(each["in"] == "query" for each in call.spec.get("parameters", []))):
            continue
        scenes = [scene(call, min(RULES[starred(call)]))]

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]), st.data())
        def attempt(case, data):
            current = scenes[-1]
            body = blend(current.body(), case.body, data) if call.media_type else None
            if isinstance(body, dict) and isinstance(body.get("url"), str):
                body["url"] = f"{current.hook_url}/{body['url']}"
            query = case.query if isinstance(case.query, dict) else {}
            query = as_fields(blend({}, query, data)) if call.method == "GET" else {}
            if call.media_type == "multipart/form-data":
                body = as_fields(body if isinstance(body, dict) else {})
            elif isinstance(body, bytes | schemathesis.core.NotSet):
                body = []
            answers = [answer := current.send(body, query=query)]
            statuses[answer.status_code] += 1
            if call.method == "POST" and answer.is_success:
                answers += aftermath(desk, current, answer)
                scenes.append(scene(call, current.caller))
            for each in answers:
                if each.is_server_error:
                    faults[str(call), each.url.path.rsplit("/")[-1][:3]] = f"{each.url}: {body!r:.600}"

        attempt()
    assert not faults, "\n".join(f"{call}: {what}" for (call, _), what in faults.items())
    assert min(sum(statuses[status] for status in (200, 201, 202)), statuses[422]) > statuses.total() / 10, statuses
