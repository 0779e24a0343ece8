import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.desk import refusal
from trimtab.audit import service as audit
from trimtab.audit.chain import BLOCK

NOON = datetime(2020, 3, 2, 12, tzinfo=UTC)


def test_every_mix_of_filters_finds_what_a_scan_of_the_export_does_even_if_clocks_went_back(desk, database, set_time):
    draw = random.Random(0)
    values = {"actor": ["ann", "bob"], "action": ["a.made", "a.ended"], "subject": ["x", "y", "z"]}
    for number in range(60):
        set_time(NOON + timedelta(hours=number + draw.randint(-20, 20)))
        with database.write() as session:
            for _ in range(draw.choice([1, 1, 200])):
                audit.record(session, *map(draw.choice, values.values()))
    log = [json.loads(line) for line in desk.viewer.get("/v1/audit/export").text.splitlines()]
    assert len(log) > 3 * BLOCK
    sizes = set()
    for _ in range(40):
        equal = {name: draw.choice(options) for name, options in values.items() if draw.random() < 0.4}
        ends = sorted(event["time"] for event in draw.sample(log, 2))
        period = {name: end for name, end in zip(("since", "until"), ends, strict=True) if draw.random() < 0.7}
        expected = [
            event["seq"]
            for event in log
            if equal.items() <= event.items() and period.get("since", "") <= event["time"] < period.get("until", "9")
        ]
        order, found, page = draw.choice(["oldest", "newest"]), [], {}
        while page is not None:
            answer = desk.get("audit", **equal, **period, **page, order=order, limit=500)
            found += [event["seq"] for event in answer["items"]]
            page = answer["next"] and {"cursor": answer["next"]}
        assert found == sorted(expected, reverse=order == "newest")
        sizes.add(len(found))
    assert max(sizes) > 500


def test_times_take_any_offset_and_default_to_utc(desk, database, set_time):
    set_time(NOON)
    with database.write() as session:
        audit.record(session, "ann", "a.made", "x")
    for since, count in (("2020-03-02", 1), ("2020-03-02T13:00+01:00", 1), ("2020-03-02T12:00:01", 0)):
        assert len(desk.get("audit", since=since, until="2020-03-03")["items"]) == count


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_bad_period_is_refused(desk):
    for period in (
        {"since": "soon"},
        {"since": "0001-01-01T00:00+05:00"},
        {"since": "2021-01-02", "until": "2021-01-01"},
    ):
        assert "since" in refusal(desk.viewer.get("/v1/audit", params=period), 422)
