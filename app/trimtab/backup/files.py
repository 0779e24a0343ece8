"""Writes files that hold secrets, or that must never be found half written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from trimtab_models.errors import InputError


@contextmanager
def new_private_file(path: Path) -> Iterator[IO[bytes]]:
    """Only its owner may read it. It takes its name once it is whole and on disk."""
    if path.exists():
        raise InputError(f"{path} exists, and is left as it is: name a new file")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    with NamedTemporaryFile(dir=path.parent, prefix=".trimtab-", delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).rename(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
