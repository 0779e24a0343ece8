"""Production on loopback: Postgres, Redis, API replicas and Celery workers, each a process of its own."""

import os
import random
import socket
from contextlib import ExitStack, suppress

import httpx
import psutil
import psycopg
import redis

from tests.desk import Desk
from tests.servers import TRIMTAB, Server, postgres_server, program
from tests.service import staffed


def lasting_ports(count):
    """Below those that the system hands out, so that nothing else takes one while its server is down."""
    found = []
    for port in random.SystemRandom().sample(range(15_000, 32_000), 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.append(port)
        if len(found) == count:
            return found
    raise OSError("no free ports")


class Worker(Server):
    def __init__(self, name, command, **options):
        super().__init__(name, command, lambda: " ready." in self.log.read_text()[self.offset :], **options)

    @property
    def log(self):
        return self.options["cwd"] / f"{self.name}.log"

    def start(self):
        self.offset = len(self.log.read_text())
        super().start()

    @property
    def runner(self):
        """The pool's child, which runs the jobs."""
        with suppress(psutil.NoSuchProcess):
            return next((each for each in self.process.children() if "spawn_main" in str(each.cmdline())), None)


class Stack(ExitStack):
    """Each process writes its log in `folder`."""

    def __init__(self, folder, replicas=2, workers=2, **settings):
        super().__init__()
        self.folder, self.counts = folder, (replicas, workers)
        self.postgres_port, self.redis_port, *self.ports = lasting_ports(2 + replicas)
        self.database_url = f"postgresql://trimtab@127.0.0.1:{self.postgres_port}/trimtab"
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        stores = {"database_url": self.database_url, "broker_url": f"redis://127.0.0.1:{self.redis_port}/0"}
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("TRIMTAB_")}
        self.environment |= {"OMP_NUM_THREADS": "1"} | {
            f"TRIMTAB_{name.upper()}": str(value) for name, value in (stores | {"home": folder} | settings).items()
        }
        self.redis_client = redis.Redis("127.0.0.1", self.redis_port, socket_timeout=30, retry=None)

    def __enter__(self):
        with ExitStack() as started:
            self.postgres = started.enter_context(postgres_server(self.postgres_port))
            command = [program("redis-server", "Redis"), "--port", str(self.redis_port), "--bind", "127.0.0.1"]
            redis_server = Server("Redis", [*command, "--save", ""], self._redis_answers, **self._options("redis"))
            self.redis = started.enter_context(redis_server).ready()
            self.users = staffed(self.database_url)
            self.desks = [Desk(url, self.users) for url in self.urls]
            self.apis = [started.enter_context(self._api(number)) for number in range(self.counts[0])]
            self.workers = [started.enter_context(self.worker(f"worker-{n}")) for n in range(self.counts[1])]
            self.ready()
            self.push(started.pop_all())
        return self

    def ready(self):
        for server in (self.postgres, self.redis, *self.apis, *self.workers):
            server.ready()

    def worker(self, name, command=(TRIMTAB, "worker")):
        return Worker(name, command, **self._options(name))

    def sql(self, query, *values):
        with psycopg.connect(self.database_url, autocommit=True, row_factory=psycopg.rows.dict_row) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def _api(self, number):
        def answers():
            return self.desks[number].nobody.get("/readyz").status_code == httpx.codes.OK

        name = f"api-{number}"
        return Server(name, [TRIMTAB, "serve", "--port", str(self.ports[number])], answers, **self._options(name))

    def _options(self, name):
        log = self.enter_context((self.folder / f"{name}.log").open("a"))
        return {"cwd": self.folder, "env": self.environment, "stdout": log, "stderr": log}

    def _redis_answers(self):
        with suppress(redis.ConnectionError):
            return self.redis_client.ping()
        return False
