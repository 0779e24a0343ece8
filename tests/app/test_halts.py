from threading import Event, Thread

from tests.desk import ok, refusal
from trimtab.proposals import service


def halt(desk, portfolio=None, by=None):
    request = {"reason": "Bad feed."} | ({"portfolio_id": portfolio["id"]} if portfolio else {})
    return (by or desk.manager).post("/v1/halts", json=request)


def resume(desk, halted, by=None):
    return (by or desk.officer).post(f"/v1/halts/{halted['id']}/resume", json={"reason": "Mended."})


def test_a_halt_lapses_what_is_pending_for_good_and_leaves_other_portfolios_alone(desk):
    portfolio, other = desk.open(), desk.open()
    pending, untouched = ok(desk.propose(portfolio)), ok(desk.propose(other))
    ok(resume(desk, ok(halt(desk, portfolio))))
    assert "Trading was halted" in refusal(desk.decide(pending), 409)
    assert desk.state(pending) == "lapsed"
    assert ok(desk.decide(untouched))["state"] == desk.approved(portfolio)["state"] == "approved"


def test_a_halt_of_all_stops_requests_and_orders_but_not_fills(desk):
    approved, pending = desk.approved(desk.open()), ok(desk.propose(desk.open()))
    halted = ok(halt(desk))
    for answer in (desk.orders(approved), desk.decide(pending), desk.propose(desk.open())):
        assert refusal(answer, 409) == "trading was halted by manager, until a risk officer resumes it: Bad feed."
    assert desk.actions(approved)[-1] == "orders.refused"
    first = {name: approved["orders"][0][name] for name in ("symbol", "side", "quantity", "price")}
    ok(desk.fill(approved, [first]))
    ok(resume(desk, halted))
    assert desk.orders(approved).text.count(approved["id"]) == 3


def test_only_an_officer_resumes_and_each_halt_ends_by_itself(desk):
    portfolio = desk.open()
    for client in (desk.viewer, desk.admin):
        assert "manager or risk_officer" in refusal(halt(desk, portfolio, by=client), 403)
    refusal(halt(desk, {"id": "pf_unknown"}), 404)
    own, every = ok(halt(desk, portfolio)), ok(halt(desk, by=desk.officer))
    assert ok(halt(desk, portfolio, by=desk.officer)) == own
    refusal(resume(desk, own, by=desk.manager), 403)
    assert ok(resume(desk, every))["resumed_by"] == "officer"
    refusal(resume(desk, every), 409)
    refusal(desk.propose(portfolio), 409)
    assert [len(desk.get("halts", **only)["items"]) for only in ({}, {"in_force": True})] == [2, 1]
    assert desk.actions(portfolio)[1:] == [*["halt.refused"] * 2, "halt.started", "halt.repeated", "halt.refused"]
    assert desk.actions({"id": "all"}) == ["halt.started", "halt.ended", "halt.refused"]


def test_a_halt_is_not_answered_while_orders_are_on_their_way_out(desk, monkeypatch):
    approved, view, leaving, go_on = desk.approved(desk.open()), service.view, Event(), Event()
    monkeypatch.setattr(service, "view", lambda *args: (leaving.set(), go_on.wait(), view(*args))[-1])
    download, halting = (
        Thread(target=desk.orders, args=[approved]),
        Thread(target=halt, args=[desk, None, desk.officer]),
    )
    download.start()
    leaving.wait()
    halting.start()
    halting.join(0.5)
    go_on.set()
    download.join()
    halting.join()
    assert [event["action"] for event in desk.get("audit")["items"][-2:]] == ["orders.released", "halt.started"]
