"""Prints the service's answers. Everything passes through `inert`, since much of it is other people's text."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from trimtab.cli.output import emit

if TYPE_CHECKING:
    from pydantic import BaseModel


def inert(text: str) -> str:
    """With line breaks, terminal escapes and changes of direction spelt out, as \\n or \\x1b."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def show(as_json: bool, answer: "BaseModel | Sequence[BaseModel]", *lines: str) -> None:
    if isinstance(answer, Sequence):
        emit(as_json, {"items": [each.model_dump(mode="json") for each in answer]}, *map(inert, lines))
    else:
        emit(as_json, answer.model_dump(mode="json"), *map(inert, lines))


def columns(header: str, rows: Iterable[Sequence[object]], empty: str = "") -> list[str]:
    """A line for each row, never folded, so that an id can be copied. A title that starts with > is right-aligned."""
    from rich.cells import cell_len

    titles = header.split("|")
    cells = [[title.removeprefix(">") for title in titles], *([inert(_text(each)) for each in row] for row in rows)]
    if len(cells) == 1:
        return [empty] if empty else []
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, title: str, width: int) -> str:
        room = " " * (width - cell_len(cell))
        return room + cell if title.startswith(">") else cell + room

    return ["  ".join(map(padded, row, titles, widths)).rstrip() for row in cells]


def facts(named: Mapping[str, object]) -> list[str]:
    return [f"{name:12}{_text(value)}" for name, value in named.items() if value not in (None, "")]


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M} UTC"
    return f"{value:,f}" if isinstance(value, Decimal) else "" if value is None else str(value)
