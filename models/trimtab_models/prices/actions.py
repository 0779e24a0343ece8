"""What happens to assets: splits, renames and delistings, and what each does to the prices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Discriminator, Field

from trimtab_models.errors import InputError
from trimtab_models.prices.guards import Suspect, suspects
from trimtab_models.prices.notes import LARGE_MOVE
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signals import Signal
from trimtab_models.prices.updates import overlay, update

LARGEST_DIVIDEND = 1.15
"""A dividend rescales history by less than this, and a split that is smaller cannot be told from a day's move."""
LARGEST_REST = 1.35
"""What may be left of the day's move once a split is taken out of it."""
USUAL_REST = 1.1


class Recorded(BaseModel):
    model_config = ConfigDict(frozen=True)

    symbol: str
    day: date = Field(description="The first date whose stored close it bears on.")
    version: int = Field(0, description="The dataset version that recorded it.")

    def applied_to(self, panel: Panel) -> Panel:
        return panel


class Suspicion(Recorded):
    """New closes look as if they were in other shares than the stored ones."""

    kind: Literal["suspected"] = "suspected"
    close_before: float
    ratio: float = Field(description="The new shares for each old one that the prices suggest.")

    def __str__(self) -> str:
        ratio = f"{self.ratio:.3g}-for-1" if self.ratio > 1 else f"1-for-{1 / self.ratio:.3g}"
        return f"{self.symbol} (about {ratio} on {self.day})"


class Dismissal(Recorded):
    kind: Literal["dismissed"] = "dismissed"


class Split(Recorded):
    kind: Literal["split"] = "split"
    new: int
    old: int
    day_before: date
    close_before: float
    mends_returns: bool = Field(description="The total return showed it as a move, and no longer does.")

    @property
    def ratio(self) -> float:
        return self.new / self.old

    @property
    def shows_in_prices(self) -> bool:
        return not 1 / LARGEST_DIVIDEND < self.ratio < LARGEST_DIVIDEND

    def shares_for(self, quantity: Decimal) -> Decimal:
        return round(quantity * self.new / self.old, 12)

    def is_before(self, price: Decimal, day: date | None) -> bool:
        """Whether a trade was in the old shares: by its price, or by its date if the price cannot tell."""
        if self.shows_in_prices and price:
            return _nearer(float(price) / self.close_before, 1, 1 / self.ratio)
        return day is None or day <= self.day - timedelta(days=bool(price))

    def applied_to(self, panel: Panel) -> Panel:
        if not self.mends_returns:
            return panel
        adjusted = panel.adjusted.copy()
        adjusted[panel.row_from(self.day) :, panel.symbols.index(self.symbol)] *= self.ratio
        return replace(panel, adjusted=adjusted)


class Rename(Recorded):
    kind: Literal["renamed"] = "renamed"
    to: str

    def history_in(self, panel: Panel) -> Panel:
        return replace(panel.select([self.symbol]), symbols=(self.to,))

    def applied_to(self, panel: Panel) -> Panel:
        """Prices that have already arrived under the new symbol are joined on, and must agree where they overlap."""
        own = self.history_in(panel)
        others = [panel.select(rest)] if (rest := set(panel.symbols) - {self.symbol, self.to}) else []
        later = []
        if self.to in panel.symbols:
            if (arrived := panel.select([self.to])).day(-1) < own.day(-1):
                raise InputError(f"{self.to} has prices that end before those of {self.symbol}: it is another asset")
            if len(np.setdiff1d(arrived.dates, own.dates)):
                later = [update(own, arrived).cells]
            elif not np.allclose(arrived.close[-1], own.close[-1]):
                raise InputError(f"{self.to} and {self.symbol} have different closes on {own.day(-1)}")
        signals = {name: self._signal(signal) for name, signal in panel.signals.items()}
        return overlay([*others, own, *later]).with_signals(signals)

    def _signal(self, signal: Signal) -> Signal:
        if self.symbol not in signal.symbols:
            return signal
        frame = signal.frame()
        own = frame.pop(self.symbol)
        frame[self.to] = own.fillna(frame[self.to]) if self.to in frame else own
        return Signal.from_frame(frame, signal.lag_days, signal.max_age_days)


class Delisting(Recorded):
    kind: Literal["delisted"] = "delisted"
    price: Decimal


Action = Annotated[Suspicion | Dismissal | Split | Rename | Delisting, Discriminator("kind")]


def unsettled(actions: Iterable[Action]) -> list[Suspicion]:
    """The suspected splits that nobody has confirmed or dismissed."""
    found: dict[tuple[str, date], Suspicion] = {}
    for action in actions:
        if isinstance(action, Suspicion):
            found[action.symbol, action.day] = action
        elif isinstance(action, Split | Dismissal):
            found.pop((action.symbol, action.day), None)
    return list(found.values())


def under_new_names(actions: Sequence[Action]) -> list[Action]:
    """Each with the symbol that its asset has in the end."""
    return [
        each.model_copy(update={"symbol": new_names(actions, each.version).get(each.symbol, each.symbol)})
        for each in actions
    ]


