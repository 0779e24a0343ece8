import subprocess
import sys
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.desk import PAPER, ok
from tests.markets import random_walks
from trimtab.client import ApiError, Client, JobFailedError, NoAnswerError, connection
from trimtab.halts.schemas import HaltView
from trimtab.proposals.schemas import NewFill
from trimtab_models.errors import InputError
from trimtab_workers.runner import run_job


@pytest.fixture
def client(desk, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0.01)
    with ExitStack() as stack:
        yield lambda name, url=desk.url: stack.enter_context(Client(url, desk.users[name]["token"]))


@contextmanager
def unreliable(desk, *faults):
    """A proxy. For each fault in turn it loses the service's answer, or gives that status without asking."""
    faults, seen = list(faults), []

    class Passing(BaseHTTPRequestHandler):
        def do_POST(self):
            body, fault = self.rfile.read(int(self.headers.get("content-length", 0))), faults and faults.pop(0)
            seen.append(self.headers["Idempotency-Key"])
            if isinstance(fault, int):
                return self.send_error(fault)
            answer = desk.nobody.request(self.command, self.path, headers=dict(self.headers), content=body)
            if fault != "lost":
                self.wfile.write(f"HTTP/1.0 {answer.status_code} So\r\n\r\n".encode() + answer.content)
            return None

        do_GET = do_POST  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Passing) as proxy:
        Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", seen
        finally:
            proxy.shutdown()


def test_a_day_gives_typed_answers_and_keeps_every_digit(client, database, config):
    manager, officer, second, prices = client("manager"), client("officer"), client("second"), random_walks(221)
    dataset = manager.datasets.upload("Prices", ("a.csv", prices[:-1].to_csv().encode()), date_order=None)
    assert manager.datasets.append(dataset.id, ("b.csv", prices[-2:].to_csv().encode())).dates == 221
    assert manager.datasets.get(dataset.id).last == prices.index[-1].date()
    cash = Decimal("100000.123456789012345678")
    portfolio = manager.portfolios.open("Balanced", dataset.id, cash=cash, mandate=PAPER)
    assert manager.portfolios.get(portfolio.id).cash == cash
    mandate = officer.portfolios.change_mandate(portfolio.id, {"max_weight": 0.4}, reason="Safer.").mandate
    assert (mandate.max_weight, mandate.paper) == (0.4, True)

    job = manager.jobs.submit("train", portfolio.id, agent="equal-weight")
    with pytest.raises(TimeoutError, match="still queued"):
        manager.jobs.wait(job.id, timeout=0)
    done = manager.jobs.wait(job.id, progress=lambda _: run_job(database, config, job.id))
    assert officer.models.approve(done.model_id, reason="Read.").state == "serving"

    first = manager.proposals.propose(portfolio.id)
    manager.proposals.comment(first.id, "Zoë asked.")
    amended = officer.proposals.amend(first.id, {"A": 0.05}, digest=first.digest, reason="Less.")
    assert [each.text for each in second.proposals.comments(amended.id)] == ["Zoë asked."]
    approved = second.proposals.approve(amended.id, digest=amended.digest, reason="Fine.")
    assert approved.receipt.checkpoint.log_id == manager.history.checkpoint().log_id
    assert manager.proposals.orders(amended.id).count(amended.id.encode()) == len(amended.orders)
    fill = NewFill(symbol="A", side="buy", quantity=3, price=approved.quotes["A"].price)
    for _ in range(2):
        manager.proposals.report_fills(amended.id, [fill], key="the-first-report")
    today = datetime.now(UTC).date()
    (trade,) = manager.history.trades(symbol="a", start=today, end=today)
    assert (trade.filled, trade.proposal.decided_by) == (3, "second")
    assert officer.proposals.cancel(amended.id, reason="Enough.", broker_confirmed=True).state == "cancelled"
    assert [each.actor for each in manager.history.events(subject=first.id, action="proposal.amended")] == ["officer"]
    assert officer.models.retire(done.model_id, reason="Old.").state == "retired"


