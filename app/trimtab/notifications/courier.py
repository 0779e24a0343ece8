from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.db import Database
from trimtab.settings import Settings


@contextmanager
def delivering(database: Database, settings: Settings) -> Iterator[None]:
    yield
