"""The faults. Each is done, the service is tried while it lasts, and it is undone. Restarts overlap the next fault."""

import random
import signal
import time
from collections import defaultdict
from contextlib import contextmanager
from threading import Event, Thread

from tests.chaos.clients import BACKTEST, TRAINING
from tests.desk import at_once
from tests.servers import signal_each, wait_for

QUICK = 12
"""Seconds within which a 503 must come. The service waits five on a frozen database, and the machine may be busy."""
LEASE = 5

TRAININGS = "SELECT worker FROM jobs WHERE kind = 'train' AND state IN ('queued', 'running')"
SAVED = "state = 'running' AND id IN (SELECT job_id FROM saved_fits)"
UNLOCKED_FITS = "SELECT ctid FROM saved_fits FOR UPDATE SKIP LOCKED"
AUDIT_LOCK_HOLDERS = """
SELECT client_port FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted
AND (classid::bigint << 32 | objid::bigint) = hashtextextended('audit', 0) AND wait_event_type = 'Client'
"""


class Saboteur:
    def __init__(self, stack, team, seed):
        self.stack, self.team, self.rng = stack, team, random.Random(seed)
        self.seconds, self.owed = defaultdict(list), []

    def plan(self, faults):
        """Every kind once, and then by their weights."""
        first = self.rng.sample(list(KINDS), len(KINDS))
        return (first + self.rng.choices(list(KINDS), list(KINDS.values()), k=faults))[:faults]

    def kill_api(self):
        with self._down(self._one_of(self.stack.apis)) as (api,):
            self._rebalance("with a replica down", but=api)

    def stop_api(self):
        api = self._one_of(self.stack.apis)
        assert api.end(signal.SIGTERM) == 0
        api.start()

    def freeze_api(self):
        with self._frozen(self._one_of(self.stack.apis)) as (api,):
            self._rebalance("with a replica frozen", but=api)

    def freeze_api_holding_the_log(self):
        """Freeze it again and again, until it is caught with the audit chain's lock."""
        for each in self.stack.apis:
            each.ready()
        api = self.rng.choice(self.stack.apis)
        with self._writing_to(api):
            wait_for(lambda: self._caught(api), "replica that holds the log")
            with self._frozen(api):
                self._rebalance("with the log's lock frozen", but=api)

    def kill_worker(self):
        with self._down(self._worker()):
            pass

    def kill_job_process(self):
        worker = self._worker()
        signal_each([wait_for(lambda: worker.runner, "pool's child")], signal.SIGKILL)

    def stop_worker(self):
        worker = self._worker()
        runner = wait_for(lambda: worker.runner, "pool's child").pid
        assert worker.end(signal.SIGTERM) == 0
        assert not self.stack.sql("SELECT id FROM jobs WHERE state = 'running' AND worker LIKE %s", f"%/{runner}")
        worker.start()

    def freeze_worker(self):
        with self._frozen(self._worker(), seconds=self.rng.choice([1, LEASE + 3])):
            self._rebalance("with a worker frozen")

    def kill_all_workers(self):
        self.collect()
        with self._down(*self.stack.workers):
            self._rebalance("with no workers")
            self._submit()

    def freeze_all_workers(self):
        with self._frozen(*self.stack.workers):
            self._rebalance("with no workers")
            self._submit()

    def kill_redis(self):
        with self._down(self.stack.redis):
            self._rebalance("without Redis")
            self._submit()

    def freeze_redis(self):
        with self._frozen(self.stack.redis, seconds=self.rng.choice([1, 7])):
            self._submit()
            self._rebalance("without Redis")

    def flush_redis(self):
        self._submit()
        time.sleep(self.rng.uniform(0, 1))
        self.stack.redis.ready()
        self.stack.redis_client.flushall()

    def kill_postgres(self):
        self.stack.ready()
        with self._down(self.stack.postgres):
            self._refused("503 with Postgres down")
        self._recover()

    def freeze_postgres(self):
        self.stack.ready()
        with self._frozen(self.stack.postgres):
            self._refused("503 with Postgres frozen")
        self._recover()

    def corrupt_weights(self):
        """One bit of each serving model, which is then mended as from a backup, and of each checkpoint."""
        bit = f"mod({self.rng.randrange(10**6)}, length(weights) * 8)"
        flip = f"weights = set_bit(weights, {bit}, 1 - get_bit(weights, {bit}))"
        self.stack.sql(f"UPDATE saved_fits SET {flip} WHERE ctid IN ({UNLOCKED_FITS})")
        serving = [row["id"] for row in self.stack.sql("SELECT id FROM models WHERE state = 'serving'")]
        for cause in ("model_unloadable", None):
            for model in serving:
                self.stack.sql(f"UPDATE models SET {flip} WHERE id = %s", model)
            self._rebalance("with damaged weights" if cause else "with mended weights", cause=cause)

    def collect(self):
        """Workers must get over an outage by themselves, so none is restarted until the jobs of that time have run."""
        while self.owed:
            self.team.finish(self.owed.pop())

    def _one_of(self, servers):
        return self.rng.choice(servers).ready()

    def _worker(self):
        """One that is training, and has saved a checkpoint."""
        self.collect()

        def busy():
            if not self.stack.sql(TRAININGS):
                self.team.submit(self.team.quiet, TRAINING)
            runners = {int(row["worker"].rpartition("/")[2]) for row in self.stack.sql(f"{TRAININGS} AND {SAVED}")}
            return next((each for each in self.stack.workers if getattr(each.runner, "pid", 0) in runners), None)

        return wait_for(busy, "training", 240).ready()

    @contextmanager
    def _down(self, *servers):
        for server in servers:
            server.ready().end()
        yield servers
        for server in servers:
            server.start()

    @contextmanager
    def _frozen(self, *servers, seconds=1):
        for server in servers:
            server.ready().freeze()
        until = time.monotonic() + seconds
        try:
            yield servers
            time.sleep(max(0, until - time.monotonic()))
        finally:
            for server in servers:
                server.thaw()

    @contextmanager
    def _timed(self, label):
        started = time.monotonic()
        yield
        self.seconds[label].append(time.monotonic() - started)

    def _replica(self, but=None):
        others = sorted((api for api in self.stack.apis if api is not but), key=lambda api: not api.up)
        return self.stack.apis.index(others[0].ready())

    def _rebalance(self, label, but=None, cause=None):
        """Each request is sent once, and must succeed."""
        team, replica = self.team, self._replica(but)
        with self._timed(f"Proposal and approval {label}"):
            made = team.propose("manager", team.quiet, replica=replica)
            assert made.acknowledged, made
            approval = {"digest": made.answer["digest"], "override": True}
            approved = team.decide("officer", "proposals", made.answer, "approve", replica, **approval)
            assert approved.acknowledged, approved
        assert made.answer["fallback_cause"] == cause, made
        assert team.decide("officer", "proposals", made.answer, "cancel", replica).acknowledged

    def _submit(self):
        job = self.team.submit(self.team.quiet, BACKTEST, replica=self._replica())
        assert job.acknowledged, job
        self.owed.append(job.answer)

    def _refused(self, label):
        def ask(request):
            with self._timed(label):
                assert request() == 503

        team, requests = self.team, []
        for number, desk in enumerate(self.stack.desks):
            requests += [
                lambda desk=desk: desk.nobody.get("/readyz").status_code,
                lambda number=number: team.propose("manager", team.portfolios[0], replica=number).statuses[-1],
            ]
        at_once(*(lambda request=request: ask(request) for request in requests))
        assert max(self.seconds[label]) < QUICK, f"a {label} took {max(self.seconds[label]):.1f} s"
        assert all(desk.nobody.get("/healthz").is_success for desk in self.stack.desks)

    def _recover(self):
        self.stack.postgres.ready()
        with self._timed("Ready again once Postgres is"):
            for api in self.stack.apis:
                wait_for(api.answers, f"recovery of {api.name}", 30)
        self._rebalance("after an outage of Postgres")
        self._submit()

    @contextmanager
    def _writing_to(self, api):
        """Refused downloads are logged, and take little else, so the replica often holds the log's lock."""
        proposal = self.team.propose("manager", self.team.quiet).answer["id"]
        path, done = f"proposals/{proposal}/orders.csv", Event()

        def write():
            while not done.is_set():
                self.team.call("manager", "release", path, subject=proposal, replica=self.stack.apis.index(api))

        thread = Thread(target=write, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _caught(self, api):
        api.freeze()
        holders = {row["client_port"] for row in self.stack.sql(AUDIT_LOCK_HOLDERS)}
        if holders and holders & {each.laddr.port for each in api.process.net_connections("tcp")}:
            return True
        api.thaw()
        return False


KINDS = {
    "kill_api": 2,
    "stop_api": 1,
    "freeze_api": 3,
    "freeze_api_holding_the_log": 1,
    "kill_worker": 2,
    "kill_job_process": 1,
    "stop_worker": 1,
    "freeze_worker": 2,
    "kill_all_workers": 1,
    "freeze_all_workers": 2,
    "kill_redis": 3,
    "freeze_redis": 2,
    "flush_redis": 3,
    "kill_postgres": 3,
    "freeze_postgres": 2,
    "corrupt_weights": 3,
}
