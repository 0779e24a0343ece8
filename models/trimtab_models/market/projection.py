"""Turns the weights that a policy wants into the nearest that the mandate allows.

Weights are (..., assets) and leave the rest in cash. Masks have the same shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.market.book import Book
from trimtab_models.market.bounds import SmoothLimits, fit_box
from trimtab_models.market.costs import Costs
from trimtab_models.market.ledger import TINY, Fill, trade_around
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.programme import CAP_WEIGHT, ROUNDING, Array, Mask, Programme
from trimtab_models.market.repair import choose_assets, discrete_breach, drop_small_trades, leave_in_turn
from trimtab_models.market.terms import Terms

CLOSED_FORM = {
    "max_weight",
    "min_cash",
    "max_cash",
    "lot_size",
    "lot_sizes",
    "max_price_age_days",
    "max_reconciliation_age_days",
    "two_officers_above",
}
"""Fields that need no solver, and that a target still obeys when it is filled on a later row."""
FEE_ROUNDS = 8


class Size(NamedTuple):
    """What turns limits in money into weights."""

    value: float
    capacity: Sequence[float] | None = None
    """(assets,) the largest order that each asset's volume allows, in money."""
    odd: Sequence[bool] | None = None
    """(assets,) less than a lot is held. A simulation has no lots."""

    @classmethod
    def of(cls, book: Book, mandate: Mandate) -> "Size":
        capacity = [float(quote.capacity or np.inf) for quote in book.quotes.values()]
        odd = [book.positions.get(symbol, 0) < mandate.lot(symbol) for symbol in book.quotes]
        return cls(float(book.value), capacity if min(capacity) < np.inf else None, odd)


