import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from sqlalchemy import text

from tests.desk import ROLES, ok, refusal
from trimtab.audit import chain, reading
from trimtab.audit import service as audit


def log(database, **data):
    with database.write() as session:
        audit.record(session, "someone", "thing.happened", "thing", **data)


def verified(lines):
    found = chain.verify((line, None) for line in lines)
    return found.events, bool(found.fault)


def test_concurrent_writers_never_fork_the_chain(database):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: log(database, number=number), range(600)))
    found = reading.verify(database)
    assert (found.events, found.fault) == (len(ROLES) + 600, None)


def test_an_export_keeps_any_text_and_can_be_checked_without_trimtab(desk, database):
    awkward = 'Ünï "quoted"\n\u2028\x00 ,"hash":"x"}'
    log(database, reason=awkward, number=0.1)
    lines, previous = desk.viewer.get("/v1/audit/export").text.splitlines(), "0" * 64
    for line in lines:
        assert json.loads(line)["previous"] == previous
        previous = sha256((line.rpartition(',"hash":')[0] + "}").encode()).hexdigest()
        assert json.loads(line)["hash"] == previous
    assert desk.get("audit", order="newest")["items"][0]["data"] == {"reason": awkward, "number": 0.1}


def test_the_first_bad_entry_is_found(database):
    lines = "".join(reading.export(database)).splitlines()[:5]
    resealed = json.loads(lines[2]) | {"actor": "mallory"}
    del resealed["hash"]
    assert verified(lines) == (5, False)
    assert verified([*lines[:2], lines[2].replace("second", "beyond"), *lines[3:]]) == (2, True)
    assert verified([*lines[:2], chain.seal(resealed)[0], *lines[3:]]) == (3, True)
    assert verified(lines[:2] + lines[3:]) == (2, True)
    assert verified([lines[0], lines[2], lines[1]]) == (1, True)
    assert verified(lines[1:]) == (0, True)
    assert verified([*lines[:4], lines[4][:-9]]) == (4, True)


def test_nothing_changes_while_the_log_cannot_be_written(desk, database):
    proposal = ok(desk.propose(desk.open()))
    with database.write() as session:
        session.execute(text("ALTER TABLE audit_events RENAME TO away"))
    assert "audit log" in refusal(desk.decide(proposal), 503)
    refusal(desk.decide(proposal, by=desk.manager), 503)
    refusal(desk.propose({"id": proposal["portfolio_id"]}), 503)
    assert [(item["id"], item["state"]) for item in desk.get("proposals")["items"]] == [(proposal["id"], "pending")]
