"""Opens users' files as delimited text, so that one reader serves CSV, gzip, workbooks and Parquet."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from trimtab_models.errors import InputError, some
from trimtab_models.prices.cells import DateOrder, DecimalMark

LARGEST_UNPACKED = 2**30
MOST_CELLS = 50_000_000
HEAD_ROWS = 100
WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls"), (".parquet", ".pq")
EVERY_SHEET = "*"

Row = tuple[int, list[str]]
"""A line number and its cells."""
Found = TypeVar("Found")


class File(NamedTuple):
    name: str
    content: bytes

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
        reader = csv.reader(io.StringIO(self.content, newline=""), delimiter=self.separator, skipinitialspace=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader if any(cells))
        except csv.Error as error:
            raise InputError(f"line {reader.line_num} is not valid CSV: {error}") from None


def read_each(files: Iterable[File], hints: Hints, read: Callable[[Text], Found]) -> list[Found]:
    """An error says which file, and which sheet, it is about."""
    found = []
    for file in files:
        place = file.name
        try:
            for text in _open(file, hints):
                place = text.place
                found.append(read(text))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return found


def _open(file: File, hints: Hints) -> list[Text]:
    name, mark = PurePath(file.name), "," if hints.decimal == "comma" else "."
    if name.suffix.lower() in WORKBOOKS:
        sheets = _sheets(file.content, hints.sheet, mark)
        if hints.sheet == EVERY_SHEET:
            return [Text(f"{file.name}, sheet {sheet}", sheet, text) for sheet, text in sheets.items()]
        return [Text(file.name, name.stem, text) for text in sheets.values()]
    if name.suffix.lower() in PARQUET:
        return [Text(file.name, name.stem, _parquet(file.content, mark))]
    packed = name.suffix.lower() == ".gz"
    content = _decode(file.content, packed)
    head = [line for line in content[:200_000].splitlines()[:HEAD_ROWS] if line]
    votes = Counter(next((mark for mark in "\t;|," if mark in line), "") for line in head)
    separator = max(",\t;|", key=lambda mark: votes[mark])
    return [Text(file.name, PurePath(name.stem).stem if packed else name.stem, content, separator)]


def _decode(content: bytes, packed: bool) -> str:
    try:
        if packed:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(LARGEST_UNPACKED + 1)
        if len(content) > LARGEST_UNPACKED:
            raise InputError(f"it holds more than {LARGEST_UNPACKED >> 20} MiB")
        return content.decode("utf-8-sig").rstrip("\r\n")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"it cannot be unpacked: {error}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text: save it as CSV UTF-8, or as xlsx") from None


def _sheets(content: bytes, chosen: str | None, mark: str) -> dict[str, str]:
    """A second sheet may hold dividends or a benchmark, so none is read unasked beside another."""

    def written(cell: object) -> object:
        return repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else cell

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for name in book.sheet_names if chosen in (None, EVERY_SHEET, name)]
        sheets = {
            name: rows for name in names if (rows := _unmerged(book.get_sheet_by_name(name, load_merged_cells=True)))
        }
    except CalamineError as error:
        raise InputError(f"it cannot be read as a workbook: {error}") from None
    if not sheets:
        raise InputError(f"it has no filled sheet{f' named {chosen}' * bool(chosen)}, of {some(book.sheet_names, 12)}")
    if len(sheets) > 1 and not chosen:
        raise InputError(f"it has the sheets {some(sheets, 12)}: give --sheet a name, or '{EVERY_SHEET}' for all")
    texts = {name: io.StringIO() for name in sheets}
    for name, rows in sheets.items():
        csv.writer(texts[name]).writerows(map(written, row) for row in rows)
    return {name: text.getvalue() for name, text in texts.items()}


def _unmerged(sheet: CalamineSheet) -> list[list[Any]]:
    """A merged cell's value stands in each of its cells, unless it is an amount, or a title: alone on its row."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        cells = rows[top] if top < len(rows) else []
        if left < len(cells) and cells.count("") < len(cells) - 1 and not isinstance(cells[left], float | int):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return rows


def _parquet(content: bytes, mark: str) -> str:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        if file.metadata.num_rows * file.metadata.num_columns > MOST_CELLS:
            raise InputError(f"it holds more than {MOST_CELLS:,} cells")
        frame = file.read(use_pandas_metadata=True).to_pandas()
        return str(frame.to_csv(index=any(frame.index.names) or frame.index.dtype.kind != "i", decimal=mark))
    except Exception as error:  # damaged metadata raises errors of any kind
        raise InputError(f"it cannot be read as Parquet: {error}") from error
