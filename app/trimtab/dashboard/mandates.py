"""A mandate and trading terms, as a form's inputs and in words."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from trimtab.dashboard.forms import Form
from trimtab.dashboard.inputs import SYMBOL, Choice, Input, Number, Percent, Rows, Several, Tick, Whole
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms

RHYTHMS = {"daily": "Daily", "weekly": "Weekly", "monthly": "Monthly"}
ASSETS, TRADES, CONTROLS, COSTS = "Limits on assets and groups", "Limits on trades", "Controls", "Costs and timing"
RANGE = (Percent("min", "At least"), Percent("max", "At most"))
GROUP = (Input("name", "Group", required=True), Several("symbols", "Symbols", required=True), *RANGE)
LOT = (SYMBOL, Number("lot", "Lot", required=True))

MANDATE = (
    Percent("mandate.max_weight", "Most in one asset"),
    Percent("mandate.min_cash", "Least in cash"),
    Percent("mandate.max_cash", "Most in cash"),
    Percent("mandate.max_turnover", "Most turnover", "Bought, and sold, in one rebalance."),
    Tick("paper", "Paper portfolio", "It accepts prices of any age, so its orders are not for trading."),
    Percent("mandate.min_weight", "Least in every asset", fold=ASSETS),
    Whole("mandate.max_assets", "Most assets held", fold=ASSETS),
    Several("mandate.restricted", "Never bought", "Symbols, with commas.", fold=ASSETS),
    Several("mandate.do_not_sell", "Never sold", "Symbols, with commas.", fold=ASSETS),
    Tick("mandate.ucits", "UCITS 5/10/40", "At most 10% in an asset, and 40% in those over 5%.", fold=ASSETS),
    Rows("mandate.bounds", "Assets with their own range", columns=(SYMBOL, *RANGE), fold=ASSETS),
    Rows("mandate.groups", "Groups", "Sectors, regions or any label. They may overlap.", columns=GROUP, fold=ASSETS),
    Percent("mandate.no_trade_band", "No-trade band", "An asset this near its target is left.", fold=TRADES),
    Number("mandate.min_order", "Smallest order", "In money.", fold=TRADES),
    Number("mandate.max_order", "Largest order", "In money.", fold=TRADES),
    Number("mandate.lot_size", "Lot size", "Orders are multiples of it. By default, 1.", fold=TRADES),
    Rows("mandate.lot_sizes", "Assets with their own lot", columns=LOT, fold=TRADES),
    Whole("mandate.max_price_age_days", "Oldest price, days", "Trading days. By default, 2.", fold=CONTROLS),
    Whole("mandate.max_reconciliation_age_days", "Oldest reconciliation, days", "Trading days.", fold=CONTROLS),
    Number("mandate.two_officers_above", "Two officers above", "Buys plus sells, in money.", fold=CONTROLS),
)


def _costs(within: str, fold: str = "") -> tuple[Input, ...]:
    return (
        Number(f"{within}cost_bps", "Commission, bp", f"By default, {Terms().cost_bps:g}.", fold=fold),
        Number(f"{within}per_share", "Commission a share", fold=fold),
        Number(f"{within}min_commission", "Least commission", fold=fold),
        Number(f"{within}half_spread_bps", "Half spread, bp", fold=fold),
        Number(f"{within}impact", "Market impact", "In volatilities, for a whole row's volume.", fold=fold),
        Percent(f"{within}max_volume_share", "Most of mean volume", fold=fold),
    )


TERMS = (
    Choice("terms.rebalance", "Rhythm", "Of training and backtests.", options=RHYTHMS, empty="Weekly", fold=COSTS),
    Whole("terms.delay", "Delay, rows", "From a decision to its fill.", fold=COSTS),
    Percent("terms.cash_rate", "Interest on cash", "A year.", fold=COSTS),
    *_costs("terms.", COSTS),
    Rows("terms.overrides", "Assets with their own costs", columns=(SYMBOL, *_costs("")), fold=COSTS),
)


def mandate_in(form: Form) -> dict[str, Any]:
    """Every limit, so that an input which was emptied goes back to its default."""
    values = form.values()
    if values["paper"] and "max_price_age_days" in values["mandate"]:
        raise form.refusal(**{"mandate.max_price_age_days": "empty this, or untick “Paper portfolio”"})
    paper = {"max_price_age_days": None} if values["paper"] else {}
    return {**Mandate().model_dump(), **values["mandate"], **paper}


def values_of(mandate: Mandate) -> dict[str, Any]:
    """For a form. A limit that limits nothing is left empty."""
    return {"mandate": mandate.model_dump(exclude_defaults=True), "paper": mandate.paper}


def in_words(inputs: Sequence[Input], rules: BaseModel) -> dict[str, str]:
    """Each by its label. One that is not set is empty."""
    values = rules.model_dump() | {"paper": getattr(rules, "paper", None)}
    return {each.label: each.in_words(values[each.name.split(".")[-1]]) for each in inputs}


def limits_of(mandate: Mandate) -> dict[str, str]:
    """Those that limit anything."""
    unset = in_words(MANDATE, Mandate(max_price_age_days=None)) | {"Paper portfolio": "", "Lot size": ""}
    return {label: words for label, words in in_words(MANDATE, mandate).items() if words != unset[label]}


def differences(before: Mandate, after: Mandate) -> list[tuple[str, str, str]]:
    was, now = in_words(MANDATE, before), in_words(MANDATE, after)
    return [(label, was[label], now[label]) for label in was if was[label] != now[label]]
