"""The kinds of input that a form is made of. Each turns what was typed into a value, and a value back into text."""

import csv
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import date
from decimal import Decimal
from io import StringIO
from itertools import zip_longest
from typing import Any, ClassVar, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json

from trimtab.web import Name, Reason
from trimtab_models.errors import InputError
from trimtab_models.market.money import plain

Typed = Mapping[str, Sequence[str]]

NUMBER = re.compile(r"-?(\d{1,30}\.?\d{0,400}|\.\d{1,400})")
BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


@dataclass(frozen=True)
class Input:
    """One line of text. Left empty, it gives None, and the request's default applies."""

    name: str
    """Dots lead into the request: `mandate.max_weight`."""
    label: str
    hint: str = ""
    _: KW_ONLY
    required: bool = False
    fold: str = ""
    """The heading under which it is folded away, until a refusal points to it."""

    widget: ClassVar[str] = "text"
    unit: ClassVar[str] = ""
    rule: ClassVar[TypeAdapter[Any]] = TypeAdapter(Name)

    def parse(self, text: str) -> Any:
        return self.rule.validate_python(text)

    def show(self, value: Any) -> str:
        return str(value)

    def text(self, typed: Typed) -> str:
        return next(iter(typed.get(self.name, ())), "")

    def read(self, typed: Typed) -> Any:
        if not (text := self.text(typed).strip()):
            if self.required:
                raise InputError("fill this in")
            return None
        try:
            return self.parse(text)
        except ValidationError as invalid:
            raise InputError(self.explain(invalid.errors()[0], (), None)) from None

    def write(self, value: Any) -> Typed:
        return {self.name: ["" if value is None else self.show(value)]}

    def in_words(self, value: Any) -> str:
        return "" if value is None else self.show(value) + self.unit

    def explain(self, error: ErrorDetails, within: Sequence[str | int], value: Any) -> str:
        """A validation error, in the units that were typed. `within` leads from `value` to the fault."""
        for bound, limit in error.get("ctx", {}).items():
            if bound in BOUNDS:
                return f"it must be {BOUNDS[bound]} {self.in_words(limit)}"
        own = {"missing": "fill this in", "string_pattern_mismatch": "it holds a character that is not allowed"}
        return own.get(error["type"]) or error["msg"].removeprefix("Value error, ")


class Hidden(Input):
    widget = "hidden"


class Fixed(Input):
    """A column that is shown, and cannot be edited."""

    widget = "fixed"
    rule = TypeAdapter(str)


class Secret(Input):
    """Never sent back to the browser."""

    widget = "password"
    rule = TypeAdapter(str)


class Address(Input):
    widget = "url"
    rule = TypeAdapter(str)


class Paragraph(Input):
    widget = "paragraph"
    rule = TypeAdapter(Reason)

    def parse(self, text: str) -> Any:
        return super().parse(text.replace("\r\n", "\n"))


class Number(Input):
    widget = "number"

    def parse(self, text: str) -> Any:
        # 1,500 means different things in London and in Berlin.
        if not NUMBER.fullmatch(text):
            raise InputError("write a number with digits and a point alone, such as 1500 or 12.5")
        return Decimal(text)

    def show(self, value: Any) -> str:
        return plain(Decimal(str(value)))


class Whole(Number):
    def parse(self, text: str) -> Any:
        if (number := super().parse(text)) != int(number):
            raise InputError("write a whole number")
        return int(number)


class Percent(Number):
    unit = "%"

    def parse(self, text: str) -> Any:
        return float(super().parse(text.removesuffix("%").strip()) / 100)

    def show(self, value: Any) -> str:
        return plain(Decimal(str(value)) * 100)


class Day(Input):
    widget = "date"
    rule = TypeAdapter(date)


class Literally(Input):
    """A number, true or false, or else text."""

    def parse(self, text: str) -> Any:
        with suppress(ValueError):
            return from_json(text, allow_inf_nan=False)
        return super().parse(text)


class Files(Input):
    widget = "files"


@dataclass(frozen=True)
class Tick(Input):
    when_asked: bool = False
    """It overrules a doubt, so it is shown only once the page or a refusal has raised that doubt."""

    widget = "tick"

    def read(self, typed: Typed) -> bool:
        return bool(self.text(typed))

    def show(self, value: Any) -> str:
        return "yes" if value else ""


@dataclass(frozen=True, kw_only=True)
class Choice(Input):
    options: Mapping[str, str] | None = None
    """Labels by value. If there are none, the page gives them."""
    empty: str = "Choose…"

    widget = "choice"

    def parse(self, text: str) -> Any:
        if self.options and text not in self.options:
            raise InputError("choose one from the list")
        return super().parse(text)


