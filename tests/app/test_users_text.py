"""Names, symbols and reasons that look like markup, formulas or headers stay text in everything that is handed out."""

import csv
import io
import zipfile
from types import SimpleNamespace

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.commands import command
from tests.desk import ok, refusal
from tests.markets import random_walks
from trimtab import clock
from trimtab_models.evidence import figures, report
from trimtab_models.evidence.card.record import Holdings

TAG = "<img src=x id=planted onerror=alert(1)>"
FORMULA = '=HYPERLINK("x","y")'
LINK = "</script><a href='/x' id=planted>z</a>"
SYMBOLS = [TAG, FORMULA, LINK, "@SUM(1)"]
REASON = f"{TAG}\r\nSet-Cookie: planted=1\x01{FORMULA}"
PRICES = random_walks(60, end=clock.now().date()).set_axis(SYMBOLS, axis=1)


@pytest.fixture
def store(new_sqlite):
    return new_sqlite()


def opened(browser, file):
    """In Chromium, with no policy to help: nothing may be planted, fetched or run."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
    page.goto(file.as_uri())
    expect(page.locator(".chart:not(.js-plotly-plot)")).to_have_count(0)
    assert (page.locator("#planted, img, svg a").count(), faults) == (0, [])
    return page


def cells(text):
    return [cell for row in csv.reader(io.StringIO(text)) for cell in row]


def test_in_order_files_the_decision_pack_and_their_headers(desk, browser, tmp_path):
    upload = {"files": ('a"\r\nplanted: 1.csv', PRICES.to_csv())}
    dataset = ok(desk.manager.post("/v1/datasets", data={"name": TAG}, files=upload))
    portfolio = desk.open(dataset_id=dataset["id"], name=f'{TAG}"; planted=', mandate={"max_price_age_days": 5})
    proposal = ok(desk.propose(portfolio))
    path = f"/v1/proposals/{proposal['id']}"
    ok(desk.officer.post(f"{path}/comments", json={"text": REASON}))
    ok(desk.decide(proposal, reason=REASON))

    files = {kind: desk.manager.get(f"{path}/orders.{kind}") for kind in ("csv", "xlsx", "fix")}
    files["zip"] = desk.manager.get(f"{path}/pack.zip")
    for kind, answer in files.items():
        assert answer.headers["Content-Disposition"] == f'attachment; filename="{proposal["id"]}.{kind}"'
        assert "planted" not in str(answer.headers.raw)

    assert {f"'{FORMULA}", "'@SUM(1)", TAG} <= set(cells(files["csv"].text))
    assert not any(cell.startswith(("=", "@")) for cell in cells(files["csv"].text))
    sheet = [cell for row in openpyxl.load_workbook(io.BytesIO(files["xlsx"].content)).active for cell in row]
    assert {cell.data_type for cell in sheet if cell.value in SYMBOLS} == {"s"}
    assert set(SYMBOLS) <= {cell.value for cell in sheet}
    messages = [[field.split("=", 1) for field in line.split("\x01")[:-1]] for line in files["fix"].text.splitlines()]
    assert sorted(value for message in messages for tag, value in message if tag == "55") == sorted(SYMBOLS)

    pack = zipfile.ZipFile(io.BytesIO(files["zip"].content))
    assert not any("planted" in name for name in pack.namelist())
    pack.extract("summary.html", tmp_path)
    text = opened(browser, tmp_path / "summary.html").inner_text("main")
    assert all(each in text for each in (*SYMBOLS, "Set-Cookie: planted=1"))


def test_in_a_report_its_charts_and_its_tables(browser, tmp_path):
    PRICES.to_csv(file := tmp_path / f"{TAG}.csv")
    command("backtest", file, "--strategy", "equal-weight", "--out", tmp_path / "out").result()
    command("inspect", file, "--out", tmp_path / "clean.csv").result()
    for table in (tmp_path / "out" / "weights.csv", tmp_path / "clean.csv"):
        assert sorted(cells(table.read_text())[1:5]) == sorted([TAG, LINK, f"'{FORMULA}", "'@SUM(1)"])
    assert command("inspect", tmp_path / "clean.csv").result()["assets"] == sorted(SYMBOLS)
    assert opened(browser, tmp_path / "out" / "report.html").locator(".js-plotly-plot").count() > 0


def test_in_a_charts_legend_and_axis(browser, tmp_path):
    holdings = Holdings.model_construct(
        dates=[day.date() for day in PRICES.index[:2]],
        weights={symbol: [0.25, 0.25] for symbol in SYMBOLS},
        others=[],
        cash=[],
        assets=[SimpleNamespace(symbol=symbol, low=0.2, mean=0.25, high=0.3) for symbol in SYMBOLS],
    )
    (file := tmp_path / "blank.html").write_text("<!doctype html>")
    page = opened(browser, file)
    page.add_script_tag(path=report.PLOTLY_SCRIPT)
    for figure, labels in [(figures.weights, ".legendtext"), (figures.mean_weights, ".xtick text")]:
        page.evaluate("figure => Plotly.newPlot(document.body, figure).then(() => 0)", figure(holdings))
        assert sorted(page.locator(labels).all_text_contents()) == sorted(SYMBOLS)
        assert page.locator("svg a").count() == 0


def test_in_an_error(desk):
    answer = desk.viewer.get(f"/v1/portfolios/{TAG}%0D%0Aplanted:1")
    assert TAG in refusal(answer, 404)
    assert (answer.headers["X-Content-Type-Options"], "planted" in answer.headers) == ("nosniff", False)
