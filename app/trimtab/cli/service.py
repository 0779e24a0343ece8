"""The commands that run the service."""

import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from trimtab.cli.connection import OPERATOR, migrated_database
from trimtab.cli.output import AsJson, emit

if TYPE_CHECKING:
    from trimtab.db import Database

app = typer.Typer()

QUEUES = ["gpu", "cpu", "card"]
Host = Annotated[str, Option(help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]


@app.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, as_json: AsJson = False) -> None:
    """Run the API and the dashboard, and a worker if no broker is set."""
    listener, url = listen(host, port)
    run_server(migrated_database(), listener, lambda: emit(as_json, {"url": url}, f"Trimtab is serving at {url}"))


@app.command()
def worker(
    queue: Annotated[list[str] | None, Option(help="Take only gpu, cpu or card. Repeat it for more.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run jobs: from the broker if one is set, else from the job table."""
    from trimtab import logs
    from trimtab.settings import Settings

    if not set(queues := queue or QUEUES) <= set(QUEUES):
        raise typer.BadParameter(f"--queue takes {', '.join(QUEUES)}")
    migrated_database().engine.dispose()
    logs.configure(Settings())
    emit(as_json, {"queues": queues}, f"Taking jobs from: {', '.join(queues)}")
    if Settings().broker():
        from trimtab_workers.celery_worker import work

        work(queues)
    else:
        from trimtab_workers.embedded import supervised

        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with supervised(queues), suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)


@app.command()
def migrate(
    service_role: Annotated[
        str | None, Option(help="A Postgres role for the service to run as, which can append to the log and no more.")
    ] = None,
    service_password_file: Annotated[Path | None, Option(help="Sets that role's password.")] = None,
    as_json: AsJson = False,
) -> None:
    """Bring the database to this release's schema."""
    from trimtab import schema
    from trimtab.audit import guards
    from trimtab.db import Database
    from trimtab.settings import Settings

    if service_password_file and not service_role:
        raise typer.BadParameter("--service-password-file needs --service-role")
    password = service_password_file.read_text().strip() if service_password_file else None
    schema.migrate(database := Database(Settings().database()))
    reinstated = guards.reinstate(database, actor=OPERATOR)
    if service_role:
        guards.admit(database, role=service_role, password=password)
    emit(
        as_json,
        {"revision": schema.head(), "triggers_reinstated": reinstated},
        f"The database is at revision {schema.head()}.",
        *(["The log's triggers were missing and are back. Verify it against a checkpoint."] if reinstated else []),
    )


@app.command("secrets")
def generate_secrets(
    folder: Annotated[Path, typer.Argument(file_okay=False)],
    service: Annotated[Path | None, Option(file_okay=False, help="A folder for what the service may read.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write random passwords for Postgres and Redis, keeping any that exist."""
    files = [
        folder / "database_password",
        folder / "broker_password",
        *([service / "role_password"] if service else []),
    ]
    missing = [path for path in files if not path.exists()]
    for path in missing:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(secrets.token_hex(24))
    broker_password = (folder / "broker_password").read_text().strip()
    (folder / "redis.conf").write_text(f'requirepass {broker_password}\nsave ""\n')
    if service:
        (service / "broker_password").write_text(broker_password)
    emit(as_json, {"generated": [path.name for path in missing]}, f"The secrets are in {folder}.")


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Take the port before any slow work, so that a clash is reported at once."""
    ipv6 = ":" in host
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}"


def run_server(database: "Database", listener: socket.socket, announce: Callable[[], None]) -> None:
    import torch
    import uvicorn

    from trimtab import logs
    from trimtab.audit import keys
    from trimtab.main import create_app
    from trimtab.notifications import sealing
    from trimtab.settings import Settings
    from trimtab_workers.embedded import supervised

    # A proposal's tensors are tiny, and requests already run side by side.
    torch.set_num_threads(1)
    # Uvicorn raises the signal again once it has shut down. As an exit, that lets the worker be stopped in order.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    settings = Settings()
    logs.configure(settings)
    keys.adopt(database, settings)
    sealing.sealer(settings)
    config = uvicorn.Config(
        create_app(settings, database),
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=settings.shutdown_seconds,
        # Longer than proxies and clients keep an idle connection, so that none sends on one that is closing.
        timeout_keep_alive=130,
    )
    with nullcontext() if settings.broker() else supervised(QUEUES), suppress(KeyboardInterrupt):
        announce()
        uvicorn.Server(config).run([listener])
