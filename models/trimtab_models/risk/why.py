"""Splits the largest trades into parts that add up to them, by asking the policy again."""

from collections.abc import Iterator, Mapping

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.estimating import Estimating
from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.agents.policy import Policy
from trimtab_models.agents.regime import Regime
from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Order, Side
from trimtab_models.market.case import Case
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import Limits
from trimtab_models.prices.panel import Panel
from trimtab_models.risk.enquiry import Account, Enquiry, Step
from trimtab_models.risk.history import known_on
from trimtab_models.risk.limits import NEAR, limits_of
from trimtab_models.risk.neural import neural_account
from trimtab_models.risk.rules import estimating_account, regime_account

TRADES, DRIVERS = 5, 3
MOVED = 1e-5
"""Two runs of the projection's solver can differ by less than this for no reason."""
LIMITS = {
    "max_weight": "the cap on each weight",
    "min_weight": "the floor under each weight",
    "bounds": "the assets' own ranges",
    "groups": "the groups' ranges",
    "max_assets": "the most assets held",
    "ucits": "the UCITS rule",
    "max_cash": "the cap on cash",
    "restricted": "the restricted list",
    "do_not_sell": "the do-not-sell list",
    "max_turnover": "the cap on turnover",
    "no_trade_band": "the no-trade band",
    "min_order": "the smallest order",
    "max_order": "the largest order",
    "max_volume_share": "the cap on the share of volume",
    "min_commission": "the least commission",
}
"""All that the projection obeys but the cash floor, which is set aside before a policy is asked."""


class Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Driver(Finite):
    input: str = Field(examples=["three-month trend"])
    change: float
    words: str


class Part(Finite):
    cause: str = Field(examples=["drift"])
    change: float = Field(description="In the asset's weight.")
    words: str
    drivers: list[Driver] = Field([], description="The inputs behind a learned part. They add up to it.")


class Counterfactual(Finite):
    condition: str = Field(examples=["At last month's volatility"])
    target: float = Field(description="What the policy then answers, from the same holdings and within the limits.")


class Trade(Finite):
    symbol: str
    side: Side
    current: float
    target: float
    proposed: float = Field(description="After the orders.")
    parts: list[Part] = Field(description="They add up to `proposed` less `current`.")
    limits: list[str] = Field(description="The fields of the mandate, or of the terms, that moved its target.")
    counterfactuals: list[Counterfactual]


class Why(BaseModel):
    explained: bool = True
    summary: str = Field(description="What made the target, or why it cannot be explained.")
    trades: list[Trade] = Field([], description="The largest, by amount.")
    limits: list[str] = Field([], description="The fields of the mandate, or of the terms, that moved any target.")


@torch.inference_mode()
def explain(policy: Policy, panel: Panel, case: Case, recorded: Mapping[str, float]) -> Why:
    """Raises `InputError` unless the policy gives the `recorded` target again."""
    enquiry = Enquiry(policy, known_on(panel, case.before.as_of), case)
    wanted = torch.tensor([recorded[symbol] for symbol in panel.symbols], dtype=torch.float64)
    if not enquiry.wish.isfinite().all() or (enquiry.target(enquiry.wish) - wanted).abs().max() > NEAR:
        raise InputError("asked again, the policy does not give the target that was recorded")
    account, movers = _account(enquiry), _movers(enquiry, wanted)
    limits = [limit for limit in limits_of(case, recorded) if limit.bound and limit.field in ("groups", "bounds")]
    words = LIMITS | {
        field: f"the limit on {some(names, 3)}"
        for field in ("groups", "bounds")
        if (names := dict.fromkeys(x.name[0].lower() + x.name[1:] for x in limits if x.field == field))
    }

    def trade(order: Order) -> Trade:
        column, symbol = panel.symbols.index(order.symbol), order.symbol
        current, target, proposed = case.before.weights[symbol], recorded[symbol], case.after.weights[symbol]
        parts = list(_parts(enquiry, account.steps, column))
        fields = [field for field, moved in movers.items() if moved[column]]
        named = ", ".join(words[field] for field in fields) or "several together"
        held_back = target - float(enquiry.placed(enquiry.wish)[column])
        parts.append(Part(cause="limits", change=held_back, words=f"Limits: {named}"))
        # A solver's residue is no reason for a trade, so it goes with the rounding.
        parts = [part for part in parts if abs(part.change) > NEAR]
        if abs(rest := proposed - current - sum(part.change for part in parts)) > 1e-15:
            parts.append(Part(cause="rounding", change=rest, words="Whole lots and fees, kept within the limits"))
        alternatives = account.alternatives(column) if enquiry.usable[column] else []
        return Trade(
            symbol=symbol,
            side=order.side,
            current=current,
            target=target,
            proposed=proposed,
            parts=parts,
            limits=fields,
            counterfactuals=[
                Counterfactual(condition=a.condition, target=float(a.target[column])) for a in alternatives
            ],
        )

    largest = sorted(case.orders, key=lambda order: -order.quantity * order.price)[:TRADES]
    bound = [field for field, moved in movers.items() if moved.any()]
    return Why(summary=account.summary, trades=list(map(trade, largest)), limits=bound)


