from decimal import Decimal

import pytest

from trimtab_models.errors import InputError
from trimtab_models.market.executions import read_executions
from trimtab_models.market.groups import with_groups
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.statements import Spellings, read_statement
from trimtab_models.prices.files import File, Hints

SYMBOLS = ["AAPL", "CASH", "MSFT", "TTE"]
TITLED = """"Positions for account Individual ...123 as of 04:00 PM ET, 2024/06/28","",""

"Symbol","Description","Qty (Quantity)","Price","Price Chng % (Price Change %)","Mkt Val (Market Value)"
"AAPL","APPLE INC","1,200","$210.62","-1.63%","$252,744.00"
"TTE","TOTAL ENERGIES SE","10.125","$66.68","0.1%","$675.14"
"Cash & Cash Investments","--","--","--","--","$1,234.56"
"Account Total","--","--","--","-1.6%","$254,653.70"

"Brokerage products are not insured, and may lose value."
"""
SWEPT = """Account Number,Symbol,Description,Quantity,Last Price,Current Value
X1,SPAXX**,HELD IN MONEY MARKET,,,$1334.56,
X1,aapl,APPLE INC,1000,$210.62,$210620.00,
X1,AAPL,APPLE INC,200,$210.62,$42124.00,
X1,TTE,TOTALENERGIES,10.125,$66.68,$675.14,
X1,Pending Activity,,,,($100.00),
"""
EUROPEAN = "Ticker;Shares\nAAPL;1.200\nTTE;10,125\nEUR;1.234,56\n"


def statement(text, account=None, **hints):
    return read_statement(File("p.csv", text.encode()), Spellings(SYMBOLS), Hints(**hints), account)


@pytest.mark.parametrize("text", [TITLED, SWEPT, EUROPEAN], ids=["titled", "swept", "european"])
def test_brokers_exports_give_the_same_book(text):
    assert statement(text)[:2] == (Decimal("1234.56"), {"AAPL": 1200, "TTE": Decimal("10.125")})


def test_a_stock_or_a_fund_with_a_name_like_cash_is_a_position():
    found = statement("symbol,name,quantity,value\nCASH,PATHWARD,10,560\nMMF,Money Market ETF,5,500\n")
    assert (found.cash, found.positions) == (None, {"CASH": 10, "MMF": 5})


def test_one_account_is_taken_from_several_only_by_name():
    text = SWEPT + "X2,MSFT,MICROSOFT,7,$1,$7,\n"
    with pytest.raises(InputError, match="the accounts X1, X2: name one"):
        statement(text)
    assert statement(text, "X2").positions == {"MSFT": 7}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TITLED.replace('"TTE","TOTAL ENERGIES SE","10.125","$66.68","0.1%","$675.14"\n', ""), "is one missing"),
        (TITLED.replace('"1,200"', '"--"'), "line 4: AAPL has no quantity"),
        ('symbol,quantity\nAAPL,"1,200"\n', "give --decimal"),
        ("symbol,quantity\nAAPL,1,200\n", "line 2 has more cells"),
        ("symbol,quantity\nAAPL,1\nMSFT\n", "MSFT has no quantity"),
        ("symbol,quantity\nAAPL,-5\n", "held short"),
        ("symbol,quantity\nAAPL,inf\n", "too large"),
        ("symbol,quantity\nAAPL,5%\n", "not an amount"),
        ("symbol,weight\nAAPL,0.5\n", "one headed quantity"),
        ("symbol,quantity,Quantity (lent)\nAAPL,5,1\n", "more than one column"),
        ("symbol,quantity\nAAPL,5\n\ndate,symbol,quantity\n", "line 4"),
        ("symbol,quantity\n", "no positions"),
        ("Symbol,Quantity,Worth\nAAPL,10,1000\nCash,,1500\n", "Cash has no amount"),
        ("symbol,quantity\nUSD,1000\nJPY,500000\n", "amounts in JPY, USD"),
        ("symbol,quantity,currency\nAAPL,1,USD\nTTE,1,EUR\n", "amounts in EUR, USD"),
        ("ClientAccountID,Symbol,Quantity\nU1,AAPL,1\nU2,AAPL,1\n", "the accounts U1, U2"),
        ("symbol,quantity\nAAPL,1\nRoth IRA ...456\nAAPL,1\n", "line 3 starts another section"),
    ],
)
def test_a_statement_that_could_be_misread_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        statement(text)


@pytest.mark.parametrize(
    ("text", "account"),
    [
        ("Symbol,Quantity,LevelOfDetail\nAAPL,10,SUMMARY\nAAPL,6,LOT\nAAPL,4,LOT\nUSD,5,\n", None),
        ("Account No.,Symbol,Quantity\nX1,AAPL,6\n,AAPL,4\n,USD,5\nX2,AAPL,7\n", "X1"),
        ("Type,Symbol,Qty,Value\nCash,AAPL,10,90\n,FCASH**,,5\n,Cash Total,,5\n,Cash available,,5\n", None),
    ],
)
def test_nothing_in_a_statement_counts_twice(text, account):
    assert statement(text, account)[:2] == (5, {"AAPL": 10})


