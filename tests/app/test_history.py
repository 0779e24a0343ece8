import io
import json
from datetime import UTC, datetime
from hashlib import sha256
from zipfile import ZipFile

from cryptography.hazmat.primitives.serialization import load_pem_public_key

from tests.browser import MARKUP
from tests.desk import ok, refusal
from tests.markets import random_walks, table
from trimtab.audit import keys
from trimtab.audit.checkpoints import Receipt


def test_a_trade_is_found_by_portfolio_symbol_and_any_of_its_days(desk, set_time):
    def on(day):
        set_time(datetime(2024, 1, day, 12, tzinfo=UTC))

    def found(**query):
        return [(each["symbol"], each["quantity"], each["filled"]) for each in desk.get("trades", **query)["items"]]

    on(5)
    prices = table(Fb=[100] * 3, X=[50] * 3)
    portfolio, other = (desk.open(prices, terms={"cost_bps": 0}, cash=cash) for cash in (100_000, 1000))
    ok(desk.decide(ok(desk.propose(other)), "reject"))
    proposal = desk.approved(portfolio)
    on(8)
    ok(desk.fill(proposal, [{"symbol": "Fb", "side": "buy", "quantity": 200, "price": 100}], final=True))
    ok(desk.post(f"datasets/{portfolio['dataset_id']}/renames", symbol="Fb", to="META"))

    bought = [("Fb", "500", "200")]
    assert found(symbol="FB") == found(symbol="meta", unapproved=True) == bought
    assert found(symbol="fb", unapproved=True) == [*bought, ("Fb", "5", "0")]
    assert found(portfolio_id=other["id"]) == []
    days = [day for day in range(2, 11) if found(symbol="fb", start=f"2024-01-{day:02}", end=f"2024-01-{day:02}")]
    assert days == [4, 5, 6, 7, 8]
    first = desk.get("trades", limit=1)
    assert (first["items"][0]["proposal"]["decided_by"], first["items"][0]["symbol"]) == ("officer", "X")
    assert found(cursor=first["next"]) == bought
    refusal(desk.viewer.get("/v1/trades?start=2024-02-01&end=2024-01-01"), 422)


def test_a_pack_holds_the_whole_decision_as_the_log_has_it(desk, work):
    portfolio = desk.open(random_walks(220), name=MARKUP)
    model_id = work(portfolio, agent="inverse-volatility")["model_id"]
    ok(desk.judge(model_id, override=True))
    first = ok(desk.propose(portfolio))
    proposal = ok(desk.decide(first, "amend", digest=first["digest"], weights={"A": 0.1}, reason="Less of A."))
    ok(desk.decide(proposal, by=desk.second, reason=MARKUP))
    ok(desk.fill(proposal))

    answer = desk.viewer.get(f"/v1/proposals/{proposal['id']}/pack.zip")
    with ZipFile(io.BytesIO(answer.content)) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert sha256(files["proposal.json"].encode()).hexdigest() == proposal["digest"]
    assert sha256(files[f"amended/{first['id']}.json"].encode()).hexdigest() == first["digest"]
    assert len(json.loads(files["outcome.json"])["fills"]) == 4
    assert json.loads(files["model.json"])["id"] == model_id
    assert json.loads(files["risk.json"])["proposed"]["volatility"] > 0
    lines = files["log.jsonl"].splitlines()
    assert set(lines) <= set(desk.viewer.get("/v1/audit/export").text.splitlines())
    told = {
        "portfolio.opened",
        "model.approved",
        "proposal.amended",
        "proposal.approved",
        "mandate.ratified",
        "fills.booked",
    }
    assert told <= {json.loads(line)["action"] for line in lines}
    assert json.loads(files["checkpoint.json"])["size"] >= json.loads(lines[-1])["seq"]
    receipt = Receipt.model_validate_json(files["receipt.json"])
    assert receipt.checkpoint.is_signed_by(load_pem_public_key(desk.get("audit/key")["pem"].encode()))
    approval = json.loads(receipt.lines[-1])
    assert (approval["hash"], approval["data"]["digest"]) == (receipt.checkpoint.head, proposal["digest"])
    summary = files["summary.html"]
    assert ("Approved by second" in summary, "Less of A." in summary, MARKUP in summary) == (True, True, False)
    assert "is not ready" in summary
    assert "What it amends comes from the model" in summary
    assert desk.events(proposal)[-1]["data"]["digest"] == sha256(answer.content).hexdigest()


def test_a_pack_is_still_made_without_the_signing_key_and_says_so(desk, database, config):
    keys.adopt(database, config)
    proposal = desk.approved(desk.open())
    config.signing_key_file.unlink()
    with ZipFile(io.BytesIO(desk.viewer.get(f"/v1/proposals/{proposal['id']}/pack.zip").content)) as archive:
        assert "checkpoint.json" not in archive.namelist()
        assert "signing key" in archive.read("summary.html").decode()
