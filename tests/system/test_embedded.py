"""`trimtab serve` and `trimtab demo` as real processes."""

import signal
from collections import Counter

from tests.desk import Desk, ok
from tests.markets import random_walks
from tests.servers import ended, serving, trimtab, wait_for
from tests.service import staffed


def worker_of(server):
    (worker,) = (child for child in server.children() if "card" not in child.cmdline())
    return worker


def test_a_job_survives_its_workers_death_and_the_worker_ends_with_its_parent(home):
    home.mkdir()
    users = staffed(f"sqlite:///{home}/trimtab.db")
    with serving("serve", lease_seconds=3) as (server, started):
        desk = Desk(started["url"], users)
        job = ok(desk.submit(desk.open(random_walks(220))))
        desk.wait(job, "running")
        worker_of(server).kill()
        job = desk.wait(job)
        assert (job["state"], job["attempt"], len(desk.get("models")["items"])) == ("succeeded", 2, 1)

        (card,) = desk.get("jobs", parent_id=job["id"])["items"]
        assert desk.wait(card)["state"] == "succeeded"

        clash = trimtab("serve", "--port", started["url"].rpartition(":")[2])
        assert (clash.returncode, "already in use" in clash.stderr) == (2, True)
        first, second = server.children()
        server.kill()
        wait_for(lambda: ended(first) and ended(second), "end of the workers")
    assert trimtab("audit", "verify").returncode == 0

    refused = trimtab("demo", "--port", 0)
    assert (refused.returncode, "in real use" in refused.stderr) == (2, True)


def test_the_demo_leaves_a_model_made_proposal_in_its_own_home_and_can_be_run_again(tmp_path, monkeypatch):
    monkeypatch.delenv("TRIMTAB_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    for _ in range(2):
        with serving("demo") as (server, started):
            desk = Desk(started["url"], {user["name"].removeprefix("demo-"): user for user in started["users"]})
            proposal = desk.get(f"proposals/{started['proposal_id']}")
            assert (proposal["state"], proposal["source"], len(proposal["weights"])) == ("pending", "model", 20)
            assert len(desk.get("models")["items"]) == 2
            made = Counter((each["state"], each["source"]) for each in desk.get("proposals")["items"])
            assert (made["filled", "model"], made["rejected", "model"], made["pending", "fallback"]) == (11, 1, 1)
            assert ok(desk.decide(proposal))["state"] == "approved"
            ok(desk.decide(proposal, "cancel"))
            server.send_signal(signal.SIGTERM)
            wait_for(lambda server=server: ended(server), "shutdown")
    assert not (tmp_path / ".trimtab").exists()
    monkeypatch.setenv("TRIMTAB_HOME", str(tmp_path / ".trimtab-demo"))
    assert trimtab("user", "disable", "demo-officer").returncode == 0
    assert trimtab("demo", "--port", 0).returncode == 2
