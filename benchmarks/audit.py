"""Times the log at a million entries, and finds how many appends a second its single chain takes.

python -m benchmarks.audit [ENTRIES]. It starts its own Postgres, and needs about 5 GB of temporary space a million.
"""

import gzip
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

import psutil
from sqlalchemy import insert, make_url, text

from tests import servers
from trimtab import schema
from trimtab.audit import chain, reading, search
from trimtab.audit import service as audit
from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.db import Database
from trimtab.web import Paging

SAMPLE = Path(__file__).parents[1] / "tests/samples/f5f8184/audit.jsonl.gz"
DAY = [json.loads(line) for line in gzip.decompress(SAMPLE.read_bytes()).splitlines()]
"""A real desk's entries, which are repeated with new subjects and times."""
BEGAN, STEP = datetime(2020, 1, 1, tzinfo=UTC), timedelta(minutes=1)
WRITERS, SECONDS = (1, 2, 4, 8, 16), 5
TARGET_SECONDS_A_MILLION = 30


def rows(count: int) -> Iterator[dict[str, object]]:
    digest = chain.GENESIS
    for seq in range(1, count + 1):
        like, moment = DAY[seq % len(DAY)], BEGAN + seq * STEP
        indexed = {"actor": like["actor"], "action": like["action"], "subject": f"{like['subject']}{seq // 5000}"}
        stamp = moment.isoformat(timespec="microseconds")
        line, digest = chain.seal({"seq": seq, "time": stamp, **indexed, "data": like["data"], "previous": digest})
        yield {"seq": seq, "time": moment, **indexed, "hash": digest, "line": line}


def fill(database: Database, count: int) -> None:
    schema.migrate(database)
    made = rows(count)
    with database.write() as session:
        while batch := list(islice(made, 5000)):
            session.connection().execute(insert(Event), batch)
        if database.engine.name == "postgresql":
            session.execute(text("ANALYZE"))


def command(label: str, line: str, out: str = os.devnull) -> float:
    """Memory is sampled, since a child's own peak would count this process's."""
    started, peak = time.perf_counter(), 0
    with Path(out).open("w") as file, psutil.Popen([servers.TRIMTAB, *line.split()], stdout=file) as process:
        while process.poll() is None:
            time.sleep(0.02)
            peak = max(peak, process.memory_info().rss)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    seconds = time.perf_counter() - started
    print(f"{label}: {seconds:.1f} s, {peak / 1e6:.0f} MB", flush=True)
    return seconds


def searches(database: Database, count: int) -> None:
    early, middle, late = (BEGAN + int(count * share) * STEP for share in (0.01, 0.5, 0.99))
    cases = {
        "no filter": {},
        "a subject and an action": {"subject": f"{DAY[-1]['subject']}0", "action": "proposal.created"},
        "an actor": {"actor": "manager"},
        "an actor and an action that never meet": {"actor": "manager", "action": "proposal.approved"},
        "one day": {"since": middle, "until": middle + timedelta(days=1)},
        "the first hundredth": {"until": early},
        "the last hundredth": {"since": late},
        "nearly all the time": {"since": early, "until": late},
        "an actor in the first half": {"actor": "officer", "until": middle},
    }

    def page(filters: dict[str, object], newest: bool) -> float:
        started = time.perf_counter()
        with database.read() as session:
            Paging().of(session, search.matching(**filters), Event.seq, EventView.of, descending=newest)
        return time.perf_counter() - started

    for label, filters in cases.items():
        # Enough for Postgres to turn to a prepared statement's general plan.
        slower = max(median(page(filters, newest) for _ in range(25)) for newest in (False, True))
        print(f"  a page of 100, {label}: {1000 * slower:.0f} ms", flush=True)


def measure(url: str, empty: str, count: int) -> float:
    """Gives the slower verification's seconds."""
    database = Database(make_url(url))
    name, os.environ["TRIMTAB_DATABASE_URL"] = database.engine.name, url
    fill(database, count)
    command(f"{name}, checkpoint", "audit checkpoint", "checkpoint")
    command(f"{name}, key", "audit key", "key")
    command(f"{name}, export", "audit export export")
    print(f"{count:,} entries, {Path('export').stat().st_size / 1e6:,.0f} MB", flush=True)
    evidence = "--checkpoint checkpoint --public-key key"
    slower = max(
        command(f"{name}, verify the database", f"audit verify {evidence}"),
        command(f"{name}, verify the export", f"audit verify export {evidence}"),
    )
    Path("export").unlink()
    searches(database, count)
    command(f"{name}, backup", "backup backup")
    os.environ["TRIMTAB_DATABASE_URL"] = empty
    command(f"{name}, restore and verify", "restore backup")
    Path("backup").unlink()
    database.engine.dispose()
    return slower


def append(url: str, start: object) -> list[float]:
    database, seconds = Database(make_url(url)), []
    schema.is_current(database)
    start.wait()
    end = time.perf_counter() + SECONDS
    while (started := time.perf_counter()) < end:
        like = DAY[len(seconds) % len(DAY)]
        with database.write() as session:
            audit.record(session, like["actor"], like["action"], like["subject"], **like["data"])
        seconds.append(time.perf_counter() - started)
    database.engine.dispose()
    return seconds


def ceiling(url: str) -> None:
    """Each writer is a process, and commits one entry at a time to disk."""
    context = multiprocessing.get_context("spawn")
    for writers in WRITERS:
        with context.Manager() as shared, context.Pool(writers) as pool:
            each = pool.starmap(append, [(url, shared.Barrier(writers))] * writers, chunksize=1)
        seconds = [one for own in each for one in own]
        slow = 1000 * quantiles(seconds, n=100)[98]
        print(f"{writers} writers: {len(seconds) / SECONDS:,.0f} appends/s, 99th percentile {slow:.0f} ms", flush=True)
    if fault := reading.verify(Database(make_url(url))).fault:
        sys.exit(f"the writers broke the chain: {fault}")


def main(count: int) -> None:
    slowest = measure(f"sqlite:///{Path.cwd()}/log.db", f"sqlite:///{Path.cwd()}/restored.db", count)
    for file in Path().glob("*.db*"):
        file.unlink()
    with servers.postgres(servers.free_port(), durable=True) as server:
        slowest = max(slowest, measure(f"{server}/trimtab", f"{server}/postgres", count))
        ceiling(f"{server}/trimtab")
    if count >= 10**6 and slowest > TARGET_SECONDS_A_MILLION * count / 10**6:
        sys.exit(f"verifying missed its target of {TARGET_SECONDS_A_MILLION} s a million")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TRIMTAB_HOME"] = folder
        main(int(sys.argv[1]) if sys.argv[1:] else 10**6)
