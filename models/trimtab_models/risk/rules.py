"""The accounts of the policies that have no network: the regime table, and the classical strategies."""

import numpy as np
import torch

from trimtab_models.agents.estimating import Estimating
from trimtab_models.agents.moments import estimates
from trimtab_models.agents.regime import Regime
from trimtab_models.agents.regime_view import EQUAL, MIXES, REGIMES, View
from trimtab_models.prices.panel import Table
from trimtab_models.risk.enquiry import Account, Alternative, Enquiry, Step

ESTIMATES = ("volatility", "mean correlation with the others", "mean yearly return")
ESTIMATES_READ = {"inverse-volatility": 1, "min-variance": 2, "risk-parity": 2, "hrp": 2}
"""How many of `ESTIMATES` a strategy reads, if not all."""


def regime_account(policy: Regime, enquiry: Enquiry) -> Account:
    fitted, (mixes, as_held, _) = policy.fitted, enquiry.prepared.inputs
    view = View.of(enquiry.panel, torch.tensor([enquiry.row]), fitted.periods_per_year)
    regime, mix = int(view.regimes(fitted.calm_up_to)), int((mixes - enquiry.wish).abs().sum(-1).argmin())
    state = " and ".join(REGIMES[regime])

    def words(column: int) -> str:
        inside = bool(enquiry.wish[column] > 0)
        reason = {
            "low volatility": f"its volatility of {view.volatility[0, column]:.1%} is in the "
            f"{'lower' if inside else 'higher'} half",
            "momentum": f"its recent return of {view.trend[0, column].expm1():+.1%} is in the "
            f"{'stronger' if inside else 'weaker'} half",
        }.get(MIXES[mix], f"the market is {state}")
        return f"The table holds {MIXES[mix]}: {reason}"

    def were(other: int) -> Alternative:
        inputs = (mixes, as_held, torch.tensor(fitted.rules[other].next_mix))
        wish = enquiry.ask(enquiry.prepared._replace(inputs=inputs))
        return Alternative(f"Were the market {' and '.join(REGIMES[other])}", enquiry.target(wish))

    # The regimes that differ from this one in volatility alone, and in trend alone.
    alternatives = [were(regime ^ 2), were(regime ^ 1)]
    summary = (
        f"The market is {state}: its volatility is {view.market_volatility[0]:.1%}, where calm is up to "
        f"{fitted.calm_up_to:.1%}, and its recent return is {view.market_trend[0].expm1():+.1%}. "
        f"From these holdings, the table then holds {MIXES[mix]}."
    )
    tilt = [Step("regime", enquiry.wish, words)] * (mix != EQUAL)
    return Account(summary, [*enquiry.towards_equal(), *tilt], lambda _: alternatives)


def estimating_account(policy: Estimating, enquiry: Enquiry) -> Account:
    """Estimates change once a month. Until they do, a trade only restores the strategy's mix."""
    months, options = enquiry.panel.dates.astype("datetime64[M]"), policy.chosen.model_dump()
    before = max(0, int(np.searchsorted(months, months[-1])) - 1)
    then = policy.prepare(enquiry.panel, torch.tensor([before])).at(0)
    was, now = (_estimates(policy, enquiry, row) for row in (before, enquiry.row))
    read = ESTIMATES[: ESTIMATES_READ.get(policy.name)]

    def figures(column: int, table: Table) -> list[str]:
        return [f"{table[i, column]:z.2f}" if i == 1 else f"{table[i, column]:z.1%}" for i in range(len(read))]

    def level(lead: str, column: int, table: Table) -> str:
        if np.isnan(table[0, column]):
            return f"{lead}, when it had too little history to be held"
        average = figures(0, np.nanmean(table, axis=1, keepdims=True))
        each = zip(read, figures(column, table), average, strict=True)
        return f"{lead}: " + ", ".join(f"{name} {own} (the average is {usual})" for name, own, usual in each)

    def change(column: int) -> str:
        if np.isnan(was[0, column]):
            return "New estimates: it now has enough history to be held"
        each = zip(read, figures(column, was), figures(column, now), strict=True)
        return "All the estimates are new. Its own: " + ", ".join(f"{name} from {a} to {b}" for name, a, b in each)

    free = policy
    if "trade_aversion" in options:
        free = type(policy)(policy.tensors, policy.config | {"options": options | {"trade_aversion": 0}})
    old = enquiry.ask(then, free)
    new = enquiry.wish if free is policy else enquiry.ask(enquiry.prepared, free)
    steps, alternatives = [Step("drift", new, lambda column: level("To the strategy's mix", column, now))], []
    if then.usable.any() and old.isfinite().all():
        steps = [
            Step("drift", old, lambda column: level(f"To its mix on {enquiry.earlier} estimates", column, was)),
            Step("estimates", new, change),
        ]
        wish = old if free is policy else enquiry.ask(then)
        alternatives.append(Alternative(f"On {enquiry.earlier} estimates", enquiry.target(wish)))
    if free is not policy:
        steps.append(Step("pace", enquiry.wish, lambda _: "The plan weighs each trade against what it costs"))
        alternatives.append(Alternative("Were trading free", enquiry.target(new)))
    return Account(f"Nothing learned played a part. {policy.summary}", steps, lambda _: alternatives)


def _estimates(policy: Estimating, enquiry: Enquiry, row: int) -> Table:
    """(`ESTIMATES`, assets) as the strategy had them on a row, and NaN for an asset that it left out."""
    table = np.full((len(ESTIMATES), len(enquiry.usable)), np.nan)
    for _, among, moments in estimates(enquiry.panel, np.array([row]), policy.chosen.years):
        correlation = (moments.correlation.sum(axis=1) - 1) / max(1, among.sum() - 1)
        table[:, among] = moments.volatility, correlation, moments.mean
    return table