def test_the_books_are_kept(desk, client):
    books, portfolio = client("manager").portfolios, desk.open(cash=1000, positions={"A": 5})
    assert books.book_cash(portfolio["id"], "fee", "12.5", reason="Custody.").cash == Decimal("987.5")
    statement = ("broker.csv", b"Symbol,Quantity,Value\nA,6,\nCash,,987.5\n")
    compared = books.reconcile(portfolio["id"], statement, as_of=datetime.now(UTC).date())
    assert [(each.symbol, each.change) for each in compared.findings.differences] == [("A", 1)]
    books.apply_reconciliation(compared.id, reason="The broker is right.", confirmed=True)
    assert desk.book(portfolio) == (Decimal("987.5"), {"A": 6})


def test_refusals_and_failed_jobs_are_exceptions(desk, client):
    manager, portfolio = client("manager"), desk.open()
    proposal = manager.proposals.propose(portfolio["id"])
    with pytest.raises(ApiError, match="risk_officer") as refused:
        manager.proposals.approve(proposal.id, digest=proposal.digest, reason="Mine.")
    assert refused.value.status == 403
    with pytest.raises(InputError, match="not an id"):
        client("officer").proposals.reject(f"{proposal.id}/approve?", reason="No.")
    job = manager.jobs.cancel(manager.jobs.submit("train", portfolio["id"]).id)
    with pytest.raises(JobFailedError, match="was cancelled"):
        manager.jobs.wait(job.id)


def test_a_list_runs_over_all_its_pages(desk, client):
    officer = client("officer")
    made = [officer.halts.resume(officer.halts.halt(reason="Stop.").id, reason="Go.").id for _ in range(5)]
    assert [each.id for each in officer.pages(HaltView, "halts", limit=2)] == made[::-1]
    assert list(officer.halts.list(in_force=True)) == []


def test_a_retried_upload_or_fill_counts_once(desk, client):
    with unreliable(desk, "lost", 503, 429, "lost") as (url, keys):
        dataset = client("manager", url).datasets.upload("Prices", ("a.csv", random_walks().to_csv().encode()))
    assert (len(keys), len(set(keys))) == (5, 1)
    assert [each["id"] for each in desk.get("datasets")["items"]] == [dataset.id]
    portfolio = desk.open(dataset_id=dataset.id)
    proposal = desk.approved(portfolio)
    fill = {name: proposal["orders"][0][name] for name in ("symbol", "side", "price")} | {"quantity": 2}
    with unreliable(desk, "lost") as (url, _):
        client("manager", url).proposals.report_fills(proposal["id"], [fill])
    assert desk.book(portfolio)[1] == {fill["symbol"]: 2}


def test_a_decision_that_may_have_arrived_is_not_repeated(desk, client):
    proposal = ok(desk.propose(desk.open()))
    with unreliable(desk, 429, "lost") as (url, calls), pytest.raises(NoAnswerError, match="may have counted"):
        client("officer", url).proposals.approve(proposal["id"], digest=proposal["digest"], reason="Fine.")
    assert (len(calls), desk.state(proposal)) == (2, "approved")
    with unreliable(desk, 502) as (url, calls), pytest.raises(ApiError, match="Bad Gateway"):
        client("officer", url).proposals.cancel(proposal["id"], reason="No.")
    assert len(calls) == 1


def test_retries_come_to_an_end(desk, client):
    with unreliable(desk, *[503] * 9) as (url, calls), pytest.raises(ApiError) as failed:
        client("viewer", url).proposals.get("prop_1")
    assert (failed.value.status, len(calls)) == (503, 5)


@pytest.mark.parametrize(
    ("code", "unloaded"),
    [
        ("import trimtab.cli.main", "httpx pydantic sqlalchemy numpy"),
        ("import trimtab.client", "sqlalchemy numpy"),
        ("from trimtab.client import datasets, halts, history, portfolios, proposals", "torch scipy"),
    ],
)
def test_nothing_heavy_is_imported_before_it_is_needed(code, unloaded):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not set(unloaded.split()) & set(loaded.split())