class Limits:
    """A mandate, laid out for these symbols."""

    def __init__(self, mandate: Mandate, symbols: Sequence[str], terms: Terms | None = None) -> None:
        self.mandate, groups = mandate, mandate.groups.values()
        # An order for less than its own commission is too small, whatever the mandate says.
        commissions = [terms.of(symbol, "min_commission") if terms else 0 for symbol in symbols]
        self.min_orders = np.array(commissions, dtype=float).clip(min=float(mandate.min_order))
        self.closed_form = set(mandate.model_dump(exclude_defaults=True)) <= CLOSED_FORM and not self.min_orders.any()
        self.own_floors = np.array(list(map(mandate.floor_of, symbols)), dtype=float)
        self.own_caps = np.array(list(map(mandate.cap_of, symbols)), dtype=float)

        def among(names: Sequence[str]) -> Mask:
            listed = set(names)
            return np.array([symbol in listed for symbol in symbols])

        self.restricted, self.do_not_sell = among(mandate.restricted), among(mandate.do_not_sell)
        self.rows = np.array([*(among(group.symbols) for group in groups), among(symbols)], dtype=float)
        self.floors = np.array([*(group.min for group in groups), 1 - mandate.max_cash], dtype=float)
        self.caps = np.array([*(group.max for group in groups), 1 - mandate.min_cash], dtype=float)

    def set_aside(self, holdings: Tensor, usable: Tensor, priced: Tensor) -> tuple[Tensor, Tensor]:
        """The weights that are out of the policy's hands, and the budget (..., 1) left for it.

        An asset without a price is frozen. One that the policy cannot judge is kept, and only trimmed to the limits.
        """
        frozen = holdings * ~priced
        room = (1 - self.mandate.min_cash - frozen.sum(-1, keepdim=True)).clamp(min=0)
        kept = holdings.minimum(torch.from_numpy(self.own_caps)) * (priced & ~usable)
        kept = kept * (room / kept.sum(-1, keepdim=True).clamp(min=TINY)).clamp(max=1)
        return frozen + kept, (room - kept.sum(-1, keepdim=True)).clamp(min=0)

    def project(self, wish: Tensor, holdings: Tensor, usable: Tensor, priced: Tensor, size: Size) -> Tensor:
        """The portfolio's target, where `wish` divides the budget among the usable assets.

        It takes a batch only in closed form, with no cap on volume and no `max_cash`.
        """
        aside, budget = self.set_aside(holdings, usable, priced)
        wanted = aside + wish * budget
        if self.closed_form and size.capacity is None:
            total = wanted.sum(-1, keepdim=True).clamp(min=1 - self.mandate.max_cash)
            target = fit_box(wanted, aside, torch.from_numpy(self.own_caps).where(usable, aside), total)
            if (target.sum(-1) >= 1 - self.mandate.max_cash - ROUNDING).all() or usable.equal(priced):
                return target.where((target - wanted).abs() > 1e-15, wanted)
        programme = self.programme(wanted.numpy(), holdings.numpy(), ~priced.numpy(), size.odd)
        # What the policy cannot judge is bought only if a floor needs it.
        most = np.where(usable, programme.most, programme.most.clip(max=np.maximum(programme.held, self.own_floors)))
        ideal = self._narrow_if_possible(programme, replace(programme, most=most), lambda _, weights: weights)
        return torch.from_numpy(self.towards(programme, ideal, size))

    def fill(self, before: Tensor, target: Tensor, frozen: Tensor, costs: Costs[Tensor], size: Size) -> Fill:
        """Fill a target within the limits at the fill's own prices, and after its fee.

        The fee depends on the trades, and the limits on the value that it leaves, so the two are found in turn.
        """
        if self.closed_form and size.capacity is None:
            return trade_around(before, target, frozen, costs)
        left, fills = 1.0, []
        for _ in range(FEE_ROUNDS):
            held = before.numpy() / left
            programme = self.programme(target.numpy(), held, frozen.numpy())
            # What the decision left out stays out, unless it is too late to sell it.
            most = np.where(target.numpy() > 0, programme.most, programme.most.clip(max=held))
            ideal = choose_assets(replace(programme, most=most), self.mandate)[1]
            weights = self.towards(programme, ideal, size, left)
            untouched = torch.from_numpy(weights == held)
            free = 1 - float(before @ untouched.double())
            gross = torch.from_numpy(weights * left * free / max(free - 1 + left, TINY))
            fill = trade_around(before, before.where(untouched, gross), untouched, costs)
            fills.append((abs(float(fill.left) - left), fill))
            if fills[-1][0] < ROUNDING:
                break
            left = float(fill.left)
        return min(fills, key=lambda each: round(each[0], 9))[1]

    def programme(self, wanted: Array, held: Array, frozen: Mask, odd: Sequence[bool] | None = None) -> Programme:
        """The limits on what is held, and the lists: all but the limits on the pace and size of trading."""
        least = held * (frozen | self.do_not_sell)
        most = self.own_caps.clip(least, np.where(frozen | self.restricted, held, 1).clip(min=least))
        ranges = (self.own_floors, self.rows, self.floors, self.caps)
        return Programme(wanted, float(wanted.sum()), held, least, most, *ranges, np.inf, np.array(odd or held == 0))

    def towards(self, programme: Programme, ideal: Array, size: Size, left: float = 1.0) -> Array:
        """As far towards the ideal weights as one rebalance may go. They are shares of `left` times the value."""
        mandate, held, value = self.mandate, programme.held, size.value * left
        largest = np.minimum(float(mandate.max_order or np.inf), size.capacity or np.inf) / value
        min_order, turnover = self.min_orders / value, (mandate.max_turnover or np.inf) / left
        if not (mandate.no_trade_band or min_order.any() or np.isfinite(largest).any() or mandate.max_turnover):
            return ideal
        usual = np.where(largest < min_order, 0, largest)
        least = np.maximum(programme.least, np.where(held <= largest, 0, held - usual))
        most = programme.most.clip(least, held + usual)
        paced = replace(programme, wanted=ideal, total=float(ideal.sum()), least=least, most=most, turnover=turnover)
        if mandate.max_assets and ((ideal > 0) | ~programme.odd).sum() > mandate.max_assets:
            paced = leave_in_turn(paced)
        # No asset is traded past its target, or away from it, unless a limit needs that.
        reach = held + np.sign(ideal - held) * np.maximum(np.abs(ideal - held), min_order)
        low, high = np.minimum(held, reach).clip(least, most), np.maximum(held, reach).clip(least, most)
        # The band is about drift. It stops neither a new holding nor an order that is as large as it may be.
        band = np.minimum(mandate.no_trade_band / left, usual) * ~programme.odd
        finish = partial(drop_small_trades, band=band, min_order=min_order)
        return self._narrow_if_possible(paced, replace(paced, least=low, most=high), finish)

    def _narrow_if_possible(
        self, wide: Programme, narrow: Programme, finish: Callable[[Programme, Array], Array]
    ) -> Array:
        """The answer within the narrow bounds, unless the wide ones, or not trading at all, miss the limits by less."""

        def missed(weights: Array) -> tuple[float, float]:
            over = (weights - self.own_caps).clip(min=0).sum() + discrete_breach(weights, wide, self.mandate)
            return round(wide.breach(weights) + CAP_WEIGHT * float(over), 5), round(wide.overturn(weights), 5)

        found = [finish(*choose_assets(narrow, self.mandate))]
        if any(missed(found[0])) and ((narrow.least > wide.least) | (narrow.most < wide.most)).any():
            found.append(finish(*choose_assets(wide, self.mandate)))
        return min([*found, wide.held], key=missed)


class RoughLimits(Limits):
    """The limits that training obeys, and the most assets held, for batches of thousands of decisions."""

    def __init__(self, mandate: Mandate, symbols: Sequence[str]) -> None:
        super().__init__(mandate, symbols)
        self.smooth = SmoothLimits(mandate, symbols)

    def project(self, wish: Tensor, holdings: Tensor, usable: Tensor, priced: Tensor, size: Size) -> Tensor:
        if most := self.mandate.max_assets:
            # Of assets that are wanted alike, those already held stay, as in the exact projection.
            merit = (wish + 1e-7 * holdings + (self.smooth.low > 0)).masked_fill(self.smooth.high == 0, -1)
            usable = usable & (merit.argsort(dim=-1, descending=True, stable=True).argsort(-1) < most)
            wish = fit_box(wish, 0 * wish, usable.double(), wish.sum(-1, keepdim=True))
        return self.smooth(wish, usable)


def idle_cash_notes(invested: float, mandate: Mandate) -> list[str]:
    """Limits can quietly keep money out of the market. `invested` is what they let equal weight reach."""
    idle = invested < 0.9 - mandate.min_cash
    return [f"The limits keep {1 - invested:.0%} in cash, even at equal weight."] if idle else []
