"""Performance figures of a series of values (after Ndikum and Ndikum, 2024, table 1)."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

NOTHING = 1e-12
"""Returns and denominators below this are rounding error."""


class Metrics(BaseModel):
    """From simple returns after costs, and, in the ratios, less what cash earns. Undefined figures are null."""

    model_config = ConfigDict(frozen=True)

    annual_return: float | None
    volatility: float | None
    downside_deviation: float | None
    sharpe: float | None
    sortino: float | None
    max_drawdown: float | None
    calmar: float | None
    positive_share: float | None
    gain_loss_ratio: float | None
    omega: float | None
    turnover: float | None


def returns_of(values: NDArray[np.float64]) -> NDArray[np.float64]:
    returns = values[1:] / values[:-1] - 1
    return np.where(np.abs(returns) < NOTHING, 0.0, returns)


def drawdowns(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 - values / np.maximum.accumulate(values)


def deepest_drawdown(values: NDArray[np.float64]) -> float:
    return float(drawdowns(values).max())


def measure(
    values: NDArray[np.float64], periods_per_year: int, traded: float = 0.0, cash: NDArray[np.float64] | float = 1.0
) -> Metrics:
    """`traded` is the sum over fills of bought plus sold, as shares of the value; turnover is half of it a year.

    `cash` is what 1 in cash has grown to. Were it not taken off, sitting in cash would pass for skill.
    """
    returns = returns_of(values / cash)
    if not len(returns):
        return Metrics.model_validate(dict.fromkeys(Metrics.model_fields))
    gains, losses = returns[returns > 0], -returns[returns < 0]
    annual = periods_per_year * returns.mean()
    volatility = periods_per_year**0.5 * returns.std(ddof=1) if len(returns) > 1 else None
    downside = np.sqrt(periods_per_year * np.square(losses).sum() / len(returns))
    drawdown = deepest_drawdown(values)
    return Metrics(
        annual_return=periods_per_year * returns_of(values).mean(),
        volatility=volatility,
        downside_deviation=downside,
        sharpe=_ratio(annual, volatility),
        sortino=_ratio(annual, downside),
        max_drawdown=drawdown,
        calmar=_ratio(annual, drawdown),
        positive_share=len(gains) / len(returns),
        gain_loss_ratio=gains.mean() / losses.mean() if len(gains) and len(losses) else None,
        omega=_ratio(gains.sum(), losses.sum()),
        turnover=traded / 2 * periods_per_year / len(returns),
    )


def _ratio(top: float, bottom: float | None) -> float | None:
    return top / bottom if bottom is not None and bottom > NOTHING else None