def _account(enquiry: Enquiry) -> Account:
    match policy := enquiry.policy:
        case NeuralAgent():
            return neural_account(policy, enquiry)
        case Regime():
            return regime_account(policy, enquiry)
        case Estimating():
            return estimating_account(policy, enquiry)
        case EqualWeight():
            return Account("Nothing learned played a part. The aim is equal weight.", enquiry.towards_equal())
    return Account(policy.summary, [Step("policy", enquiry.wish, lambda _: "To the policy's own mix")])


def _parts(enquiry: Enquiry, steps: list[Step], column: int) -> Iterator[Part]:
    weight, budget = float(enquiry.holdings[column]), float(enquiry.budget)
    for step in steps:
        change = float(enquiry.placed(step.wish)[column]) - weight
        weight += change
        drivers = [
            Driver(input=each.input, change=budget * float(each.change[column]), words=each.words(column))
            for each in step.influences
        ]
        drivers = sorted((d for d in drivers if abs(d.change) > NEAR), key=lambda d: -abs(d.change))[:DRIVERS]
        if drivers and abs(rest := change - sum(driver.change for driver in drivers)) > 1e-15:
            words = "the other inputs" + ", and the cash that it keeps when all are neutral" * (step.cause == "timing")
            drivers.append(Driver(input="other", change=rest, words=words))
        yield Part(cause=step.cause, change=change, words=step.words(column), drivers=drivers)


def _movers(enquiry: Enquiry, target: Tensor) -> dict[str, Tensor]:
    """For each limit that is set, the assets (assets,) whose target it moved.

    Those are the ones that move when it is lifted. Where two limits say the same, lifting either changes nothing,
    so each is then tried alone.
    """
    mandate, terms, size = enquiry.case.mandate, enquiry.case.terms, enquiry.size
    chosen = mandate.model_dump(exclude_defaults=True).keys() & LIMITS.keys()
    chosen |= {"max_volume_share"} if size.capacity else set()
    chosen |= (
        {"min_commission"} if any(terms.of(symbol, "min_commission") for symbol in enquiry.panel.symbols) else set()
    )
    free, fields = enquiry.placed(enquiry.wish), [field for field in LIMITS if field in chosen]

    def under(kept: set[str]) -> Tensor:
        lifted = {field: default for field, default in Mandate() if field in chosen - kept}
        limits = Limits(
            mandate.model_copy(update=lifted), enquiry.panel.symbols, terms if "min_commission" in kept else None
        )
        return enquiry.target(
            enquiry.wish, limits, size if "max_volume_share" in kept else size._replace(capacity=None)
        )

    moved = {field: (under(chosen - {field}) - target).abs() > MOVED for field in fields}
    unnamed = (free - target).abs() > MOVED
    for each in moved.values():
        unnamed &= ~each
    if unnamed.any():
        moved = {field: moved[field] | (unnamed & ((under({field}) - free).abs() > MOVED)) for field in fields}
    return moved
