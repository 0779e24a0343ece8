"""One fault run, from starting the servers to the figures."""

import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from tests.chaos.clients import Team
from tests.chaos.faults import LEASE, Saboteur
from tests.chaos.invariants import CHECKS, DECISIONS, Record
from tests.servers import TRIMTAB, wait_for
from tests.stack import Stack

OPEN_JOBS = "SELECT id FROM jobs WHERE state IN ('queued', 'running')"


@dataclass
class Outcome:
    faults: list[str]
    record: Record
    seconds: dict[str, list[float]]

    @property
    def violations(self):
        return [f"{check.__name__}: {finding}" for check in CHECKS for finding in check(self.record)]

    def figures(self):
        record, told = self.record, self.record.told
        tries = Counter(status or "no answer" for call in record.calls for status in call.statuses)
        started = [event["data"] for event in record.events("job.started")]
        yield f"{len(self.faults)} faults: {_tally(Counter(each.replace('_', ' ') for each in self.faults))}"
        yield f"{tries.total():,} requests: {_tally(tries)}"
        yield (
            f"Acknowledged: {len(told('propose', 'amend proposals')):,} proposals, "
            f"{len(told(*DECISIONS)):,} decisions, {len(told('release')):,} releases, {len(told('fill')):,} fills. "
            f"Log entries: {len(record.lines):,}"
        )
        yield (
            f"{len(record.jobs)} jobs: {_tally(Counter(job['state'] for job in record.jobs.values()))}. "
            f"Started again: {sum(each['attempt'] > 1 for each in started)}, "
            f"of which from a checkpoint: {sum(each['saved_fits'] > 0 for each in started)}"
        )
        for label, seconds in sorted(self.seconds.items()):
            yield f"{label}: median {median(seconds):.2f} s, longest {max(seconds):.2f} s, of {len(seconds)}"


def run(folder, faults, seed, say=print):
    """What must hold during a fault is asserted there and then. The rest is for the outcome's checks."""
    with Stack(folder, lease_seconds=LEASE) as stack:
        team = Team(stack, seed)
        team.open_portfolios()
        saboteur, people, began = Saboteur(stack, team, seed), team.people(), time.monotonic()
        plan, pool = saboteur.plan(faults), ThreadPoolExecutor(len(people))
        working = [pool.submit(person) for person in people]
        try:
            for number, fault in enumerate(plan, 1):
                time.sleep(saboteur.rng.uniform(0.2, 1))
                say(f"{time.monotonic() - began:4.0f} s  {number:3}  {fault.replace('_', ' ')}")
                getattr(saboteur, fault)()
                for person in working:
                    if person.done():
                        person.result()
            team.going_home.set()
            stack.ready()
            for person in working:
                person.result()
            wait_for(lambda: team.cancel_cards() or time.sleep(0.3) or not stack.sql(OPEN_JOBS), "end of the jobs", 300)
        except BaseException:
            team.going_home.set()
            team.given_up.set()
            raise
        stack.ready()
        record = Record.of(stack, team)
        verify = subprocess.run([TRIMTAB, "audit", "verify"], env=stack.environment, capture_output=True, text=True)
        assert verify.returncode == 0, verify.stdout + verify.stderr
    return Outcome(plan, record, saboteur.seconds)


def _tally(counts):
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
