"""What a supervisor does when a worker's process has ended. The process cannot say why, and its parent can."""

import logging
import os
import secrets
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from trimtab.db import Database
from trimtab.errors import UnavailableError
from trimtab.jobs import service as jobs

log = logging.getLogger(__name__)

# Children inherit it. A process id alone would not do: every container counts from 1.
FAMILY = os.environ.setdefault("_TRIMTAB_SUPERVISOR", secrets.token_hex(8))
KERNEL_COUNTS = Path("/proc/vmstat")


def worker_name(pid: int) -> str:
    return f"{FAMILY}/{pid}"


def memory_kills() -> int:
    """How many processes Linux has ended for want of memory, in any container of this host."""
    lines = KERNEL_COUNTS.read_text().splitlines() if KERNEL_COUNTS.exists() else []
    return sum(int(line.split()[1]) for line in lines if line.startswith("oom_kill "))


def death(*, killed: bool, memory_kills_before: int) -> jobs.Ending:
    return "out of memory" if killed and memory_kills() > memory_kills_before else "died"


def report(database: Database, pid: int, ending: jobs.Ending) -> None:
    try:
        jobs.release(database, worker_name(pid), ending)
    except (SQLAlchemyError, UnavailableError) as error:
        log.warning("any job of process %s waits for its lease to end: %s", pid, error)
