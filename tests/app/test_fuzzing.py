"""No request gets a 5xx, and none that is accepted leads to one. FUZZ_EXAMPLES=100 looks for longer.

Made-up ids and symbols would only ever meet 404s, so each odd value is laid over a request that is sound.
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

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))
EDGES = {
    "integer": [10**30],
    "number": [1e-320, 1e308, "1e999999"],
    "string": ["\x00", "\ud800"],
    "date": ["0001-01-01", "9999-12-31"],
    "date-time": ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"],
}


@pytest.fixture
def config(store):
    with notifying(store) as settings:
        yield settings


class Trials:
    def __init__(self, desk, scene):
        self.desk, self.new_scene, self.scene = desk, scene, None
        self.faults, self.statuses = [], Counter()
        self.document = ok(desk.nobody.get("/openapi.json"))

    def sound(self, call):
        if not (self.scene and self.scene.call == call):
            self.scene = self.new_scene(call, min(RULES[starred(call)]))
        return self.scene.body() if call.media_type else self.scene.query()

    def send(self, values):
        """As the body, or else as the query."""
        scene, kind = self.scene, self.scene.call.media_type
        if isinstance(values, dict) and isinstance(values.get("url"), str):
            values["url"] = f"{scene.hook_url}/{values['url']}"
        values = values if kind == "application/json" else as_fields(values)
        answers = [answer := scene.send(body=values) if kind else scene.send(query=values)]
        self.statuses[answer.status_code // 100] += 1
        if kind and answer.is_success:
            self.scene = None
            if scene.call.path == "/v1/portfolios" or "portfolio" in vars(scene):
                answers += self.aftermath(
                    vars(scene).get("portfolio") if scene.last_word != "portfolios" else ok(answer)
                )
        self.faults += [f"{scene.call} {values!a:.500}: {each.url}" for each in answers if each.is_server_error]

    def aftermath(self, portfolio):
        yield (proposed := self.desk.propose(portfolio))
        yield self.desk.viewer.get(f"/v1/portfolios/{portfolio['id']}/tracking")
        if proposed.is_success:
            yield self.desk.viewer.get(f"/v1/proposals/{proposed.json()['id']}/risk")
            yield self.desk.decide(proposed.json(), override=True)

    def check(self):
        assert not self.faults, "\n".join(self.faults)
        assert min(self.statuses[2], self.statuses[4]) > self.statuses.total() / 20, self.statuses


def as_fields(values):
    """What a query or a form can carry."""

    def text(value):
        return str(value).encode(errors="replace").decode()

    fields = values.items() if isinstance(values, dict) else ()
    return {text(k): list(map(text, v if isinstance(v, list) else [v])) for k, v in fields if k != "files"}


def inputs(call):
    """The schema of its body, or else of its query."""
    if call.media_type:
        return call.spec["requestBody"]["content"][call.media_type]["schema"]
    return {"properties": {p["name"]: p["schema"] for p in call.spec.get("parameters", []) if p["in"] == "query"}}


def blend(sound, drawn, data):
    """The sound value, with a few of the drawn one's parts in it."""
    if isinstance(sound, dict) and isinstance(drawn, dict) and drawn:
        chosen = data.draw(st.lists(st.sampled_from(list(drawn)), min_size=1, max_size=3))
        return sound | {key: blend(sound.get(key), drawn[key], data) for key in chosen}
    if isinstance(sound, list) and isinstance(drawn, list) and drawn:
        return [blend(sound[0], drawn[0], data)]
    return drawn if isinstance(drawn, dict | list | str | float | int) else None


def test_requests_that_schemathesis_draws_from_the_openapi_document(desk, scene):
    trials = Trials(desk, scene)
    schema = schemathesis.openapi.from_dict(trials.document)

    def fuzz(call, mode):
        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(schema[call.path][call.method].as_strategy(generation_mode=mode), st.data())
        def attempt(case, data):
            trials.send(blend(trials.sound(call), case.body if call.media_type else case.query, data))

        attempt()

    for call in calls(desk):
        for mode in GenerationMode if inputs(call) != {"properties": {}} else ():
            fuzz(call, mode)
    trials.check()


def edges(schema, named, place=()):
    """Each place in the schema, with each extreme of its type."""
    schema = named[schema["$ref"].rsplit("/", 1)[1]] if "$ref" in schema else schema
    for option in schema.get("anyOf", schema.get("oneOf", [])):
        yield from edges(option, named, place)
    for name, inner in schema.get("properties", {}).items():
        yield from edges(inner, named, (*place, name))
    for inner in filter(None, [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]):
        yield from (((*place, key), 1) for key in EDGES["string"])
        yield from edges({} if inner is True else inner, named, (*place, "A"))
    if "items" in schema:
        yield from edges(schema["items"], named, (*place, 0))
    yield from ((place, value) for value in EDGES.get(schema.get("format"), EDGES.get(schema.get("type"), [])))


def with_value(sound, place, value):
    if not place:
        return value
    if place[0] == 0:
        return [with_value(sound[0] if isinstance(sound, list) else None, place[1:], value)]
    sound = sound or {}
    return sound | {place[0]: with_value(sound.get(place[0]), place[1:], value)}


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_the_extremes_of_every_field_on_the_stricter_engine(desk, scene):
    trials = Trials(desk, scene)
    for call in calls(desk):
        for place, value in dict.fromkeys(edges(inputs(call), trials.document["components"]["schemas"])):
            trials.send(with_value(trials.sound(call), place, value))
    trials.check()
