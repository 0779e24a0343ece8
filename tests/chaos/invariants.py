"""Sets what the clients were told beside what is stored. It shares no code with the service.

Each check yields what it finds wrong.
"""

import csv
import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256

from tests.chaos.clients import CASH, ENDED, Call

OFFICERS = ("officer", "second", "both")
DECISIONS = {
    "approve proposals": {"proposal.approved", "proposal.endorsed"},
    "reject proposals": {"proposal.rejected"},
    "cancel proposals": {"proposal.cancelled"},
    "amend proposals": {"proposal.amended"},
    "approve models": {"model.approved"},
    "reject models": {"model.rejected"},
    "halt": {"halt.started", "halt.repeated"},
    "resume halts": {"halt.ended"},
}
COMES_FROM = {
    "approved": "pending",
    "rejected": "pending",
    "lapsed": "pending",
    "filled": "approved",
    "cancelled": "approved",
}


@dataclass
class Record:
    calls: list[Call]
    lines: list[str]
    proposals: dict[str, dict]
    fills: list[dict]
    portfolios: dict[str, dict]
    jobs: dict[str, dict]
    models: list[dict]
    saved_fits: list[dict]

    @classmethod
    def of(cls, stack, team):
        def by_id(rows):
            return {row["id"]: row for row in rows}

        return cls(
            portfolios=by_id(team.get(f"portfolios/{each}") for each in (team.quiet, *team.portfolios)),
            calls=team.calls,
            lines=[row["line"] for row in stack.sql("SELECT line FROM audit_events ORDER BY seq")],
            proposals=by_id(stack.sql("SELECT id, portfolio_id, state, digest, amends FROM proposals")),
            fills=stack.sql("SELECT proposal_id, symbol, side, quantity, price, fee FROM fills"),
            jobs=by_id(stack.sql("SELECT id, kind, state, attempt, handed_back, model_id, error FROM jobs")),
            models=stack.sql("SELECT id, job_id, recipe, dataset_version, digest, curves FROM models"),
            saved_fits=stack.sql("SELECT job_id FROM saved_fits"),
        )

    def events(self, *actions):
        events = map(json.loads, self.lines)
        return [event for event in events if not actions or event["action"] in actions]

    def told(self, *what):
        return [call for call in self.calls if call.what in what and call.acknowledged]

    def doubts(self, what):
        return sum(call.in_doubt for call in self.calls if call.what == what)


def proposals_are_kept(record):
    logged = Counter((event["subject"], event["data"]["digest"]) for event in record.events("proposal.created"))
    for call in record.told("propose", "amend proposals"):
        if record.proposals.get(call.answer["id"], {}).get("digest") != call.answer["digest"]:
            yield f"proposal {call.answer['id']} was acknowledged, and is lost or changed"
    if logged != Counter((key, row["digest"]) for key, row in record.proposals.items()):
        yield "the stored proposals are not those that the log shows as created, once each"
    requested = {key for key, row in record.proposals.items() if not row["amends"]}
    if len(requested - {call.answer["id"] for call in record.told("propose")}) > record.doubts("propose"):
        yield "there are more proposals than requests: a retry counted twice"


def decisions_are_kept(record):
    logged, lines = defaultdict(list), set(record.lines)
    for event in record.events(*set().union(*DECISIONS.values())):
        logged[event["data"]["reason"]].append(event)
    for call in record.calls:
        if call.what not in DECISIONS:
            continue
        found = [each for each in logged.pop(call.body["reason"], []) if each["action"] in DECISIONS[call.what]]
        # A halt that is sent again is logged again, as a repeat.
        most = len(call.statuses) if call.what == "halt" else 1
        if not call.acknowledged <= len(found) <= most * (call.acknowledged or call.in_doubt):
            yield f"{call.what} {call.subject} got {call.statuses}, and is logged {len(found)} times"
        if any(each["actor"] != call.user for each in found):
            yield f"{call.what} {call.subject} is logged under another's name"
        if call.acknowledged and not set((call.answer.get("receipt") or {}).get("lines", [])) <= lines:
            yield f"the receipt of {call.subject} quotes an entry that the log lacks"
    for reason in logged:
        yield f"nobody sent the decision {reason!r}"


