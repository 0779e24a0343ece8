"""Small files that unpack to far too much. Each is read by a process whose memory and processor time are capped."""

import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trimtab_models.errors import InputError
from trimtab_models.market.statements import Spellings, read_statement
from trimtab_models.prices.files import File, Hints
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.reader import read_prices
from trimtab_models.prices.updates import update

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from trimtab_models.errors import InputError
from trimtab_models.prices.files import File
from trimtab_models.prices.reader import read_prices
try:
    read_prices(map(File.open, sys.argv[1:]))
except InputError as error:
    print(error)
"""


def packed(block, megabytes):
    return gzip.compress(block * (10**6 // len(block))) * megabytes


def workbook(*corners):
    book = openpyxl.Workbook()
    for corner in corners:
        book.active[corner] = 1
    book.save(content := io.BytesIO())
    return content.getvalue()


def workbook_that_declares_much():
    with zipfile.ZipFile(content := io.BytesIO(workbook("A1")), "a") as archive:
        archive.writestr("xl/sharedStrings2.xml", "")
        archive.infolist()[-1].file_size = 3 * 2**30
    return content.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO(), store_schema=False, compression="zstd")
    return content.getvalue()


def one_long_text_many_times():
    return parquet(date=pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 10**5]))


def long_file(dates, symbols):
    days = pd.date_range("1900-01-01", periods=dates).strftime("%Y-%m-%d")
    rows = (f"{days[row % dates]},S{row % symbols},1\n" for row in range(max(dates, symbols)))
    return ("date,symbol,close\n" + "".join(rows)).encode()


TOO_MUCH = {
    "gzip": ("gz", lambda: [packed(b"0", 20_000)], "more than 1,024 MiB"),
    "gzips together": ("gz", lambda: [packed(b"0", 300)] * 50, "more than 1,024 MiB"),
    "lines": ("gz", lambda: [packed(b"1\n", 70)], "more than 30,000,000 lines"),
    "cells": ("gz", lambda: [packed(b",", 110)], "more than 100,000,000 cells"),
    "columns": ("csv", lambda: [b"date" + b",A" * 10**6], "more than 80,000 cells"),
    "header": ("csv", lambda: [b"date,A" + b" ." * 60_000 + b"\n2024-01-02,1"], "more than 300 characters"),
    "spaces": ("csv", lambda: [(b"a" + b" " * 130_000 + b"a,1\n") * 50], "no column of dates"),
    "assets": ("csv", lambda: [long_file(2, 10_001)], "10,001 assets"),
    "dates by assets": ("csv", lambda: [long_file(40_000, 9_000)], "more than 50,000,000 cells"),
    "workbook's size": ("xlsx", lambda: [workbook_that_declares_much()], "more than 2,048 MiB"),
    "workbook's corners": ("xlsx", lambda: [workbook("A1", "XFD1048576")], "Cell limit"),
    "workbook's far cell": ("xlsx", lambda: [workbook("A1", "BZ1048576")], "of memory"),
    "Parquet's cells": ("parquet", lambda: [parquet(**dict.fromkeys("abcdefghijk", pa.nulls(10**7)))], "000 cells"),
    "Parquet's text": ("parquet", lambda: [one_long_text_many_times()], "far more than its size"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_too_much_is_refused_with_its_cause_under_the_cap(case, tmp_path):
    suffix, make, cause = TOO_MUCH[case]
    for number, content in enumerate(make()):
        (tmp_path / f"{number}.{suffix}").write_bytes(content)
    done = subprocess.run([sys.executable, "-c", CAPPED, *tmp_path.glob("*.*")], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert cause in done.stdout


def test_as_many_assets_as_there_may_be_are_read_and_an_append_cannot_add_more():
    stored = read_prices([File("p.csv", long_file(2, 10_000))]).panel
    assert len(stored.symbols) == 10_000
    with pytest.raises(InputError, match="10,001 assets"):
        update(stored, Panel.from_frames(pd.DataFrame({"NEW": [1.0]}, pd.DatetimeIndex(["1900-01-03"]))))


def test_a_brokers_file_has_a_limit_on_lines():
    with pytest.raises(InputError, match="more than 100,000 lines"):
        read_statement(File("p.csv", b"symbol,quantity\n" + b"A,1\n" * 100_001), Spellings(["A"]), Hints())
