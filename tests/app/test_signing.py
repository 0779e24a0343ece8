import json
from base64 import b64decode
from functools import partial

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from sqlalchemy import text

from tests.desk import at_once, ok, refusal
from trimtab.audit import keys, signing
from trimtab.errors import UnavailableError


def check_by_hand(checkpoint, key):
    statement = "trimtab checkpoint 1\n{log_id}\n{size}\n{head}\n{time}\n".format(**checkpoint)
    load_pem_public_key(key["pem"].encode()).verify(b64decode(checkpoint["signature"]), statement.encode())
    assert checkpoint["key_id"] == key["id"]


def test_checkpoints_and_receipts_can_be_checked_without_trimtab(desk):
    proposal = ok(desk.propose(desk.open()))
    refusal(desk.viewer.get(f"/v1/audit/receipts/{proposal['id']}"), 404)
    ok(desk.decide(proposal))
    ok(desk.fill(proposal))
    lines, key = desk.viewer.get("/v1/audit/export").text.splitlines(), desk.get("audit/key")
    checkpoint, receipt = desk.get("audit/checkpoint"), desk.get(f"audit/receipts/{proposal['id']}")
    hashes = [json.loads(line)["hash"] for line in lines]
    assert (checkpoint["log_id"], checkpoint["size"], checkpoint["head"]) == (hashes[0], len(lines), hashes[-1])
    assert receipt["lines"] == [line for line in lines if json.loads(line)["action"] == "proposal.approved"]
    assert receipt["checkpoint"]["head"] == json.loads(receipt["lines"][0])["hash"]
    check_by_hand(checkpoint, key)
    check_by_hand(receipt["checkpoint"], key)


def test_first_users_that_race_get_one_private_key(database, config):
    def first_use():
        with database.read() as session:
            return signing.checkpoint(session, config).key_id

    assert len(set(at_once(*[first_use] * 8))) == 1
    assert [(path.name, path.stat().st_mode & 0o777) for path in config.keys_folder.iterdir()] == [("audit.pem", 0o600)]


def test_of_replicas_with_their_own_keys_only_one_may_serve(database, config, tmp_path):
    def start(name):
        try:
            return keys.adopt(database, config.model_copy(update={"home": tmp_path / name}))
        except UnavailableError as error:
            return str(error)

    refused = [cause for cause in at_once(*(partial(start, name) for name in "abc")) if cause]
    assert ["Copy the keys folder" in cause for cause in refused] == [True, True]


@pytest.mark.parametrize("fault", ["lost", "damaged", "replaced elsewhere"])
def test_without_the_logs_key_approvals_go_on_and_nothing_is_signed(desk, database, config, tmp_path, fault):
    keys.adopt(database, config)
    if fault == "lost":
        config.signing_key_file.unlink()
    elif fault == "damaged":
        config.signing_key_file.write_text("nonsense")
    else:
        keys.replace(database, config.model_copy(update={"home": tmp_path / "other"}), actor="ada", reason="Leaked.")
    proposal = desk.approved(desk.open())
    receipt = desk.get(f"audit/receipts/{proposal['id']}")
    assert (len(receipt["lines"]), receipt["checkpoint"]) == (1, None)
    assert receipt["unsigned"] == refusal(desk.viewer.get("/v1/audit/checkpoint"), 503)
    key = keys.replace(database, config, actor="ada", reason="Lost.")
    check_by_hand(desk.get(f"audit/receipts/{proposal['id']}")["checkpoint"], dict(key))


def test_a_database_that_fails_after_an_approval_only_costs_the_receipt(desk, database, config):
    proposal = desk.approved(desk.open())
    assert signing.receipt_after_commit(database, config, proposal["id"]).checkpoint
    with database.write() as session:
        session.execute(text("ALTER TABLE audit_events RENAME TO away"))
    assert signing.receipt_after_commit(database, config, proposal["id"]) is None
