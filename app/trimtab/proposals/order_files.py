"""Writes orders as CSV, as a workbook, or as FIX 4.4 NewOrderSingle messages."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

import simplefix
import xlsxwriter
from pydantic import Field

from trimtab.errors import ConflictError
from trimtab.web import Body
from trimtab_models.errors import some
from trimtab_models.market.book import Side
from trimtab_models.market.money import plain
from trimtab_models.spreadsheet import as_text

Format = Literal["csv", "xlsx", "fix"]

FIX_TEXT = r"^[!-~]([ -~]*[!-~])?$"
"""Printable ASCII. FIX has no escape for its separator, and no encoding in these fields."""
FixText = Annotated[str, Field(max_length=64, pattern=FIX_TEXT)]


class Routing(Body):
    """Whom FIX messages are from and for."""

    sender: FixText = Field("TRIMTAB", description="SenderCompID (49).")
    target: FixText = Field("BROKER", description="TargetCompID (56).")
    account: FixText | None = Field(None, description="Account (1). Left out unless given.")


class Line(NamedTuple):
    order_id: str
    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal
    portfolio_id: str
    paper: bool

    def in_words(self) -> dict[str, str]:
        figures = {"quantity": plain(self.quantity), "price": plain(self.price), "paper": str(self.paper).lower()}
        return self._asdict() | figures


@dataclass(frozen=True)
class Batch:
    lines: Sequence[Line]
    time: datetime
    again: bool
    """Some of these orders may have gone out before."""
    routing: Routing


def as_csv(batch: Batch) -> bytes:
    text = io.StringIO()
    rows = (map(as_text, line.in_words().values()) for line in batch.lines)
    csv.writer(text).writerows([Line._fields, *rows])
    return text.getvalue().encode()


def as_xlsx(batch: Batch) -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("Orders")
        sheet.write_row(0, 0, Line._fields, workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for row, line in enumerate(batch.lines, 1):
            for column, (name, text) in enumerate(line.in_words().items()):
                # A spreadsheet keeps 15 digits. A longer quantity stays text, or it would sell more than is held.
                if name == "price" or (name == "quantity" and Decimal(f"{float(text):.15g}") == line.quantity):
                    sheet.write_number(row, column, float(text))
                elif text.startswith("<r>"):
                    # XlsxWriter takes such a string for its own markup. In pieces, it is escaped.
                    sheet.write_rich_string(row, column, text[0], text[1], text[2:])
                else:
                    sheet.write_string(row, column, text)
        sheet.autofit()
    return file.getvalue()


def as_fix(batch: Batch) -> bytes:
    """Market orders for the day, one message a line."""
    if any(line.paper for line in batch.lines):
        raise ConflictError("a paper portfolio's orders are not for trading, so they never leave as FIX: use CSV")
    if unfit := [ascii(line.symbol) for line in batch.lines if not re.fullmatch(FIX_TEXT, line.symbol)]:
        raise ConflictError(f"FIX carries only printable ASCII, so not the symbol {some(unfit)}: use CSV or xlsx")
    return b"".join(_new_order_single(line, number, batch) + b"\n" for number, line in enumerate(batch.lines, 1))


def _new_order_single(line: Line, number: int, batch: Batch) -> bytes:
    time = f"{batch.time:%Y%m%d-%H:%M:%S.%f}"[:-3]
    fields = {
        simplefix.TAG_BEGINSTRING: "FIX.4.4",
        simplefix.TAG_MSGTYPE: simplefix.MSGTYPE_NEW_ORDER_SINGLE,
        simplefix.TAG_SENDER_COMPID: batch.routing.sender,
        simplefix.TAG_TARGET_COMPID: batch.routing.target,
        simplefix.TAG_MSGSEQNUM: number,
        simplefix.TAG_POSSRESEND: "Y" if batch.again else None,
        simplefix.TAG_SENDING_TIME: time,
        simplefix.TAG_CLORDID: line.order_id,
        simplefix.TAG_ACCOUNT: batch.routing.account,
        simplefix.TAG_SYMBOL: line.symbol,
        simplefix.TAG_SIDE: simplefix.SIDE_BUY if line.side == "buy" else simplefix.SIDE_SELL,
        simplefix.TAG_TRANSACTTIME: time,
        simplefix.TAG_ORDERQTY: plain(line.quantity),
        simplefix.TAG_ORDTYPE: simplefix.ORDTYPE_MARKET,
        simplefix.TAG_TIMEINFORCE: simplefix.TIMEINFORCE_DAY,
    }
    message = simplefix.FixMessage()
    for tag, value in fields.items():
        message.append_pair(tag, value)
    return bytes(message.encode())


WRITERS: dict[Format, Callable[[Batch], bytes]] = {"csv": as_csv, "xlsx": as_xlsx, "fix": as_fix}