def test_a_stock_in_a_cash_account_is_no_cash():
    assert statement("Type,Symbol,Quantity\nCash,NVDA,200\n")[:2] == (None, {"NVDA": 200})


def executions(text):
    return read_executions(File("f.csv", text.encode()), Spellings(SYMBOLS), Hints())


@pytest.mark.parametrize(
    "text",
    [
        "Symbol,Quantity,T. Price,Comm/Fee\nAAPL,10,210.5,-1.25\nMSFT,-3,400,0\nTotal,7,,-1.25\n",
        "Action,Symbol,Quantity,Price ($),Commission ($),Fees ($)\nYOU BOUGHT A,aapl,10,210.5,1,0.25\n"
        "Sold,MSFT,-3,400,,\n",
        "Side;Ticker;Qty;Filled Qty;Avg Price;Fee\nB;AAPL;50;10;210,50;1,25\nSLD;MSFT;3;3;400;0\nB;TTE;5;0;;\n",
        "Symbol,Trans Code,Quantity,Price,Commission & Fees,Stamp Duty\nAAPL,Buy,10,210.5,1,0.25\nMSFT,Sell,3,400,,\n",
        "Symbol,Side,Quantity,Qty Filled,Price,Avg Fill Price,Fee\nAAPL,B,99,10,1,210.5,1.25\nMSFT,S,3,3,1,400,0\n",
        "Symbol,Quantity,Price,Fee,LevelOfDetail\nAAPL,10,210.5,1.25,ORDER\nAAPL,10,210.5,1.25,EXECUTION\n"
        "MSFT,-3,400,0,EXECUTION\n",
    ],
)
def test_executions_are_read_by_side_or_by_sign(text):
    assert [each[:5] for each in executions(text)] == [("AAPL", "buy", 10, 210.5, 1.25), ("MSFT", "sell", 3, 400, 0)]


@pytest.mark.parametrize(
    "row", ["Dividend,AAPL,1,5", "Sell short,AAPL,1,5", "Buy,AAPL,-1,5", "Buy,AAPL,1,", "SELL (Ca.),AAPL,4,5"]
)
def test_a_row_that_is_no_plain_trade_is_refused(row):
    with pytest.raises(InputError, match="line 2"):
        executions(f"action,symbol,quantity,price\n{row}\n")


def test_an_order_that_was_not_filled_is_no_execution():
    with pytest.raises(InputError, match="the order is 'Cancelled'"):
        executions("Symbol,Status,Action,Quantity,Price\nAAPL,Cancelled,Buy,10,99\n")


def test_made_up_ids_survive_a_spreadsheet_tell_twins_apart_and_stay_with_an_order_as_it_fills():
    def ids(text):
        return [each.execution_id for each in executions(text)]

    twins = ids("Exec ID,Date,Symbol,Quantity,Price\n" + "--,2024-06-28,AAPL,4,99.50\n" * 2)
    assert twins == ids("Exec ID,Date,Symbol,Quantity,Price\n" + ",6/28/2024,AAPL,4,99.5\n" * 2) != twins[::-1]
    header = "Order ID,Symbol,Filled,Avg Price\n"
    assert ids(header + "7,AAPL,3,99\n") == ids(header + "7,AAPL,6,99.2\n")


def groups(text, **mandate):
    return with_groups(Mandate(**mandate), File("g.csv", text.encode()), SYMBOLS, Hints())


def test_groups_take_their_members_from_a_table_and_keep_the_ends_that_it_omits():
    before = {"Tech": {"symbols": ["TTE"], "min": 0.1}, "Own": {"symbols": ["CASH"], "max": 0.2}}
    mandate, notes = groups("Ticker,Sector,Max\naapl,Tech,40%\nMSFT,tech,\nTTE,Oil,0.3\nXOM,Oil,\n", groups=before)
    assert {name: (each.symbols, each.min, each.max) for name, each in mandate.groups.items()} == {
        "Tech": (["AAPL", "MSFT"], 0.1, 0.4),
        "Own": (["CASH"], 0, 0.2),
        "Oil": (["TTE"], 0, 0.3),
    }
    assert [note.rpartition(": ")[2] for note in notes] == ["XOM.", "CASH."]
    assert list(groups("symbol,sector,region\nAAPL,Tech,NA\n")[0].groups) == ["sector: Tech", "region: NA"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,group,max\nAAPL,Tech,25\n", "write 25% or 0.25"),
        ("symbol,group,max\nAAPL,Tech,0.2\nMSFT,Tech,0.3\n", "two values of max"),
        ("symbol,sector,region,max\nAAPL,Tech,US,0.2\n", "keep one of these"),
        ("symbol,group\nXOM,Oil\n", "none of the portfolio's symbols"),
    ],
)
def test_unclear_groups_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        groups(text)
