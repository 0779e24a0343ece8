"""The compose file, validated and then run as plain processes: its own commands, settings and health checks."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg
import pytest
import yaml

from tests import servers
from tests.desk import Desk, ok
from tests.markets import random_walks
from tests.servers import free_port, running, wait_for

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("files", [["docker-compose.yml"], ["docker-compose.yml", "docker-compose.gpu.yml"]])
def test_compose_accepts_the_files(files):
    plugin = (
        shutil.which("docker") and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0
    )
    compose = ["docker", "compose"] if plugin else [servers.program("docker-compose", "Docker Compose")]
    done = subprocess.run(
        [*compose, *(f"--file={file}" for file in files), "config"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert [name for name, service in services.items() if "deploy" in service] == ["gpu-worker"] * (len(files) - 1)
    assert all("healthcheck" in service for service in services.values() if "restart" in service)
    mounts = {name: {one["source"]: one["target"] for one in each["volumes"]} for name, each in services.items()}
    assert {name for name in mounts if "secrets" in mounts[name]} == {"secrets", "postgres", "redis", "migrate"}
    assert {name for name in mounts if "keys" in mounts[name]} == {"api", "migrate"}
    for name, service in services.items():
        files = [value for key, value in service.get("environment", {}).items() if key.endswith("_FILE")]
        assert {str(Path(file).parent) for file in files} <= set(mounts[name].values())
    assert mounts["api"]["keys"] == mounts["migrate"]["keys"] == services["api"]["environment"]["TRIMTAB_HOME"]
    assert "\nUSER trimtab\n" in (ROOT / services["api"]["build"].get("dockerfile", "Dockerfile")).read_text()


class Stack:
    """The services with this machine's loopback ports and folders in place of the containers'."""

    def __init__(self, folder):
        self.folder, self.ports = folder, {port: free_port() for port in ("5432", "6379", "8000")}
        self.services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]

    def local(self, word):
        swaps = {volume: f"{self.folder}{volume}" for volume in ("/secrets", "/service-secrets", "/trimtab-home")}
        swaps |= {"$$": "$", "0.0.0.0": "127.0.0.1"}
        swaps |= {"@postgres:": "@127.0.0.1:", "//redis:": "//127.0.0.1:"} | self.ports
        return re.sub("|".join(map(re.escape, swaps)), lambda found: str(swaps[found[0]]), str(word))

    def options(self, name):
        settings = {key: self.local(value) for key, value in self.services[name].get("environment", {}).items()}
        tools = [Path(servers.TRIMTAB).parent, Path(servers.program("initdb", "Postgres")).parent, os.environ["PATH"]]
        return {
            "cwd": self.folder,
            "env": os.environ | settings | {"PATH": ":".join(map(str, tools)), "TRIMTAB_LEASE_SECONDS": "3"},
        }

    def run(self, name, *command):
        command = [self.local(word) for word in command or self.services[name]["command"]]
        return subprocess.run(command, capture_output=True, text=True, **self.options(name))

    def start(self, name):
        return running([self.local(word) for word in self.services[name]["command"]], **self.options(name))

    def healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        return self.run(name, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *command).returncode == 0


def test_the_stack_does_the_whole_job_through_postgres_redis_and_celery(tmp_path):
    servers.program("redis-server", "Redis")
    stack = Stack(tmp_path)
    with ExitStack() as started:
        assert stack.run("secrets").returncode == 0
        password_file = Path(stack.options("postgres")["env"]["POSTGRES_PASSWORD_FILE"])
        password = password_file.read_text()
        assert (stack.run("secrets").returncode, password_file.read_text()) == (0, password)
        assert not any(stack.healthy(name) for name in ("postgres", "redis", "api"))

        started.enter_context(servers.postgres(stack.ports["5432"], password))
        redis = started.enter_context(stack.start("redis"))
        assert stack.run("migrate").returncode == 0
        started.enter_context(stack.start("api"))
        wait_for(lambda: stack.healthy("redis"), "Redis")
        assert not stack.healthy("worker")
        worker = psutil.Process(started.enter_context(stack.start("worker")).pid)
        for name in ("postgres", "api", "worker"):
            wait_for(lambda name=name: stack.healthy(name), name)

        first_admin = stack.run("api", "trimtab", "user", "add", "ada", "--role", "admin", "--json")
        desk = Desk(f"http://127.0.0.1:{stack.ports['8000']}", {"admin": json.loads(first_admin.stdout)})
        manager = ok(desk.admin.post("/v1/users", json={"name": "manager", "roles": ["manager"]}))
        officer = stack.run("api", "trimtab", "user", "add", "officer", "--role", "risk_officer", "--json")
        desk = Desk(desk.url, {"manager": manager, "officer": json.loads(officer.stdout)})
        portfolio = desk.open(random_walks(220))

        # The pool's child dies in the middle of training, and the job is run again.
        job = ok(desk.submit(portfolio))
        desk.wait(job, "running")
        max(worker.children(), key=lambda child: child.memory_info().rss).kill()
        job = desk.wait(job)
        assert (job["state"], job["attempt"], job["queue"]) == ("succeeded", 2, "gpu")
        ok(desk.judge(job["model_id"]))

        # With Redis gone, a job is still accepted and a rebalance still goes through.
        redis.send_signal(signal.SIGKILL)
        redis.wait()
        waiting = ok(desk.submit(portfolio, kind="backtest", agent="equal-weight"))
        proposal = desk.approved(portfolio)
        assert (proposal["source"], ok(desk.fill(proposal))["state"]) == ("model", "filled")
        started.enter_context(stack.start("redis"))
        assert (desk.wait(waiting)["state"], waiting["queue"]) == ("succeeded", "cpu")

        # A sweep's trials go out through the broker, and its pick's card goes to the worker for cards.
        ok(desk.manager.post(f"/v1/jobs/{desk.get('jobs', parent_id=job['id'])['items'][0]['id']}/cancel"))
        started.enter_context(stack.start("card-worker"))
        sweep = desk.wait(ok(desk.submit(portfolio, kind="sweep", agents=["inverse-volatility", "hrp"])))
        assert [trial["state"] for trial in sweep["result"]["ranking"]] == ["succeeded"] * 2
        assert desk.wait(desk.get("jobs", parent_id=sweep["id"])["items"][0])["state"] == "succeeded"
        assert desk.get(f"models/{sweep['model_id']}/card")["evidence"]["luck"] == sweep["result"]["luck"]
        assert stack.run("api", "trimtab", "audit", "verify").returncode == 0

        # The service's role can take a backup, and the owner can restore it into a new database for that role.
        assert stack.run("api", "trimtab", "backup", "backup").returncode == 0
        owner = f"postgresql://trimtab:{password}@127.0.0.1:{stack.ports['5432']}/postgres"
        with psycopg.connect(owner, autocommit=True) as connection:
            connection.execute("CREATE DATABASE restored")
        for settings in (stack.services[name]["environment"] for name in ("api", "migrate")):
            settings["TRIMTAB_DATABASE_URL"] = re.sub("trimtab$", "restored", settings["TRIMTAB_DATABASE_URL"])
        assert stack.run("migrate", "trimtab", "restore", "backup").returncode == 0
        assert stack.run("migrate").returncode == 0
        assert stack.run("api", "trimtab", "user", "add", "eve", "--role", "viewer").returncode == 0
