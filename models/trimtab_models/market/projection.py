"""Turns the weights that a policy wants into the nearest that the mandate allows.

Weights are (..., assets) and leave the rest in cash. Masks have the same shape.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.market.book import Book
from trimtab_models.market.bounds import fit_box
from trimtab_models.market.costs import Costs
from trimtab_models.market.ledger import TINY, Fill, trade_around
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.programme import ROUNDING, Array, Mask, Programme
from trimtab_models.market.repair import choose_assets, drop_small_trades

CLOSED_FORM = {"max_weight", "min_cash", "max_cash", "lot_size", "lot_sizes", "max_price_age_days"}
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

    def __init__(self, mandate: Mandate, symbols: Sequence[str]) -> None:
        self.mandate, groups = mandate, mandate.groups.values()
        self.closed_form = set(mandate.model_dump(exclude_defaults=True)) <= CLOSED_FORM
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

        It takes a batch only in closed form, and with no cap on volume.
        """
        aside, budget = self.set_aside(holdings, usable, priced)
        wanted = aside + wish * budget
        if self.closed_form and size.capacity is None:
            total = wanted.sum(-1, keepdim=True).clamp(min=1 - self.mandate.max_cash)
            target = fit_box(wanted, aside, torch.from_numpy(self.own_caps).where(usable, aside), total)
            if holdings.dim() > 1 or target.sum() >= 1 - self.mandate.max_cash - ROUNDING or usable.equal(priced):
                return target.where((target - wanted).abs() > 1e-15, wanted)
        programme = self.programme(wanted.numpy(), holdings.numpy(), ~priced.numpy(), size)
        # What the policy cannot judge is bought only if a floor needs it.
        most = np.where(usable, programme.most, programme.most.clip(max=np.maximum(programme.held, self.own_floors)))
        found = [self.solve(replace(programme, most=most), size)]
        if programme.breach(found[0]) > ROUNDING and (most < programme.most).any():
            found.append(self.solve(programme, size))
        return torch.from_numpy(min(found, key=lambda weights: round(programme.breach(weights), 6)))

    def fill(self, before: Tensor, target: Tensor, frozen: Tensor, costs: Costs[Tensor], size: Size) -> Fill:
        """Fill a target within the limits at the fill's own prices, and after its fee.

        The fee depends on the trades, and the limits on the value that it leaves, so the two are found in turn.
        """
        if self.closed_form and size.capacity is None:
            return trade_around(before, target, frozen, costs)
        left, fills = 1.0, []
        for _ in range(FEE_ROUNDS):
            held = before.numpy() / left
            programme = self.programme(target.numpy(), held, frozen.numpy(), size, left)
            # What the decision left out stays out, unless it is too late to sell it.
            most = np.where(target.numpy() > 0, programme.most, programme.most.clip(max=held))
            weights = self.solve(replace(programme, most=most), size, left)
            untouched = torch.from_numpy(weights == held)
            free = 1 - float(before @ untouched.double())
            gross = torch.from_numpy(weights * left * free / max(free - 1 + left, TINY))
            fill = trade_around(before, before.where(untouched, gross), untouched, costs)
            fills.append((abs(float(fill.left) - left), fill))
            if fills[-1][0] < ROUNDING:
                break
            left = float(fill.left)
        return min(fills, key=lambda each: round(each[0], 9))[1]

    def programme(self, wanted: Array, held: Array, frozen: Mask, size: Size, left: float = 1.0) -> Programme:
        """With weights as shares of the value that a fee leaves, which is `left` times `size.value`."""
        largest = np.full(len(held), float(self.mandate.max_order or np.inf))
        largest = (largest if size.capacity is None else np.minimum(largest, size.capacity)) / size.value / left
        usual = np.where(largest < float(self.mandate.min_order) / size.value / left, 0, largest)
        least = np.where(frozen | self.do_not_sell, held, np.where(held <= largest, 0, held - usual))
        most = self.own_caps.clip(least, np.where(frozen | self.restricted, held, held + usual))
        turnover = (self.mandate.max_turnover or np.inf) / left
        ranges = (self.own_floors, self.rows, self.floors, self.caps)
        return Programme(
            wanted, float(wanted.sum()), held, least, most, *ranges, turnover, np.array(size.odd or held == 0)
        )

    def solve(self, programme: Programme, size: Size, left: float = 1.0) -> Array:
        programme, weights = choose_assets(programme, self.mandate)
        band, min_order = self.mandate.no_trade_band / left, float(self.mandate.min_order) / size.value / left
        return drop_small_trades(programme, weights, band, min_order) if band or min_order else weights
