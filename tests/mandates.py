"""Random mandates, terms and books, for property tests."""

from contextlib import suppress
from decimal import Decimal

import numpy as np

from trimtab_models.errors import InputError
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms


def random_mandate(rng, symbols, value):
    """Each kind of limit is set about a third of the time. Mandates that nothing can meet are drawn again."""
    count = len(symbols)

    def some(share):
        return [symbol for symbol in symbols if rng.random() < share]

    def weight(low, high):
        return round(min(1, rng.uniform(low, high)), 3)

    def groups(label):
        names = rng.integers(3, size=count)
        members = {f"{label}{name}": np.array(symbols)[names == name].tolist() for name in np.unique(names)}
        ends = ({"min": weight(0, 0.3)}, {"max": weight(0.3, 0.7)}, {"min": 0.2, "max": 0.4}, {})
        return {name: {"symbols": members[name]} | ends[rng.integers(4)] for name in members}

    while True:
        choices = [
            {"max_weight": weight(0.8 / count, 3 / count)},
            {"min_weight": weight(0, 0.5 / count)},
            {
                "bounds": {
                    s: {"min": weight(0, 1 / count), "max": weight(1 / count, 0.5 + 1 / count)} for s in some(0.2)
                }
            },
            {"groups": groups("sector") | (groups("region") if rng.random() < 0.4 else {})},
            {"max_assets": int(rng.integers(1, count + 1))},
            {"ucits": True},
            {"min_cash": weight(0, 0.2)},
            {"max_cash": [0.0, weight(0, 0.4)][rng.integers(2)]},
            {"restricted": some(0.15)},
            {"do_not_sell": some(0.15)},
            {"max_turnover": weight(0.02, 0.4)},
            {"no_trade_band": weight(0.001, 0.02)},
            {"min_order": Decimal(f"{value * rng.uniform(0, 0.02):.2f}")},
            {"max_order": Decimal(f"{value * rng.uniform(0.02, 0.3):.2f}")},
            {"lot_size": ["100", "0.00000001"][rng.integers(2)]},
        ]
        fields = {name: limit for choice in choices if rng.random() < 0.33 for name, limit in choice.items()}
        with suppress(ValueError, InputError):
            require_feasible(mandate := Mandate(**fields), symbols)
            return mandate


def random_terms(rng, value):
    choices = {
        "cost_bps": [0, 300][rng.integers(2)],
        "per_share": 0.0001,
        "min_commission": round(value * 1e-5, 2),
        "half_spread_bps": 5,
        "impact": 1,
        "max_volume_share": 0.05,
    }
    return Terms(**{name: choice for name, choice in choices.items() if rng.random() < 0.3})
