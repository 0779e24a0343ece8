"""Runs commands in this process, and changes a log as its owner could."""

import io
import json
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest
from sqlalchemy import text

from trimtab.cli.main import app
from trimtab_migrations import append_only


class Done(NamedTuple):
    code: int
    out: str
    err: str

    def result(self, code=0):
        assert self.code == code, self.err or self.out
        return json.loads(self.out)

    def refusal(self):
        assert (self.code, self.out) == (2, ""), self.out
        return self.err


def command(*words, **settings):
    with (
        pytest.MonkeyPatch.context() as patch,
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
    ):
        for name, value in settings.items():
            patch.setenv(f"TRIMTAB_{name.upper()}", str(value))
        with pytest.raises(SystemExit) as stop:
            app([*map(str, words), "--json"])
    return Done(stop.value.code, out.getvalue(), err.getvalue())


@contextmanager
def unguarded(database):
    """A transaction without the log's triggers, which are put back after it."""
    with database.write() as session:
        for name in ["append_only ON audit_events"] if database.engine.name == "postgresql" else append_only.SQLITE:
            session.execute(text(f"DROP TRIGGER {name}"))
        yield session
        append_only.install(session.connection())