def unexplained(closes: Iterable[Suspect], actions: Sequence[Action]) -> list[Suspect]:
    """Those that nobody has yet confirmed as a split, or vouched for."""
    settled = {(each.symbol, each.day) for each in under_new_names(actions) if isinstance(each, Split | Dismissal)}
    return [close for close in closes if (close.symbol, close.day) not in settled]


def delisted(actions: Sequence[Action]) -> set[str]:
    return {each.symbol for each in under_new_names(actions) if isinstance(each, Delisting)}


def mended(arrived: Panel, stored: Panel, actions: Sequence[Action]) -> Panel:
    """A feed of raw closes goes on showing a confirmed split as a move. This takes it out of the total return."""
    for split in under_new_names(actions):
        if (
            isinstance(split, Split)
            and split.symbol in arrived.symbols
            and arrived.day(0) < split.day <= arrived.day(-1)
        ):
            sent, known = (x.growth[x.row_from(split.day), x.symbols.index(split.symbol)] for x in (arrived, stored))
            arrived = split.model_copy(update={"mends_returns": _nearer(sent / known, 1 / split.ratio, 1)}).applied_to(
                arrived
            )
    return arrived


def new_names(actions: Iterable[Action], after: int = 0) -> Mapping[str, str]:
    """What the symbols of one version that were later renamed are called in the end."""
    names: dict[str, str] = {}
    for action in actions:
        if isinstance(action, Rename) and action.version > after:
            names = {action.symbol: action.to} | {
                old: action.to if name == action.symbol else name for old, name in names.items()
            }
    return names


def suspicions(stored: Panel, whole: Panel) -> list[Suspicion]:
    """From each stored asset's latest close on: closes that part from the total return, and split-like jumps.

    Holdings go by the latest close, so nothing before it can put them into other shares.
    """
    columns = np.searchsorted(whole.symbols, stored.symbols)
    ends = stored.last_priced[-1], np.arange(len(stored.symbols))
    latest = np.searchsorted(whole.dates, stored.dates[ends[0]])
    moved = ~np.isclose(whole.close[latest, columns], stored.close[ends], rtol=1e-9, atol=0)
    if not (fresh := moved | (whole.last_priced[-1, columns] > latest)).any():
        return []
    first = int((latest + ~moved)[fresh].min())
    jumps = {
        (each.symbol, each.day): 1 + each.change
        for each in suspects(whole, first)
        if each.split or not 1 / LARGE_MOVE < 1 + each.change < LARGE_MOVE
    }
    closes, levels = whole.close[first:, columns], whole.adjusted[first:, columns]
    last_closes, last_levels = stored.close[ends], stored.adjusted[ends]
    found = []
    for place in np.flatnonzero(fresh).tolist():
        symbol, close, level = stored.symbols[place], last_closes[place], last_levels[place]
        start = max(0, latest[place] + (not moved[place]) - first)
        for row in (start + np.flatnonzero(~np.isnan(closes[start:, place]))).tolist():
            day, units = whole.day(first + row), closes[row, place] / close / (levels[row, place] / level)
            change = units if not 1 / LARGEST_DIVIDEND < units < LARGEST_DIVIDEND else jumps.get((symbol, day))
            if change:
                found.append(Suspicion(symbol=symbol, day=day, close_before=close, ratio=1 / change))
            close, level = closes[row, place], levels[row, place]
    return found


def split_of(
    panel: Panel, symbol: str, day: date, new: int, old: int, suspected: Suspicion | None, confirmed: bool = False
) -> Split:
    """Refuses a ratio that the closes contradict, and unless `confirmed`, one that they make unlikely."""
    own, ratio = panel.select([symbol]), new / old
    if day not in own.dates[1:].tolist():
        raise InputError(f"{symbol} has no close on {day} that follows another: give the first close in the new shares")
    row = own.row_from(day)
    before = suspected.close_before if suspected else own.close[row - 1, 0]
    move, total = own.close[row, 0] / before, own.growth[row, 0]
    known = {
        "symbol": symbol,
        "day": day,
        "new": new,
        "old": old,
        "day_before": own.day(row - 1),
        "close_before": before,
    }
    split = Split.model_validate(known | {"mends_returns": False})
    rest, likelier_none = ratio / suspected.ratio if suspected else ratio * move, _nearer(move, 1, 1 / ratio)
    hopeless = not 1 / LARGEST_REST < rest < LARGEST_REST or (split.shows_in_prices and likelier_none)
    if hopeless or (not confirmed and (likelier_none or not 1 / USUAL_REST < rest < USUAL_REST)):
        raise InputError(
            f"the close of {symbol} went from {before:g} to {own.close[row, 0]:g} on {day}, which does not fit "
            f"{new} new shares for {old} old{'' if hopeless else ' well: correct it, or set confirmed'}"
        )
    mends = _nearer(total, 1 / ratio, 1) if split.shows_in_prices else _nearer(move / total, 1, 1 / ratio)
    return split.model_copy(update={"mends_returns": mends})


def _nearer(factor: float, to: float, than: float) -> bool:
    return bool(abs(np.log(factor / to)) < abs(np.log(factor / than)))
