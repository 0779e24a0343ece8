"""What every command shares: JSON or text on stdout, progress on stderr, and exit code 2 for bad input."""

import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from trimtab_models.progress import Progress

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def emit(as_json: bool, result: dict[str, Any], *lines: str) -> None:
    print(json.dumps(result, default=str, allow_nan=False) if as_json else "\n".join(lines), flush=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], *, figures: bool = False) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, column in enumerate(columns):
        grid.add_column(column, justify="right" if figures and position else "left", overflow="fold")
    for row in rows:
        grid.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    with console.capture() as captured:
        console.print(grid)
    return captured.get().rstrip("\n")


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), refresh_per_second=4) as bars:
        task = bars.add_task(label, total=1)
        yield lambda done: bars.update(task, completed=done)
        bars.update(task, completed=1)


def cause_of(error: Exception) -> str | None:
    """The message for an error that the user can mend. None for a bug, which keeps its traceback."""
    from pydantic import ValidationError
    from pydantic_settings import SettingsError
    from sqlalchemy.exc import DBAPIError

    from trimtab.errors import ServiceError
    from trimtab_models.errors import InputError, describe_invalid

    if isinstance(error, ValidationError):
        return f"{error.title.lower()}: {describe_invalid(error.errors())}"
    if isinstance(error, SettingsError):
        return f"settings: {error}: a list or a mapping must be written as JSON"
    if isinstance(error, DBAPIError):
        return f"the database cannot be used: {error.orig}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, InputError | ServiceError | OSError) else None


class Commands(typer.Typer):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().__call__(*args, **kwargs)
        except Exception as error:
            if (cause := cause_of(error)) is None:
                raise
            print(f"Error: {cause}", file=sys.stderr)
            sys.exit(2)
