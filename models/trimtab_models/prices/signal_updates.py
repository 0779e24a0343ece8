"""Gives newly read observations their lag, and adds them to stored ones without ever changing one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trimtab_models.errors import InputError, some
from trimtab_models.prices.limits import require_room
from trimtab_models.prices.signal_layout import refuse_misspellings
from trimtab_models.prices.signals import MOST_SIGNALS, Observations, Signal

TOLERANCE = 1e-12
"""A spreadsheet keeps 15 digits, so a value that has been through one may differ by less than this share."""


def signal_additions(
    stored: Mapping[str, Signal],
    arrived: Mapping[str, Observations],
    lags: Iterable[str] = (),
    max_ages: Iterable[str] = (),
) -> dict[str, Signal]:
    """The observations that `stored` lacks. A lag or a maximum age is `DAYS` for all signals, or `NAME=DAYS`."""
    refuse_misspellings(arrived, stored, "signal")
    if (count := len({*stored, *arrived})) > MOST_SIGNALS:
        raise InputError(f"that makes {count} signals, and there may be {MOST_SIGNALS}")
    lag_of, max_age_of = _days_by_name("lag", lags, arrived), _days_by_name("maximum age", max_ages, arrived)
    if unstated := [name for name in arrived if name not in stored and name not in lag_of]:
        raise InputError(
            f"the publication lag of {some(unstated)} is not known: give the days from a value's date until it "
            "can be known at a close, with --signal-lag (in an upload, lag_days)"
        )
    added = {}
    for name, observations in arrived.items():
        try:
            if name not in stored:
                added[name] = Signal.from_frame(observations, lag_of[name], max_age_of.get(name))
            elif new := _beyond(stored[name], observations, lag_of.get(name), max_age_of.get(name)):
                added[name] = new
                require_room(len(np.union1d(stored[name].dates, new.dates)), len({*stored[name].symbols, *new.symbols}))
        except InputError as error:
            raise InputError(f"the signal {name}: {error}") from None
    if not added:
        raise InputError("these observations are all stored already")
    return added


def join_signals(parts: Iterable[Mapping[str, Signal]]) -> dict[str, Signal]:
    """Each name's observations from all the parts."""
    pieces: dict[str, list[Signal]] = {}
    for part in parts:
        for name, signal in part.items():
            pieces.setdefault(name, []).append(signal)
    return {name: _join(own) for name, own in pieces.items()}


def _join(pieces: Sequence[Signal]) -> Signal:
    dates = np.unique(np.concatenate([piece.dates for piece in pieces]))
    symbols = pd.Index(sorted({symbol for piece in pieces for symbol in piece.symbols}))
    values = np.full((len(dates), max(1, len(symbols))), np.nan)
    for piece in pieces:
        columns = symbols.get_indexer(pd.Index(piece.symbols)) if piece.symbols else np.zeros(1, int)
        cells = np.ix_(np.searchsorted(dates, piece.dates), columns)
        values[cells] = np.where(piece.observed, piece.values, values[cells])
    return replace(pieces[0], dates=dates, symbols=tuple(symbols), values=values)


def _beyond(stored: Signal, observations: Observations, lag: int | None, max_age: int | None) -> Signal | None:
    """What is new in the observations, if anything is."""
    advice = "a stored signal never changes, so upload this one under a new name"
    for what, given, kept in (("lag", lag, stored.lag_days), ("maximum age", max_age, stored.max_age_days)):
        if given not in (None, kept):
            raise InputError(f"its {what} in days is stored as {kept}, not {given}; {advice}")
    arrived = Signal.from_frame(observations, stored.lag_days, stored.max_age_days)
    if arrived.scope != stored.scope:
        raise InputError(f"it is stored as {'per asset' if stored.symbols else 'market-wide'}; {advice}")
    old = stored.frame().reindex_like(frame := arrived.frame()).to_numpy()
    if len(changed := np.argwhere(np.abs(arrived.values - old) > TOLERANCE * np.abs(old))):
        cases = [
            f"{f'{arrived.symbols[column]} ' if arrived.symbols else ''}on {arrived.dates[row]} "
            f"({old[row, column]} stored, {arrived.values[row, column]} now)"
            for row, column in changed[:5]
        ]
        raise InputError(f"it differs from {len(changed)} of its stored values, first {some(cases)}; {advice}")
    new = frame.where(np.isnan(old))
    if new.isna().to_numpy().all():
        return None
    return Signal.from_frame(new if stored.symbols else new.iloc[:, 0], stored.lag_days, stored.max_age_days)


def _days_by_name(what: str, entries: Iterable[str], names: Collection[str]) -> dict[str, int]:
    """An entry with a name wins over the one without."""
    given: dict[str, int] = {}
    for entry in entries:
        name, _, days = (part.strip() for part in entry.rpartition("="))
        if not (days.isdecimal() and len(days) < 10):
            raise InputError(f"a {what} is DAYS or NAME=DAYS, in whole days from 0, and not {entry!r:.80}")
        if name and name not in names:
            raise InputError(f"there is a {what} for {name!r:.80}, and the signals read are {some(names, 12)}")
        if given.setdefault(name, int(days)) != int(days):
            raise InputError(
                f"there is more than one {what} for {name or 'all signals'}: "
                f"give each its own as NAME=DAYS (the signals read are {some(names, 12)})"
            )
    return {name: own for name in names if (own := given.get(name, given.get(""))) is not None}
