"""The production front end: a Celery worker that runs one job at a time."""

from functools import cache

from celery.signals import setup_logging

from trimtab import logs
from trimtab.db import Database
from trimtab.jobs.broker import TASK, celery_app
from trimtab.settings import Settings

app = celery_app(Settings().broker())
setup_logging.connect(lambda **_: logs.configure(Settings()), weak=False)


@cache
def _database() -> Database:
    return Database(Settings().database())


@app.task(name=TASK)  # type: ignore[untyped-decorator]
def run(job_id: str) -> None:
    # Imported here so that only the pool's child, and not its parent, carries torch.
    from trimtab_workers.runner import run_job

    run_job(_database(), Settings(), job_id)


def work(queues: list[str]) -> None:
    """Run until told to stop. One process takes one GPU; start more workers for more."""
    options = [
        "--concurrency=1",
        f"--queues={','.join(queues)}",
        "--loglevel=info",
        "--without-mingle",
        "--without-gossip",
    ]
    app.worker_main(["--quiet", "worker", *options])