def fills_are_kept(record):
    def trade(proposal, fill):
        return proposal, fill["symbol"], fill["side"], *(Decimal(fill[name]) for name in ("quantity", "price", "fee"))

    stored = Counter(trade(fill["proposal_id"], fill) for fill in record.fills)
    booked = record.events("fills.booked", "fills.late")
    if stored != Counter(trade(event["subject"], fill) for event in booked for fill in event["data"]["fills"]):
        yield "the stored fills are not those that the log shows"
    sent = {trade(call.subject, call.body["fills"][0]): call for call in record.calls if call.what == "fill"}
    for each in sent.keys() | stored.keys():
        call = sent.get(each)
        if not call or not call.acknowledged <= stored[each] <= (call.acknowledged or call.in_doubt):
            yield f"the fill {each} got {call and call.statuses}, and is booked {stored[each]} times"
    books = {key: Counter(cash=Decimal(CASH)) for key in record.portfolios}
    for proposal, symbol, side, quantity, price, fee in stored.elements():
        bought = quantity if side == "buy" else -quantity
        if row := record.proposals.get(proposal):
            books[row["portfolio_id"]].update({symbol: bought, "cash": -bought * price - fee})
    for key, shown in record.portfolios.items():
        held = Counter({name: Decimal(x) for name, x in (shown["positions"] | {"cash": shown["cash"]}).items()})
        if held != books[key]:
            yield f"the books of {key} show {held}, and its fills come to {books[key]}"


def the_chain_is_whole(record):
    previous = "0" * 64
    for seq, line in enumerate(record.lines, 1):
        event, digest = json.loads(line), sha256((line.rpartition(',"hash":')[0] + "}").encode()).hexdigest()
        if (event["seq"], event["previous"], event["hash"]) != (seq, previous, digest):
            yield f"the chain breaks at entry {seq}"
            return
        previous = digest


def orders_leave_only_when_approved(record):
    contents, signers, live, halted, released = {}, defaultdict(set), set(), set(), defaultdict(list)
    for event in record.events():
        action, subject, data = event["action"], event["subject"], event["data"]
        if action == "proposal.created":
            contents[subject] = data["content"] | {"digest": data["digest"]}
        elif action in ("proposal.endorsed", "proposal.approved"):
            content = contents.get(subject, {})
            if data["digest"] == content.get("digest") and event["actor"] in set(OFFICERS) - {content["requested_by"]}:
                signers[subject].add(event["actor"])
            if action == "proposal.approved" and content and len(signers[subject]) >= _officers_needed(content):
                live.add(subject)
        elif action in ("proposal.filled", "proposal.cancelled"):
            live.discard(subject)
        elif action in ("halt.started", "halt.ended"):
            (halted.add if action == "halt.started" else halted.discard)(subject)
        elif action == "orders.released":
            released[subject].append(_orders(data["orders"]))
            if subject not in live or contents[subject]["portfolio_id"] in halted:
                yield f"entry {event['seq']} released {subject} with no valid approval, or in a halt"
                continue
            approved = {(symbol, side): quantity for symbol, side, quantity in _orders(contents[subject]["orders"])}
            if any(quantity > approved.get((symbol, side), 0) for symbol, side, quantity in released[subject][-1]):
                yield f"entry {event['seq']} released more than was approved"
    for call in record.told("release"):
        if (file := _orders(csv.DictReader(call.answer.splitlines()))) in released[call.subject]:
            released[call.subject].remove(file)
        else:
            yield f"a client holds orders of {call.subject} whose release is not logged"


