"""Fixtures that serve the real application, on SQLite and on Postgres."""

import shutil
from contextlib import contextmanager
from datetime import timedelta
from threading import Thread
from uuid import uuid4

import pytest
import uvicorn
from sqlalchemy import create_engine, make_url

from tests import servers
from tests.desk import ROLES, Desk, ok
from trimtab import clock
from trimtab.auth.roles import Role
from trimtab.auth.service import add_user
from trimtab.cli.service import listen
from trimtab.db import Database
from trimtab.main import create_app
from trimtab.schema import migrate
from trimtab.settings import Settings
from trimtab_workers.runner import run_job


def staffed(url):
    """Migrate a database and add one user for each of `ROLES`."""
    database = Database(make_url(url))
    migrate(database)
    with database.write() as session:
        users = [
            add_user(session, actor="system:test", name=name, roles=map(Role, roles)) for name, roles in ROLES.items()
        ]
    database.engine.dispose()
    return {user.name: user.model_dump() for user in users}


@pytest.fixture(scope="session")
def new_sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sqlite")
    users = staffed(f"sqlite:///{folder}/template.db")
    return lambda: (f"sqlite:///{shutil.copy(folder / 'template.db', folder / uuid4().hex)}", users)


@pytest.fixture(scope="session")
def new_postgres():
    with servers.postgres(servers.free_port()) as server:
        users = staffed(f"{server}/trimtab")
        engine = create_engine(f"{server}/postgres", isolation_level="AUTOCOMMIT")

        def create(template="trimtab"):
            name = f"test_{uuid4().hex}"
            with engine.connect() as connection:
                connection.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE {template}")
            return f"{server}/{name}", users

        yield create
        engine.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """The URL of a fresh, migrated database, and its users' credentials."""
    return request.getfixturevalue(f"new_{request.param}")()


@pytest.fixture
def config(request, store):
    """Parametrize it indirectly to change settings."""
    return Settings(database_url=store[0], **getattr(request, "param", {}))


@pytest.fixture
def database(config):
    database = Database(config.database())
    yield database
    database.engine.dispose()


@contextmanager
def served(config, database, users):
    listener, url = listen("127.0.0.1", 0)
    with listener:
        server = uvicorn.Server(uvicorn.Config(create_app(config, database), log_config=None))
        desk = Desk(url, users)
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield desk
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def desk(config, database, store):
    with served(config, database, store[1]) as desk:
        yield desk


@pytest.fixture
def work(desk, database, config):
    """Submit a job and run it here, with the workers' own runner."""

    def run(portfolio, **fields):
        job = ok(desk.submit(portfolio, **fields))
        run_job(database, config, job["id"])
        return desk.get(f"jobs/{job['id']}")

    return run


@pytest.fixture
def set_time(monkeypatch):
    """Set the service's clock to a time, or move it on by a timedelta."""

    def move(to):
        time = clock.now() + to if isinstance(to, timedelta) else to
        monkeypatch.setattr(clock, "now", lambda: time)

    return move


@pytest.fixture
def operator(database):
    """Call a service function as a command would."""

    def call(function, **arguments):
        with database.write() as session:
            return function(session, actor="system:operator", **arguments)

    return call
