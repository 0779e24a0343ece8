import gzip
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from tests.markets import random_walks
from trimtab_models.errors import InputError
from trimtab_models.prices import converter
from trimtab_models.prices.files import File, Hints
from trimtab_models.prices.reader import read_prices

PRICES = random_walks(30, 2).round(3).rename(columns={"B": "7203"})
PRICES.iloc[3, 0] = np.nan
LONG = PRICES.melt(ignore_index=False, var_name="ticker", value_name="Close").reset_index()
LAYERED = pd.concat({"Close": PRICES, "Open": PRICES * 2}, axis=1, names=["Price", "Ticker"])


def workbook(startrow=0, **sheets):
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, startrow=startrow, startcol=startrow)
    return content.getvalue()


def read(name, content, **hints):
    panel = read_prices([File(name, content)], Hints(**hints)).panel
    return panel.frame(panel.close)


@pytest.mark.parametrize("decimal", [None, "comma"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.xlsx", workbook(Prices=PRICES, Empty=pd.DataFrame())),
        ("P.XLSX", workbook(2, Prices=PRICES.rename(columns={"7203": 7203})[::-1])),
        ("p.xlsx", workbook(Prices=LAYERED)),
        ("p.xlsx", workbook(Prices=LONG)),
        ("p.parquet", PRICES.to_parquet()),
        ("p.parquet", PRICES.astype("float32").tz_localize("Asia/Tokyo").rename_axis(None).to_parquet()),
        ("p.parquet", LAYERED.to_parquet()),
        ("p.parquet", LONG.sample(frac=1, random_state=0).to_parquet()),
        ("p.pq", LONG.set_index(["ticker", "date"]).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stored_numbers_and_dates_are_read_as_they_are_whatever_mark_is_given(name, content, decimal):
    found = read(name, content, decimal=decimal)
    assert found.index.tolist() == PRICES.index.tolist()
    np.testing.assert_array_equal(found[PRICES.columns], PRICES)


def test_several_sheets_are_read_only_when_asked_for():
    content = workbook(**{symbol: PRICES[symbol].rename("Close") for symbol in PRICES})
    with pytest.raises(InputError, match="the sheets A, 7203: give --sheet"):
        read("p.xlsx", content)
    with pytest.raises(InputError, match="no filled sheet named B, of A, 7203"):
        read("p.xlsx", content, sheet="B")
    np.testing.assert_array_equal(read("p.xlsx", content, sheet="*")[PRICES.columns], PRICES)
    assert read("p.xlsx", content, sheet="7203")["p"].tolist() == PRICES["7203"].tolist()


def test_an_error_in_a_workbook_names_its_sheet_and_row():
    content = workbook(3, Good=PRICES[["A"]], Bad=PRICES[["7203"]].astype(object).replace(PRICES.iloc[1, 1], "soon"))
    with pytest.raises(InputError, match=r"p.xlsx, sheet Bad: line 6, column 7203: 'soon' is not a number"):
        read("p.xlsx", content, sheet="*")


def test_a_packed_file_is_named_without_its_suffixes_in_any_case():
    assert list(read("BRK.B.CSV.GZ", gzip.compress(b"date,close\n2024-01-02,1\n"))) == ["BRK.B"]


@pytest.mark.parametrize("frame", [PRICES, LAYERED, LONG])
def test_parquet_gives_the_same_text_in_batches_as_whole(frame, monkeypatch):
    monkeypatch.setattr(converter, "BATCH_CELLS", 20)
    assert converter.convert(".parquet", frame.to_parquet(), None, ".") == {"": frame.to_csv(index=frame is not LONG)}


def test_files_of_several_kinds_are_read_together_and_an_error_names_its_own():
    files = [
        File("A.xlsx", workbook(Prices=PRICES["A"].rename("Close"))),
        File("B.csv", b"date,close\n2024-01-02,1\n"),
        File("C.parquet", PRICES["7203"].to_frame("Close").to_parquet()),
    ]
    assert read_prices(files).panel.symbols == ("A", "B", "C")
    with pytest.raises(InputError, match=r"^D.xlsx: it cannot be read as a workbook"):
        read_prices([*files, File("D.xlsx", b"PK"), files[0]])


@pytest.mark.parametrize("name", ["p.xlsx", "p.parquet"])
def test_a_damaged_file_gives_its_prices_or_a_message(name):
    content, rng = workbook(Prices=PRICES) if name == "p.xlsx" else PRICES.to_parquet(), np.random.default_rng(0)
    refused = 0
    for at in rng.integers(len(content), size=150):
        for damaged in (content[:at], content[:at] + rng.bytes(4) + content[at + 4 :]):
            # Converted here, since a process for each would take minutes.
            if isinstance(sheets := converter.convert(name[1:], damaged, None, "."), str):
                refused += 1
            else:
                with suppress(InputError):
                    read("p.csv", "".join(sheets.values()).encode())
    assert refused >= 150
