import csv
import io
import os
import subprocess
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.desk import ok, refusal
from tests.markets import table
from tests.servers import program
from tests.system.test_docs import example
from trimtab.errors import ConflictError
from trimtab.proposals import order_files
from trimtab.proposals.order_files import Batch, Line, Routing

FORMATS = ("csv", "xlsx", "fix")
NOW = datetime(2024, 1, 4, 9, 30, 15, 123456, UTC)


@pytest.fixture
def approved(desk, set_time):
    """Approved, live orders to sell 10 of 20 A at 100 and to buy 20 B at 50."""
    set_time(NOW)

    def make(b="B", **fields):
        prices = table(**{"A": [100, 100], b: [50, 50]})
        fields = {"cash": 0, "positions": {"A": 20}, "mandate": {}, "terms": {"cost_bps": 0}} | fields
        return ok(desk.decide(ok(desk.propose(desk.open(prices, **fields))), override=True))

    return make


def download(desk, proposal, format, **params):
    return desk.viewer.get(f"/v1/proposals/{proposal['id']}/orders.{format}", params=params)


def messages(file):
    """Read as the standard says, without the library that wrote them."""
    found = []
    for line in file.removesuffix(b"\n").split(b"\n"):
        pairs = [field.decode("ascii").split("=", 1) for field in line.removesuffix(b"\x01").split(b"\x01")]
        fields, tags = dict(pairs), [tag for tag, _ in pairs]
        assert (tags[:3], tags[-1], len(tags)) == (["8", "9", "35"], "10", len(fields))
        assert int(fields.pop("9")) == len(line[line.index(b"\x0135=") + 1 : -7])
        assert fields.pop("10") == f"{sum(line[:-7]) % 256:03}"
        found.append(fields)
    return found


def cells(file):
    return list(openpyxl.load_workbook(io.BytesIO(file))["Orders"].iter_rows())


def batch_of(symbol="A", quantity="1"):
    return Batch([Line("o-1", symbol, "buy", Decimal(quantity), Decimal(5), "p", False)], NOW, False, Routing())


def test_fix_messages_are_new_order_singles(desk, approved):
    proposal = approved()
    answer = download(desk, proposal, "fix", sender="FUND", target="PRIME", account="U 12")
    time = "20240104-09:30:15.123"
    alike = {"8": "FIX.4.4", "35": "D", "49": "FUND", "56": "PRIME", "1": "U 12", "52": time, "60": time}
    alike |= {"40": "1", "59": "0"}
    assert messages(answer.content) == [
        alike | {"34": "1", "11": f"{proposal['id']}-1", "55": "A", "54": "2", "38": "10"},
        alike | {"34": "2", "11": f"{proposal['id']}-2", "55": "B", "54": "1", "38": "20"},
    ]
    assert answer.headers["content-disposition"] == f'attachment; filename="{proposal["id"]}.fix"'
    logged = desk.events(proposal)[-1]["data"]
    assert [logged[name] for name in ("format", "sender", "target", "account")] == ["fix", "FUND", "PRIME", "U 12"]


def test_every_format_gives_the_unfilled_rest_under_the_same_id(desk, approved):
    proposal = approved()
    first = messages(download(desk, proposal, "fix").content)
    sold, bought = ({"symbol": "A", "side": "sell", "price": 100}, {"symbol": "B", "side": "buy", "price": 50})
    ok(desk.fill(proposal, [sold | {"quantity": 10}, bought | {"quantity": 5}]))
    (again,) = messages(download(desk, proposal, "fix").content)
    assert (again["11"], again["38"], again["97"]) == (first[1]["11"], "15", "Y")
    header, row = csv.reader(io.StringIO(download(desk, proposal, "csv").text))
    assert row == [again["11"], "B", "buy", "15", "50", proposal["portfolio_id"], "false"]
    sheet = [[cell.value for cell in line] for line in cells(download(desk, proposal, "xlsx").content)]
    assert sheet == [header, [*row[:3], 15, 50, *row[5:]]]
    released = [event["data"] for event in desk.events(proposal) if event["action"] == "orders.released"]
    assert [data["format"] for data in released] == ["fix", "fix", "csv", "xlsx"]
    assert all(data["orders"] == [dict(zip(header, row, strict=True))] for data in released[1:])


