"""Reaches the service at TRIMTAB_URL with TRIMTAB_TOKEN, and reads the arguments that several commands take."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal, cast

import typer
from typer import Argument, Option

from trimtab.cli.desk.showing import inert
from trimtab_models.errors import InputError, some

if TYPE_CHECKING:
    from trimtab.client import Client
    from trimtab.client.connection import Hints

Reason = Annotated[str, Option(help="Why, for the log.")]
Proposal = Annotated[str, Argument(metavar="PROPOSAL", help="Its id.")]
Portfolio = Annotated[str, Argument(metavar="PORTFOLIO", help="Its id or its name.")]
OnePortfolio = Annotated[str | None, Option(help="Only this one, by id or name.")]


@dataclass(frozen=True)
class Reading:
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="Settles dates such as 01/02/2024.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, Option(help="Settles numbers such as 85,865.")] = None
    price_column: Annotated[str | None, Option(help="The header of the price, if it is unusual.")] = None
    sheet: Annotated[str | None, Option(help="Which sheet of a workbook, or * for all.")] = None

    @property
    def hints(self) -> "Hints":
        return cast("Hints", asdict(self))


@contextmanager
def connected() -> Iterator["Client"]:
    """A refusal or bad input exits 2. A service that is down, or a job that failed, exits 1."""
    from trimtab.client import ApiError, Client, JobFailedError, NoAnswerError

    try:
        with Client() as client:
            yield client
    except (ApiError, InputError, JobFailedError, NoAnswerError) as error:
        print(f"Error: {inert(str(error))}", file=sys.stderr)
        refused = isinstance(error, InputError) or (isinstance(error, ApiError) and error.status < 500)
        raise typer.Exit(2 if refused else 1) from None


def portfolio_id(client: "Client", given: str) -> str:
    return _id_of("portfolio", "pf", given, lambda: ((each.id, each.name) for each in client.portfolios.list()))


def dataset_id(client: "Client", given: str) -> str:
    return _id_of("dataset", "ds", given, lambda: ((each.id, each.name) for each in client.datasets.list()))


def chosen_portfolio(client: "Client", given: str | None) -> str | None:
    """An empty name is refused: an unset variable in a script must not mean all portfolios."""
    return None if given is None else portfolio_id(client, given)


def portfolio_names(client: "Client") -> dict[str, str]:
    return {each.id: each.name for each in client.portfolios.list()}


def pairs(given: Iterable[str] | None, form: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in given or ():
        name, _, value = pair.rpartition("=")
        if not (name and value):
            raise InputError(f"{pair!r} is not {form}")
        if name in found:
            raise InputError(f"{name} is given twice")
        found[name] = value
    return found


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """Made before the call, so that nothing is released that cannot be kept, and removed if the call fails."""
    file = path.open("xb")
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise


def _id_of(kind: str, prefix: str, given: str, named: Callable[[], Iterable[tuple[str, str]]]) -> str:
    if re.fullmatch(f"{prefix}_[0-9a-f]{{22}}", given):
        return given
    found = [key for key, name in named() if name == given]
    if not found:
        raise InputError(f"there is no {kind} {given!r}")
    if len(found) > 1:
        raise InputError(f"{len(found)} {kind}s are named {given!r}: give the id, one of {some(found)}")
    return found[0]
