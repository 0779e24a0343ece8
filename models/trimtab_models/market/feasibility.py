"""Refuses a mandate that no portfolio can meet, and names the limits that are in conflict."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from trimtab_models.errors import InputError, some
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import Limits
from trimtab_models.market.repair import choose_assets

Limit = tuple[str, ...]
"""The path to one limit in a mandate, such as ("groups", "Banks", "min")."""

SCALARS = ("max_weight", "min_weight", "max_assets", "ucits", "min_cash", "max_cash")


def require_feasible(mandate: Mandate, symbols: Sequence[str], held: Collection[str] = ()) -> None:
    """A restricted asset can count towards a floor only if it is `held` already."""
    named: dict[str, Collection[str]] = {
        **{field: getattr(mandate, field) for field in ("bounds", "restricted", "do_not_sell", "lot_sizes")},
        **{f"groups.{name}": group.symbols for name, group in mandate.groups.items()},
    }
    for field, names in named.items():
        if unknown := sorted(set(names) - set(symbols)):
            raise InputError(f"{field} names an unknown symbol: {some(unknown)}")
    given = mandate.model_dump(exclude_defaults=True)
    limits: list[Limit] = [(field,) for field in SCALARS if field in given]
    for field in ("bounds", "groups"):
        limits += [
            (field, name, end) for name, each in given.get(field, {}).items() for end in each if end != "symbols"
        ]
    limits += [("restricted", symbol) for symbol in dict.fromkeys(mandate.restricted) if symbol not in held]
    if _can_meet(mandate, limits, symbols):
        return
    # Drop whatever the conflict survives without, in ever smaller runs, so that each limit left is a part of it.
    for run in sorted({max(1, len(limits) >> halvings) for halvings in range(1, 20)}, reverse=True):
        for start in reversed(range(0, len(limits), run)):
            if not _can_meet(mandate, rest := limits[:start] + limits[start + run :], symbols):
                limits = rest
    names = [".".join(limit) for limit in limits]
    listed = f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= 12 else some(names, 12)
    raise InputError(f"{listed} conflict: no portfolio of these {len(symbols)} assets can meet them all")


def _can_meet(mandate: Mandate, limits: list[Limit], symbols: Sequence[str]) -> bool:
    # An asset's own end replaces the mandate's, so one that is dropped must be opened, not left out.
    opened = {"min": 0.0, "max": 1.0}
    bounds = {name: {end: opened[end] for end, at in own if at is not None} for name, own in mandate.bounds.items()}
    groups = {name: {"symbols": group.symbols} for name, group in mandate.groups.items()}
    fields: dict[str, Any] = {"bounds": bounds, "groups": groups, "restricted": []}
    for field, *path in limits:
        if field == "restricted":
            fields[field] += path
        elif path:
            fields[field][path[0]][path[1]] = getattr(getattr(mandate, field)[path[0]], path[1])
        else:
            fields[field] = getattr(mandate, field)
    part, nothing = Mandate.model_validate(fields), np.zeros(len(symbols))
    programme = Limits(part, symbols).programme(nothing, nothing, nothing > 0)
    return programme.breach(choose_assets(programme, part)[1]) < 1e-6
