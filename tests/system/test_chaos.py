"""The short form of `make chaos`: each kind of fault once. Then its record is falsified, to try its checks."""

import json
from copy import deepcopy

from tests.chaos import invariants as checks
from tests.chaos.faults import KINDS
from tests.chaos.run import run


def rewrite(record, action, change, subject=None):
    """Put what `change` makes of the first such entry in its place."""
    event = next(each for each in record.events(action) if subject in (None, each["subject"]))
    record.lines[event["seq"] - 1 : event["seq"]] = [json.dumps(each) for each in change(event)]


def dropped(action, subject=lambda _: None):
    return lambda record: rewrite(record, action, lambda _: [], subject(record))


def doubled(action):
    return lambda record: rewrite(record, action, lambda event: [event, event])


def released(record):
    return record.told("release")[0].subject


def approved_by_its_requester(record):
    requester = next(x for x in record.events("proposal.created") if x["subject"] == released(record))["actor"]
    rewrite(record, "proposal.approved", lambda event: [event | {"actor": requester}], released(record))


def released_in_a_halt(record):
    halt = {"action": "halt.started", "subject": record.proposals[released(record)]["portfolio_id"], "data": {}}
    rewrite(record, "orders.released", lambda event: [halt, event], released(record))


def proposed_twice(record):
    for number in range(record.doubts("propose") + 1):
        record.proposals[f"twin {number}"] = {"digest": "", "amends": None}


def book_short(record):
    next(iter(record.portfolios.values()))["cash"] = "1"


def left_running(record):
    next(iter(record.jobs.values()))["state"] = "running"


def refused_yet_logged(record):
    record.told("approve proposals")[0].statuses = [409]


LIES = [
    (lambda r: r.proposals.pop(r.told("propose")[0].answer["id"]), checks.proposals_are_kept, "is lost"),
    (dropped("proposal.created"), checks.proposals_are_kept, "once each"),
    (proposed_twice, checks.proposals_are_kept, "counted twice"),
    (dropped("model.approved"), checks.decisions_are_kept, "logged 0 times"),
    (dropped("model.approved"), checks.decisions_are_kept, "receipt"),
    (doubled("proposal.approved"), checks.decisions_are_kept, "logged 2 times"),
    (refused_yet_logged, checks.decisions_are_kept, "got [409]"),
    (lambda r: r.fills.clear(), checks.fills_are_kept, "booked 0 times"),
    (lambda r: r.fills.append(r.fills[0]), checks.fills_are_kept, "booked 2 times"),
    (dropped("fills.booked"), checks.fills_are_kept, "not those that the log shows"),
    (book_short, checks.fills_are_kept, "its fills come to"),
    (dropped("job.started"), checks.the_chain_is_whole, "breaks"),
    (approved_by_its_requester, checks.the_chain_is_whole, "breaks"),
    (approved_by_its_requester, checks.orders_leave_only_when_approved, "no valid approval"),
    (dropped("proposal.approved", released), checks.orders_leave_only_when_approved, "no valid approval"),
    (released_in_a_halt, checks.orders_leave_only_when_approved, "in a halt"),
    (lambda r: r.calls.extend([r.told("release")[0]] * 99), checks.orders_leave_only_when_approved, "not logged"),
    (dropped("proposal.cancelled"), checks.one_order_set_is_live, "two open proposals"),
    (doubled("proposal.approved"), checks.one_order_set_is_live, "it was approved"),
    (doubled("job.succeeded"), checks.jobs_end_once, "'succeeded', 'succeeded'"),
    (left_running, checks.jobs_end_once, "is running"),
    (lambda r: r.jobs.pop(r.told("submit")[0].answer["id"]), checks.jobs_end_once, "is lost"),
    (lambda r: r.models.append(r.models[0]), checks.jobs_end_once, "has the models"),
    (lambda r: r.models.append(r.models[0] | {"curves": ""}), checks.interrupted_training_gives_the_same_model, "gave"),
    (lambda r: r.calls[0].statuses.insert(0, 500), checks.errors_are_only_503, "500"),
    (lambda r: r.calls.clear(), checks.there_was_work_to_check, "ever acknowledged"),
]


def test_nothing_is_lost_or_let_through_under_each_kind_of_fault_and_each_check_can_fail(tmp_path):
    outcome = run(tmp_path, len(KINDS), seed=0)
    print(*outcome.figures(), sep="\n")
    assert (sorted(outcome.faults), outcome.violations) == (sorted(KINDS), [])
    assert any(event["data"]["saved_fits"] for event in outcome.record.events("job.started"))

    assert {check for _, check, _ in LIES} == set(checks.CHECKS)
    for falsify, check, finding in LIES:
        falsify(record := deepcopy(outcome.record))
        assert any(finding in each for each in check(record)), finding
