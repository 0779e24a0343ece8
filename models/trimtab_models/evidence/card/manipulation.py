"""How far wrong prices can move the weights that the model wants."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from trimtab_models.agents.decision import decide, observe
from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.evidence.card.subject import Subject
from trimtab_models.market.bounds import share_moved
from trimtab_models.market.projection import RoughLimits, Size
from trimtab_models.prices.panel import Panel, Table
from trimtab_models.progress import Progress, steps

SMALL_ERROR, BAD_PRICE = 0.001, 0.1
DATES, STARTS, ASCENTS, SUSPECTS = 20, 2, 3, 10


class Moved(BaseModel):
    """The share of the portfolio that the most harmful error found would place differently."""

    error: float = Field(description="The size of the error, as a share of the price.")
    typical: float = Field(description="The median over the dates tried.")
    worst: float
    worst_on: date


class Manipulation(BaseModel):
    dates: int
    by_gradient: bool = Field(description="Otherwise the policy has no gradient, and the small errors were random.")
    small_errors: Moved = Field(description="Every close is a little wrong.")
    bad_price: Moved = Field(description="One asset's latest close is too high or too low.")


def manipulation(subject: Subject, progress: Progress) -> Manipulation:
    """On dates spread over the test, and from cash, so that slow trading hides nothing."""
    panel, policy, rng = subject.panel, subject.final, np.random.default_rng(0)
    open_rows = panel.full_rows[panel.full_rows >= min(subject.start, panel.full_rows[-1])]
    rows = np.unique(open_rows[np.linspace(0, len(open_rows) - 1, DATES).astype(int)]).tolist()
    limits, cash = RoughLimits(subject.training.mandate, panel.symbols), torch.zeros(len(panel.symbols)).double()

    @torch.no_grad()
    def wanted(history: Panel, errors: Table | float = 0.0) -> Table:
        wrong = replace(history, adjusted=history.adjusted * (1 + errors))
        seen = observe(policy, wrong, torch.tensor([len(history) - 1])).at(0)
        return decide(policy, seen, cash, limits, Size(1)).target.numpy()

    moves = []
    for row, _ in steps(rows, progress):
        history = panel.rows(slice(row + 1))
        right = wanted(history)
        small = (SMALL_ERROR * rng.choice([-1, 1], history.close.shape) for _ in range(STARTS))
        if isinstance(policy, NeuralAgent):
            small = (worst_errors(policy, history, errors) for errors in small)
        kinds = (small, _bad_prices(history, right))
        moves.append([max(share_moved(wanted(history, errors) - right) for errors in kind) for kind in kinds])
    small_errors, bad_price = (
        Moved(error=error, typical=np.median(found), worst=found.max(), worst_on=panel.day(rows[found.argmax()]))
        for error, found in zip((SMALL_ERROR, BAD_PRICE), np.array(moves).T, strict=True)
    )
    by_gradient = isinstance(policy, NeuralAgent)
    return Manipulation(dates=len(rows), by_gradient=by_gradient, small_errors=small_errors, bad_price=bad_price)


def worst_errors(agent: NeuralAgent, history: Panel, start: Table) -> Table:
    """Errors (rows, assets) in the closes, each as large as those in `start`, with the signs that move the aim most."""
    growth, last = torch.from_numpy(history.growth), torch.tensor([len(history) - 1])

    def aim(errors: Tensor) -> Tensor:
        wrong = growth.nan_to_num(1) * errors.diff(dim=0, prepend=errors[:1]).exp()
        return agent.aim(agent.features.compute(history, last, wrong.masked_fill(growth.isnan(), torch.nan))).weights

    errors = torch.from_numpy(start)
    right = aim(0 * errors).detach()
    for _ in range(ASCENTS):
        gap = aim(errors.requires_grad_()) - right
        (slope,) = torch.autograd.grad(share_moved(gap[0]), errors)
        errors = errors.detach().copysign(slope.where(slope != 0, errors.detach()))
    return errors.numpy()


def _bad_prices(history: Panel, weights: Table) -> Iterator[Table]:
    """In assets from the largest weight to the smallest."""
    priced = [column for column in np.argsort(-weights, kind="stable") if history.priced[-1, column]]
    for column in priced[:: (len(priced) - 1) // SUSPECTS + 1]:
        for error in (BAD_PRICE, -BAD_PRICE):
            errors = np.zeros(history.close.shape)
            errors[-1, column] = error
            yield errors
