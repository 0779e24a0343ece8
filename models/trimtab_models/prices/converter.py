"""A program that turns workbooks and Parquet files into CSV text. `confinement` runs it, and says why.

Its argument is a folder of files named 0, 1 and so on, with a manifest. It prints a line of JSON for each.
"""

import csv
import io
import json
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook

from trimtab_models.errors import InputError, some
from trimtab_models.prices.limits import LARGEST_UNPACKED, MOST_WRITTEN_CELLS, TOO_LARGE, TOO_MANY_CELLS

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls"), (".parquet", ".pq")
EVERY_SHEET = "*"
MANIFEST = "manifest.json"
BATCH_CELLS = 1_000_000


def convert(suffix: str, content: bytes, sheet: str | None, mark: str) -> dict[str, str] | str:
    """Each sheet's text, by its name, or why there is none."""
    try:
        return _sheets(content, sheet, mark) if suffix in WORKBOOKS else {"": "".join(_parquet(content, mark))}
    except InputError as error:
        return str(error)
    except MemoryError:
        return "reading it takes more memory than there is: it unpacks to far more than its size"
    except Exception as error:  # noqa: BLE001 (a damaged file raises errors of any kind)
        return f"it cannot be read as {'a workbook' if suffix in WORKBOOKS else 'Parquet'}: {error!s:.300}"


def _sheets(content: bytes, chosen: str | None, mark: str) -> dict[str, str]:
    """A second sheet may hold dividends or a benchmark, so none is read unasked beside another."""

    def written(cell: object) -> object:
        return repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else cell

    # A workbook's XML takes about twice the room of the same cells as text.
    if content.startswith(b"PK") and _declared_size(content) > 2 * LARGEST_UNPACKED:
        raise InputError(f"unpacked, it holds more than {2 * LARGEST_UNPACKED >> 20:,} MiB")
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [name for name in book.sheet_names if chosen in (None, EVERY_SHEET, name)]
    sheets = {name: rows for name in names if (rows := _unmerged(book.get_sheet_by_name(name, load_merged_cells=True)))}
    if not sheets:
        raise InputError(f"it has no filled sheet{f' named {chosen}' * bool(chosen)}, of {some(book.sheet_names, 12)}")
    if len(sheets) > 1 and not chosen:
        raise InputError(f"it has the sheets {some(sheets, 12)}: give --sheet a name, or '{EVERY_SHEET}' for all")
    texts = {name: io.StringIO() for name in sheets}
    for name, rows in sheets.items():
        csv.writer(texts[name]).writerows(map(written, row) for row in rows)
    return {name: text.getvalue() for name, text in texts.items()}


def _declared_size(content: bytes) -> int:
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())


def _unmerged(sheet: CalamineSheet) -> list[list[Any]]:
    """A merged cell's value stands in each of its cells, unless it is an amount, or a title: alone on its row."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        cells = rows[top] if top < len(rows) else []
        if left < len(cells) and cells.count("") < len(cells) - 1 and not isinstance(cells[left], float | int):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return rows


def _parquet(content: bytes, mark: str) -> Iterator[str]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    if file.metadata.num_rows * file.metadata.num_columns > MOST_WRITTEN_CELLS:
        raise InputError(TOO_MANY_CELLS)
    frame = file.read(use_pandas_metadata=True).to_pandas()
    index = any(frame.index.names) or frame.index.dtype.kind != "i"
    size, step = 0, max(1, BATCH_CELLS // max(1, frame.shape[1]))
    for start in range(0, max(1, len(frame)), step):
        text = frame.iloc[start : start + step].to_csv(index=index, header=not start, decimal=mark)
        if (size := size + len(text)) > LARGEST_UNPACKED:
            raise InputError(TOO_LARGE)
        yield text


def _run(folder: Path) -> None:
    suffixes, sheet, mark = json.loads((folder / MANIFEST).read_text())
    size = 0
    for number, suffix in enumerate(suffixes):
        found = convert(suffix, (folder / str(number)).read_bytes(), sheet, mark)
        if isinstance(found, dict) and (size := size + sum(map(len, found.values()))) > LARGEST_UNPACKED:
            found = TOO_LARGE
        print(json.dumps(found), flush=True)
        if isinstance(found, str):
            return


if __name__ == "__main__":
    _run(Path(sys.argv[1]))
