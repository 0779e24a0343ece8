import numpy as np
import pytest
from sqlalchemy import func, select, update

from tests.desk import PAPER, ok, refusal
from tests.markets import random_walks
from trimtab.datasets import service
from trimtab.datasets.tables import DatasetVersion


def test_an_append_stores_only_what_is_new_and_leaves_old_versions_whole(desk, database):
    prices = random_walks(500)
    first = ok(desk.upload(prices.iloc[:-1]))
    second = ok(desk.upload(prices, first["id"]))
    assert (first["assets"], first["dates"], second["id"], second["version"]) == (list("ABCD"), 499, first["id"], 2)
    assert [item["last"] for item in desk.get(f"datasets/{first['id']}/versions")["items"]] == [
        "2024-06-28",
        "2024-06-27",
    ]
    service.panel_of.cache_clear()
    with database.read() as session:
        assert session.scalar(select(func.length(DatasetVersion.chunk)).filter_by(version=2)) < 400
        for version, expected in [(1, prices.iloc[:-1]), (2, prices)]:
            panel = service.panel_of(session, service.version_of(session, first["id"], version))
            np.testing.assert_array_equal(panel.close, expected)


def test_orders_use_the_raw_close_where_returns_use_the_adjusted(desk):
    portfolio = desk.open("date,symbol,close,adj_close,volume\n2024-01-02,A,100,50,7\n2024-01-03,A,110,56,8\n")
    assert ok(desk.propose(portfolio))["orders"][0]["price"] == "110"


def test_bad_uploads_name_their_cause_and_store_nothing(desk):
    dataset = ok(desk.upload("date,A\n2024-01-02,1\n2024-01-03,2\n"))["id"]
    before = desk.get("audit")
    for content, target, cause in [
        (b"\xff\xfe\x00junk", None, "prices.csv: it is not UTF-8"),
        ("date,A\n2024-01-02,0\n", None, "A has a price of 0 on 2024-01-02"),
        ("date,A\n2024-01-02,1\n2024-01-02,2\n", None, "two prices on 2024-01-02"),
        ("date,A\x00\n2024-01-02,1\n", None, "not a symbol"),
        ("date,A\n2099-01-02,1\n", None, "in the future"),
        ("date,A\n01/02/2024,1\n", None, "date-order"),
        ("date,A\n2024-01-02,1\n2024-01-03,3\n2024-01-04,3\n", dataset, "returns disagree"),
    ]:
        assert cause in refusal(desk.upload(content, target), 422)
    assert (desk.get("audit"), [item["version"] for item in desk.get("datasets")["items"]]) == (before, [1])
    assert ok(desk.upload("date,A\n01/02/2024,1\n", date_order="dmy"))["last"] == "2024-02-01"


@pytest.mark.parametrize("config", [{"upload_megabytes": 0.01}], indirect=True)
def test_oversized_requests_get_413(desk):
    assert "0.01 MB" in refusal(desk.upload(random_walks(500)), 413)
    streamed = iter([b" " * 10**6] * 5)
    refusal(desk.manager.post("/v1/portfolios", content=streamed, headers={"Content-Type": "application/json"}), 413)


def test_damaged_prices_are_never_traded_on(desk, database):
    portfolio = desk.open(mandate=PAPER)
    with database.write() as session:
        chunk = session.scalar(select(DatasetVersion.chunk))
        session.execute(update(DatasetVersion).values(chunk=chunk[:900] + b"\x01" + chunk[901:]))
    service.panel_of.cache_clear()
    assert "damaged" in refusal(desk.propose(portfolio), 503)