class Choices(Choice):
    widget = "choices"

    def read(self, typed: Typed) -> list[str]:
        if self.required and not typed.get(self.name):
            raise InputError("tick at least one")
        return [self.parse(text) for text in typed.get(self.name, ())]

    def write(self, value: Any) -> Typed:
        return {self.name: list(value)}


@dataclass(frozen=True)
class Several(Input):
    """With commas between them, and quotes around one that holds a comma."""

    each: type[Input] = Input

    def parse(self, text: str) -> Any:
        if len(text) > csv.field_size_limit() or not text.isprintable():
            raise InputError("write them on one line, with commas between them")
        parts = (part.strip() for part in next(csv.reader([text], skipinitialspace=True)))
        return [self.each(self.name, self.label).parse(part) for part in parts if part]

    def show(self, value: Any) -> str:
        csv.writer(line := StringIO()).writerows([each] for each in value)
        return ", ".join(line.getvalue().splitlines())

    def explain(self, error: ErrorDetails, within: Sequence[str | int], value: Any) -> str:
        words = self.each(self.name, self.label).explain(error, (), None)
        return f"{error['input']}: {words}" if within else words


@dataclass(frozen=True, kw_only=True)
class Rows(Input):
    """A table. A row in which nothing was typed is left out, and so is a column whose name starts with `_`."""

    columns: Sequence[Input]
    keyed: bool = True
    """It gives a dict by the first column, whose values are plain if one column is left. Otherwise, a list."""

    widget = "rows"

    @property
    def grows(self) -> bool:
        return not isinstance(self.columns[0], Fixed)

    def cells(self, typed: Typed) -> list[tuple[str, ...]]:
        return list(zip_longest(*(typed.get(f"{self.name}.{each.name}", ()) for each in self.columns), fillvalue=""))

    def read(self, typed: Typed) -> Any:
        rows = [self._row(cells) for cells in self.cells(typed) if self._is_used(cells)]
        if not rows:
            return super().read({})
        if not self.keyed:
            return rows
        found: dict[str, Any] = {}
        for row in rows:
            if (key := row.pop(self.columns[0].name)) in found:
                raise InputError(f"{key} is there twice")
            found[key] = row.get(self._rest[0].name) if len(self._rest) == 1 else row
        return found

    def write(self, value: Any) -> Typed:
        rows = value
        if isinstance(value, Mapping):
            wrap = len(self._rest) == 1
            rows = [{self.columns[0].name: k} | ({self._rest[0].name: v} if wrap else v) for k, v in value.items()]
        return {
            f"{self.name}.{each.name}": [each.text(each.write(row.get(each.name))) for row in rows]
            for each in self.columns
        }

    def in_words(self, value: Any) -> str:
        def row(key: str, *cells: str) -> str:
            filled = ((each, text) for each, text in zip(self.columns[1:], cells, strict=True) if text)
            return f"{key}: " + ", ".join(f"{each.label.lower()} {text}{each.unit}" for each, text in filled)

        return "\n".join(row(*cells) for cells in self.cells(self.write(value)))

    def explain(self, error: ErrorDetails, within: Sequence[str | int], value: Any) -> str:
        if not within:
            return super().explain(error, within, value)
        row = within[0] if self.keyed else value[within[0]][self.columns[0].name]
        column = next((each for each in self.columns if each.name in within[1:]), self._rest[0])
        return f"{row}, {column.label.lower()}: {column.explain(error, (), None)}"

    @property
    def _rest(self) -> list[Input]:
        return [each for each in self.columns[1:] if not each.name.startswith("_")]

    def _is_used(self, cells: Sequence[str]) -> bool:
        return any(text.strip() for each, text in zip(self.columns, cells, strict=True) if not isinstance(each, Fixed))

    def _row(self, cells: Sequence[str]) -> dict[str, Any]:
        row = {}
        for column, text in zip(self.columns, cells, strict=True):
            try:
                value = column.read({column.name: [text]})
            except InputError as mistake:
                named = next(text for each, text in zip(self.columns, cells, strict=True) if each.label)
                raise InputError(f"{named.strip() or 'a row'}, {column.label.lower()}: {mistake}") from None
            if not column.name.startswith("_") and (value is not None or column is self.columns[0]):
                row[column.name] = value
        return row


def any_of(name: str, label: str, codes: Any) -> Choice:
    """A filter by one of a `Literal`'s codes."""
    return Choice(name, label, options={code: code.capitalize() for code in get_args(codes)}, empty="Any")


REASON = Paragraph("reason", "Reason, for the log", required=True)
SEEN = Hidden("seen", "What was seen")
"""For a form that replaces what is stored: that, in words. See `Post.require_seen`."""
SYMBOL = Input("symbol", "Symbol", required=True)