def one_order_set_is_live(record):
    states, portfolio_of, open_ones = {}, {}, defaultdict(set)
    for event in record.events("proposal.created", *(f"proposal.{state}" for state in COMES_FROM)):
        subject, to = event["subject"], event["action"].removeprefix("proposal.")
        if to == "created":
            states[subject], portfolio_of[subject] = "pending", event["data"]["content"]["portfolio_id"]
        elif states.get(subject) == COMES_FROM[to]:
            states[subject] = to
        else:
            yield f"entry {event['seq']} makes {subject} {to}, and it was {states.get(subject)}"
            continue
        own = open_ones[portfolio_of[subject]]
        (own.add if states[subject] in ("pending", "approved") else own.discard)(subject)
        if len(own) > 1:
            yield f"at entry {event['seq']}, {portfolio_of[subject]} had two open proposals"
    if states != {key: row["state"] for key, row in record.proposals.items()}:
        yield "the proposals' states are not those that the log leads to"


def jobs_end_once(record):
    steps, models = defaultdict(list), defaultdict(list)
    for event in record.events():
        if event["action"].startswith("job."):
            steps[event["subject"]].append(event["action"].removeprefix("job."))
    for model in record.models:
        models[model["job_id"]].append(model["id"])
    submitted = {call.answer["id"] for call in record.told("submit")}
    for key in submitted - record.jobs.keys():
        yield f"job {key} was acknowledged, and is lost"
    if sum(job["kind"] != "card" for job in record.jobs.values()) > len(submitted) + record.doubts("submit"):
        yield "there are more jobs than requests: a retry counted twice"
    cancelled = {call.subject for call in record.told("cancel jobs")}
    for key, job in record.jobs.items():
        ends = [step for step in steps[key] if step in ENDED]
        if ends != [job["state"]] or steps[key][-1:] != ends or (key in cancelled and ends != ["cancelled"]):
            yield f"job {key} is {job['state']}, after {steps[key]}"
        if models[key] != [job["model_id"]] * (job["kind"] == "train" and job["state"] == "succeeded"):
            yield f"job {key} is {job['state']}, and has the models {models[key]}"
        lost, error = steps[key].count("started") - job["handed_back"], job["error"] or ""
        excused = (lost == 3 and "3 attempts" in error) or (job["kind"] == "card" and "damaged" in error)
        if lost > 3 or (job["state"] == "failed" and not excused):
            yield f"job {key} is {job['state']} after {lost} attempts: {error}"
    if record.saved_fits:
        yield "checkpoints outlive their jobs"


def interrupted_training_gives_the_same_model(record):
    """The same in its final weights, and in the test that its earlier fits traded."""
    results = defaultdict(set)
    for model in record.models:
        results[model["recipe"], model["dataset_version"]].add((model["digest"], model["curves"]))
    for recipe, digests in results.items():
        if len(digests) > 1:
            yield f"{recipe} gave {len(digests)} different models"


def errors_are_only_503(record):
    for call in record.calls:
        if any(status and status >= 500 and status != 503 for status in call.statuses):
            yield f"{call.what} {call.subject} got {call.statuses}"


def there_was_work_to_check(record):
    for what in ("propose", "approve proposals", "release", "fill", "submit", "approve models"):
        if not record.told(what):
            yield f"no client's {what} was ever acknowledged"


CHECKS = (
    proposals_are_kept,
    decisions_are_kept,
    fills_are_kept,
    the_chain_is_whole,
    orders_leave_only_when_approved,
    one_order_set_is_live,
    jobs_end_once,
    interrupted_training_gives_the_same_model,
    errors_are_only_503,
    there_was_work_to_check,
)


def _orders(rows):
    return sorted((row["symbol"], row["side"], Decimal(row["quantity"])) for row in rows)


def _officers_needed(content):
    size = sum(Decimal(order["quantity"]) * Decimal(order["price"]) for order in content["orders"])
    return 1 + ((above := content["mandate"]["two_officers_above"]) is not None and size > Decimal(above))
