"""Objectives, each as a reward for every step, so that one definition serves every agent.

Returns are after costs and beyond cash, in units of the prior's standard deviation, so all rewards have about
one scale. They are (steps, twins, folds, episodes).
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

ETA = 1 / 252
FLOOR = 1e-12
TAIL = 0.05
NORMAL_CVAR = 2.0627
"""The mean loss in the worst 5% of a standard normal."""
NORMAL_GAIN = 0.4
"""The mean of a standard normal's positive part."""


class Moments(NamedTuple):
    """Moving means of the return, its square, and the square of its negative part."""

    mean: Tensor
    square: Tensor
    loss_square: Tensor

    @classmethod
    def of(cls, returns: Tensor) -> "Moments":
        return cls(returns, returns.square(), returns.clamp(max=0).square())

    @property
    def variance(self) -> Tensor:
        return (self.square - self.mean.square()).clamp(min=FLOOR)

    def along(self, returns: Tensor) -> "Moments":
        """(steps + 1, ...) as they stand before each of these returns, and after the last."""
        states = [torch.stack(self).expand(3, *returns.shape[1:])]
        for latest in torch.stack(Moments.of(returns.detach()), 1):
            states.append(states[-1].lerp(latest, ETA))
        return Moments._make(torch.stack(states, 1))


class Context(NamedTuple):
    before: Moments
    """As they stood before each return."""
    risk: float
    """The standard deviation that the returns were divided by."""
    price_of_risk: float
    """The Sharpe ratio, per step, at which taking more risk stops paying."""


def per_fold(values: Tensor) -> Tensor:
    """The batch's mean for each fold, as a constant."""
    return values.detach().mean((0, 1, 3), keepdim=True)


def differential_sharpe(returns: Tensor, context: Context) -> Tensor:
    """The first-order effect of a return on the moving Sharpe ratio (Moody and Saffell, 1998)."""
    mean, square, _ = context.before
    return (square * (returns - mean) - mean * (returns.square() - square) / 2) / context.before.variance**1.5


def differential_downside(returns: Tensor, context: Context) -> Tensor:
    """The same for the moving Sortino ratio (Moody and Saffell, 2001)."""
    mean, downside = context.before.mean, context.before.loss_square.clamp(min=FLOOR)
    return (downside * (returns - mean / 2) - mean * returns.clamp(max=0).square() / 2) / downside**1.5


def log_return(returns: Tensor, context: Context) -> Tensor:
    return (returns * context.risk).clamp(min=-0.999).log1p() / context.risk


def mean_variance(returns: Tensor, context: Context) -> Tensor:
    """Unlike the Sharpe ratio itself, it never rewards risk after losses."""
    return returns - context.price_of_risk / 2 * (returns - per_fold(returns)).square()


def gains_and_losses(returns: Tensor) -> Tensor:
    """(..., 2): the Omega ratio is the mean of the first over the mean of the second."""
    return torch.stack([returns, -returns], -1).clamp(min=0)


def log_omega_change(changes: Tensor, means: Tensor) -> Tensor:
    """What changes (..., 2) in the mean gain and loss add to the log of their ratio, scaled like a return."""
    gain, loss = (changes / means.clamp(min=1e-3)).unbind(-1)
    return (gain - loss) * NORMAL_GAIN


def omega(returns: Tensor, context: Context) -> Tensor:
    parts = gains_and_losses(returns)
    return log_omega_change(parts, per_fold(parts))


def cvar(returns: Tensor, context: Context) -> Tensor:
    """The return less a price on the mean loss in the worst 5%, in Rockafellar and Uryasev's form."""
    ranked = returns.detach().movedim(2, 0).flatten(1).sort().values
    threshold = ranked[:, int(TAIL * ranked.shape[1]), None]
    return returns - context.price_of_risk / NORMAL_CVAR * ((threshold - returns).clamp(min=0) / TAIL - threshold)


ObjectiveName = Literal["differential-sharpe", "differential-downside", "log-return", "mean-variance", "omega", "cvar"]
OBJECTIVES: dict[ObjectiveName, Callable[[Tensor, Context], Tensor]] = {
    "differential-sharpe": differential_sharpe,
    "differential-downside": differential_downside,
    "log-return": log_return,
    "mean-variance": mean_variance,
    "omega": omega,
    "cvar": cvar,
}
