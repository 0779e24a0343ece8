"""Opens users' files as delimited text, so that one reader serves CSV, gzip, workbooks and Parquet."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

from trimtab_models.errors import InputError
from trimtab_models.prices import limits
from trimtab_models.prices.cells import DateOrder, DecimalMark
from trimtab_models.prices.confinement import converted
from trimtab_models.prices.converter import EVERY_SHEET, PARQUET, WORKBOOKS

HEAD_ROWS = 100

Row = tuple[int, list[str]]
"""A line number and its cells."""
Found = TypeVar("Found")


class File(NamedTuple):
    name: str
    content: bytes

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    @classmethod
    def open(cls, path: Path | str) -> "File":
        return cls(Path(path).name, Path(path).read_bytes())


class Hints(NamedTuple):
    """What settles a file that can be read in two ways."""

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    price_column: str | None = None
    sheet: str | None = None


class Text(NamedTuple):
    place: str
    """What a message calls it."""
    stem: str
    """The name of the file or the sheet, which names its asset or signal if nothing in it does."""
    content: str
    separator: str = ","

    def rows(self) -> Iterator[Row]:
        """Without the empty ones."""
        # A StringIO would take four bytes for each character.
        lines = io.TextIOWrapper(io.BytesIO(self.content.encode()), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in filter(any, reader):
                if len(cells) > limits.MOST_COLUMNS:
                    raise InputError(f"line {reader.line_num} has more than {limits.MOST_COLUMNS:,} cells")
                yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"line {reader.line_num} is not valid CSV: {error}") from None


class Allowance:
    """What the files of one reading may still hold."""

    def __init__(self) -> None:
        self.size, self.lines, self.cells = limits.LARGEST_UNPACKED, limits.MOST_LINES, limits.MOST_WRITTEN_CELLS

    def spend(self, text: Text) -> Text:
        lines = max(map(text.content.count, "\r\n"))
        self.size -= len(text.content)
        self.lines -= lines
        self.cells -= lines + text.content.count(text.separator)
        if self.size < 0:
            raise InputError(limits.TOO_LARGE)
        if self.lines < 0:
            raise InputError(f"the files hold more than {limits.MOST_LINES:,} lines")
        if self.cells < 0:
            raise InputError(limits.TOO_MANY_CELLS)
        return text


def read_each(files: Iterable[File], hints: Hints, read: Callable[[Text], Found]) -> list[Found]:
    """An error says which file, and which sheet, it is about. All are opened first, so that too much is told early."""
    files, allowance, texts, found = list(files), Allowance(), list[Text](), []
    binary = [(file.suffix, file.content) for file in files if file.suffix in WORKBOOKS + PARQUET]
    try:
        with closing(converted(binary, hints.sheet, "," if hints.decimal == "comma" else ".")) as sheets:
            for file in files:
                place = file.name
                if file.suffix in WORKBOOKS + PARQUET:
                    texts += map(allowance.spend, _named(file, next(sheets), hints))
                else:
                    texts.append(allowance.spend(_delimited(file, allowance.size)))
        for text in texts:
            place = text.place
            found.append(read(text))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return found


def _named(file: File, sheets: dict[str, str], hints: Hints) -> list[Text]:
    if hints.sheet == EVERY_SHEET and file.suffix in WORKBOOKS:
        return [Text(f"{file.name}, sheet {sheet}", sheet, text) for sheet, text in sheets.items()]
    return [Text(file.name, PurePath(file.name).stem, text) for text in sheets.values()]


def _delimited(file: File, room: int) -> Text:
    packed, stem = file.suffix == ".gz", PurePath(file.name).stem
    try:
        content = (_unpacked(file.content, room) if packed else file.content).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text: save it as CSV UTF-8, or as xlsx") from None
    head = [line for line in content[:200_000].splitlines()[:HEAD_ROWS] if line]
    votes = Counter(next((mark for mark in "\t;|," if mark in line), "") for line in head)
    separator = max(",\t;|", key=lambda mark: votes[mark])
    return Text(file.name, PurePath(stem).stem if packed else stem, content, separator)


def _unpacked(content: bytes, room: int) -> bytes:
    """Measured first, keeping nothing, so that a file that is refused has cost no memory."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            size = 0
            while block := stream.read(2**20):
                if (size := size + len(block)) > room:
                    raise InputError(limits.TOO_LARGE)
            stream.rewind()
            return stream.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"it cannot be unpacked: {error}") from None
