"""Starts private Postgres and Redis servers, so that no test touches anyone else's."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

TRIMTAB = str(Path(sys.executable).with_name("trimtab"))


def missing(what):
    if os.environ.get("TRIMTAB_TESTS_NEED_ALL"):
        pytest.fail(f"{what} is not installed, and TRIMTAB_TESTS_NEED_ALL is set")
    pytest.skip(f"{what} is not installed")


def program(name, what):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(debian[-1]) if debian else shutil.which(name) or missing(what)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(probe, what, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := probe():
                return found
        time.sleep(0.05)
    raise TimeoutError(f"no {what} within {seconds} s")


@contextmanager
def running(command, stop=signal.SIGKILL, **options):
    """A process in a group of its own, all of which ends with the block."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop)


class Server:
    """A process that can be killed, frozen and started again. It signals only that process and its descendants."""

    def __init__(self, name, command, answers, last_signal=signal.SIGKILL, **options):
        self.name, self.command, self.answers, self.last_signal = name, command, answers, last_signal
        self.options, self.process, self.frozen, self.up = options, None, [], False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.thaw()
        self.end(self.last_signal)

    def start(self):
        self.process, self.up = psutil.Popen(self.command, start_new_session=True, **self.options), False

    def ready(self):
        def answers():
            assert self.process.poll() is None, f"{self.name} ended by itself, with {self.process.returncode}"
            return self.up or self.answers()

        self.up = wait_for(answers, self.name)
        return self

    def freeze(self):
        """The parent first, so that it starts no more. Postgres's children each have a group of their own."""
        self.process.suspend()
        self.frozen = [self.process, *self.process.children(recursive=True)]
        signal_each(self.frozen, signal.SIGSTOP)

    def thaw(self):
        signal_each(self.frozen[::-1], signal.SIGCONT)
        self.frozen = []

    def end(self, how=signal.SIGKILL):
        """Gives the exit code."""
        if self.process.poll() is None:
            if how == signal.SIGKILL:
                self.freeze()
            family, self.frozen = [self.process, *self.process.children(recursive=True)], []
            try:
                signal_each(family if how == signal.SIGKILL else family[:1], how)
                wait_for(lambda: self.process.poll() is not None, f"end of {self.name}", 60)
            finally:
                signal_each(family, signal.SIGKILL)
            wait_for(lambda: all(map(ended, family)), f"end of the children of {self.name}")
        return self.process.returncode


def signal_each(processes, how):
    """psutil refuses an id that has since gone to another process."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(how)


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def postgres_server(port, password=None, durable=False):
    """A new cluster whose superuser and database are both `trimtab`."""
    tools = Path(program("initdb", "Postgres")).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password or "unused")
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        auth = "scram-sha-256" if password else "trust"
        initdb = [tools / "initdb", "-D", "data", "-U", "trimtab", "-A", auth, "--pwfile=password", "-E", "UTF8", "-N"]
        subprocess.run([*initdb, "--no-locale"], check=True, **options)
        command = [tools / "postgres", "-D", "data", "-p", str(port), "-h", "127.0.0.1", "-k", "", f"--fsync={durable}"]
        address = ["-h", "127.0.0.1", "-p", str(port), "-U", "trimtab"]

        def answers():
            return subprocess.run([tools / "pg_isready", "-q", *address]).returncode == 0

        with Server("Postgres", command, answers, signal.SIGQUIT, **options) as server:
            server.ready()
            environment = os.environ | {"PGPASSWORD": password or ""}
            subprocess.run([tools / "createdb", *address, "trimtab"], check=True, env=environment)
            yield server


@contextmanager
def postgres(port, password=None, durable=False):
    with postgres_server(port, password, durable):
        yield f"postgresql://trimtab@127.0.0.1:{port}"


@contextmanager
def serving(command, **settings):
    environment = os.environ | {f"TRIMTAB_{name.upper()}": str(value) for name, value in settings.items()}
    with running([TRIMTAB, command, "--port", "0", "--json"], stdout=subprocess.PIPE, env=environment) as process:
        yield psutil.Process(process.pid), json.loads(process.stdout.readline())


def trimtab(*arguments, **options):
    return subprocess.run([TRIMTAB, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