def test_no_format_leaves_while_pending_halted_or_expired(desk, approved, set_time):
    def refused(proposal, cause):
        for format in FORMATS:
            assert cause in refusal(download(desk, proposal, format), 409)
            event = desk.events(proposal)[-1]
            assert (event["action"], event["data"]["format"]) == ("orders.refused", format)

    refused(ok(desk.propose(desk.open(table(A=[1, 1], B=[2, 2])))), "is pending")
    proposal = approved()
    ok(desk.post("halts"))
    refused(proposal, "halted")
    set_time(timedelta(hours=25))
    refused(proposal, "expired")


@pytest.mark.parametrize(
    ("fields", "cause"), [({"mandate": {"max_price_age_days": None}}, "paper"), ({"b": "Nestlé"}, "Nestl")]
)
def test_what_fix_cannot_carry_is_refused_and_is_no_release(desk, approved, fields, cause):
    proposal = approved(**fields)
    assert cause in refusal(download(desk, proposal, "fix"), 409)
    assert "orders.released" not in desk.actions(proposal)
    assert ok(desk.decide(proposal, "cancel"))["released_at"] is None


def test_a_writer_that_crashes_releases_nothing(desk, approved, monkeypatch):
    proposal = approved()
    monkeypatch.setitem(order_files.WRITERS, "xlsx", lambda batch: 1 / 0)
    refusal(download(desk, proposal, "xlsx"), 500)
    assert ok(desk.decide(proposal, "cancel"))["released_at"] is None


def test_routing_cannot_add_a_tag(desk, approved):
    proposal = approved()
    for name in ("sender", "target", "account"):
        for text in ("X\x0138=9999", "X\n", "é", "X" * 65):
            assert name in refusal(download(desk, proposal, "fix", **{name: text}), 422)
    assert "acount" in refusal(download(desk, proposal, "fix", acount="U1"), 422)


@given(st.text(st.sampled_from("A8= |\x01\n\x00é"), min_size=1, max_size=6))
def test_a_symbol_is_carried_whole_in_fix_or_refused(symbol):
    if symbol.isascii() and symbol.isprintable() and symbol == symbol.strip():
        assert [message["55"] for message in messages(order_files.as_fix(batch_of(symbol)))] == [symbol]
    else:
        with pytest.raises(ConflictError):
            order_files.as_fix(batch_of(symbol))


@pytest.mark.parametrize("symbol", ["=1+1", "{=A1}", "@SUM(A1)", "http://a.example", "0700", "<r><t>B</t></r>"])
def test_a_symbol_stays_text_in_a_workbook(symbol):
    cell = cells(order_files.as_xlsx(batch_of(symbol)))[1][1]
    assert (cell.value, cell.data_type, cell.hyperlink) == (symbol, "s", None)


def test_a_formula_is_disarmed_in_csv():
    assert order_files.as_csv(batch_of("=1+1")).splitlines()[1] == b"o-1,'=1+1,buy,1,5,p,false"


def test_a_workbook_never_rounds_a_quantity():
    for quantity, expected in [("0.12345678", 0.12345678), ("1.123456789012345678", "1.123456789012345678")]:
        assert cells(order_files.as_xlsx(batch_of(quantity=quantity)))[1][3].value == expected


def test_the_manuals_example_downloads_both_files(desk, approved, tmp_path):
    program("curl", "curl")
    variables = {"TRIMTAB_URL": desk.url, "TRIMTAB_TOKEN": desk.users["manager"]["token"], "no_proxy": "127.0.0.1"}
    script = ["bash", "-eo", "pipefail", "-c", example("orders.md", "bash")]
    variables["proposal"] = approved()["id"]
    done = subprocess.run(script, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=True)
    assert done.stdout.count("|35=D|49=FUND|56=PRIME|") == 2
    assert len(cells((tmp_path / "orders.xlsx").read_bytes())) == 3
