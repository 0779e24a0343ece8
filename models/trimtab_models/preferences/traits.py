"""The traits of one proposal, from weights by symbol."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from trimtab_models.agents.moments import returns_needed
from trimtab_models.errors import InputError, some
from trimtab_models.preferences.score import NAMES, Traits, measure_traits
from trimtab_models.prices.panel import Panel, Table
from trimtab_models.risk.history import History


def traits_of(current: Mapping[str, float], proposed: Mapping[str, float], risk: Panel | pd.DataFrame) -> Traits:
    """What the weights lack of 1 is cash, and a symbol that is left out has no weight.

    `risk` is a yearly covariance with symbols on both axes, or prices that end on the day of the proposal. From prices,
    volatility is the one that the proposal's risk measures show.
    """
    weights = pd.DataFrame({"current": dict(current), "proposed": dict(proposed)}, dtype=float).fillna(0)
    for name, given in (("current", current), ("proposed", proposed)):
        if not (all(weight >= 0 for weight in given.values()) and sum(given.values()) <= 1 + 1e-6):
            raise InputError(f"the {name} weights must be 0 or more, and sum to at most 1")
    table = _covariance_of(risk) if isinstance(risk, Panel) else risk
    if unknown := sorted(set(weights.index[weights.any(axis=1)]) - (set(table.index) & set(table.columns))):
        raise InputError(f"the risk of {some(unknown)} is not known")
    if table.empty or table.index.has_duplicates or sorted(table.index) != sorted(table.columns):
        raise InputError("the covariance must name each symbol once on each axis")
    covariance = table[table.index].to_numpy(float).copy()
    if not _is_covariance(covariance):
        raise InputError("the covariance must be finite, symmetric and positive semidefinite")
    before, after = torch.tensor(weights.reindex(table.index, fill_value=0).to_numpy().T.copy())
    found = dict(zip(NAMES, measure_traits(before, after, torch.tensor(covariance)).tolist(), strict=True))
    # Rounding can take a share a little outside its range.
    shares = {name: min(max(found[name], 0), 1) for name in NAMES if name not in ("volatility", "risk_change")}
    return Traits(**found | shares)


def _covariance_of(panel: Panel) -> pd.DataFrame:
    history = History(panel)
    if len(history.own) < (needed := returns_needed(history.periods)):
        raise InputError(f"volatility needs {needed} returns, and the prices give {len(history.own)}")
    symbols = list(panel.symbols)
    return pd.DataFrame(history.periods * np.atleast_2d(np.cov(history.returns.T)), symbols, symbols)


def _is_covariance(matrix: Table) -> bool:
    symmetric = np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)
    return bool(symmetric and np.linalg.eigvalsh(matrix)[0] >= -1e-9 * np.abs(matrix).max())
