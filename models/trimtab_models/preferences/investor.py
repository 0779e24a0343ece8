"""Investors' profiles: the goal plan that best explains each one's trades, by GIRL.

Money is counted in the investor's starting value, so that a profile depends on neither the currency nor the size.
"""

from datetime import date
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.stats import chi2

from trimtab_models.errors import some
from trimtab_models.planning.g_learner import Array, Goal, Outlook, Paths, Plan, Planner, Prior
from trimtab_models.planning.girl import Inferred, UnclearError, infer_goal, surprises
from trimtab_models.preferences.profile import Estimate, Group, Profile, group_profiles
from trimtab_models.prices.calendar import periods_per_year
from trimtab_models.progress import Progress, silent, steps

FEWEST_DATES, MOST_PERIODS, MOST_ASSETS = 12, 600, 50
QUARTERLY_DISCOUNT = 0.95
GUESSES = (Goal(0.3, 1.05, 0.5, 10), Goal(10, 1.01, 0.5, 100), Goal(300, 1.01, 0.5, 3000))
WIDEST = 0.15
"""The largest standard error of an aversion, as a share of it. Beyond that, errors are too lopsided to state."""
LEVEL = 0.001
"""How often each test of fit refuses trades that do follow a plan."""

Name = Annotated[str, Field(min_length=1, max_length=200)]
Amounts = Annotated[list[Annotated[float, Field(ge=-1e15, le=1e15)]], Field(max_length=MOST_PERIODS)]


class Expectation(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    expected_return: float = Field(ge=-0.5, le=1, description="In a year: 0.06 is 6%.")
    volatility: float = Field(ge=0, le=2, description="Yearly. 0 for cash.")
    correlations: dict[Name, Annotated[float, Field(ge=-1, le=1)]] = Field(
        {}, description="With other symbols. Give each pair once. A pair that is not given has 0."
    )


class Record(BaseModel):
    """One investor's holdings and trades. All amounts are in one currency."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    investor: Name = Field(description="Whose record it is.")
    dates: list[date] = Field(min_length=1, max_length=MOST_PERIODS, description="Evenly spaced, oldest first.")
    holdings: dict[Name, Amounts] = Field(
        min_length=1, max_length=MOST_ASSETS, description="By symbol, the value held on each date before its trades."
    )
    trades: dict[Name, Amounts] = Field(description="By symbol, the amount bought on each date. A sale is negative.")

    @model_validator(mode="after")
    def _lines_up(self) -> Self:
        if self.trades.keys() != self.holdings.keys():
            raise ValueError("holdings and trades must have the same symbols")
        if any(len(each) != len(self.dates) for each in (*self.holdings.values(), *self.trades.values())):
            raise ValueError("each symbol needs one holding and one trade for each date")
        if self.dates != sorted(set(self.dates)):
            raise ValueError("the dates must rise")
        return self


class ProfileRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    records: list[Record] = Field(min_length=1, max_length=1000, description="One for each investor.")
    outlook: dict[Name, Expectation] = Field(max_length=1000, description="What the investors expected, by symbol.")
    benchmark_growth: float = Field(
        ge=-0.5, le=1, description="The yearly growth of the benchmark, which starts at each investor's first value."
    )
    years_left: float = Field(ge=0, le=100, description="How long the goal runs on after a record's last period.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({each.investor for each in self.records}) < len(self.records):
            raise ValueError("an investor has two records")
        named = {symbol for each in self.records for symbol in each.holdings}
        named |= {symbol for each in self.outlook.values() for symbol in each.correlations}
        if unknown := sorted(named - self.outlook.keys()):
            raise ValueError(f"the outlook lacks {some(unknown)}")
        for symbol, own in self.outlook.items():
            for other, value in own.correlations.items():
                if value != (1 if other == symbol else self.outlook[other].correlations.get(symbol, value)):
                    raise ValueError(f"the outlook gives {symbol} and {other} two correlations")
        if np.linalg.eigvalsh(self.correlation(list(self.outlook)))[0] < -1e-12:
            raise ValueError("the outlook's correlations contradict each other")
        return self

    def correlation(self, symbols: list[str]) -> Array:
        given = {symbol: self.outlook[symbol].correlations | {symbol: 1.0} for symbol in symbols}
        return np.array([[given[a].get(b, given[b].get(a, 0)) for b in symbols] for a in symbols])


class Profiles(BaseModel):
    profiles: list[Profile] = Field(description="Of the investors whose trades show one.")
    unexplained: dict[str, str] = Field(description="By investor, why there is no profile.")
    groups: list[Group] = Field(description="Investors with like profiles, the largest group first.")


class NoProfileError(Exception):
    """The message says why."""


def profile_investors(request: ProfileRequest, progress: Progress = silent) -> Profiles:
    """A record that shows no profile gets a reason, and does not stop the others."""
    profiles, unexplained = [], {}
    for record, _ in steps(request.records, progress):
        try:
            profiles.append(_profile(request, record))
        except NoProfileError as reason:
            unexplained[record.investor] = str(reason)
    return Profiles(profiles=profiles, unexplained=unexplained, groups=group_profiles(profiles))


def _profile(request: ProfileRequest, record: Record) -> Profile:
    symbols, periods = sorted(record.holdings), _rhythm(record.dates)
    holdings, trades = (np.array([each[name] for name in symbols]).T for each in (record.holdings, record.trades))
    # An asset that was never held was not on offer, and its lack of trades says nothing.
    used = (holdings != 0).any(0) | (trades != 0).any(0)
    if not (value := holdings[0].sum()) > 1e-6 * np.abs([holdings, trades]).max():
        raise NoProfileError("Next to nothing is held on the first date: start the record after the first payment.")
    if 2 * trades.any(1).sum() < len(trades):
        raise NoProfileError("Most dates have no trade, and holding still fits any goal if trading is dear enough.")
    paths = Paths(holdings[:, None, used] / value, trades[:, None, used] / value)
    planner = _planner(request, np.array(symbols)[used].tolist(), len(trades), periods)
    try:
        found = infer_goal(planner, paths, *GUESSES, beta_known=False)
    except UnclearError as unclear:
        _require_fit(unclear.plan, paths)
        raise NoProfileError(_too_vague(record)) from None
    _require_fit(found.plan, paths)
    goal, errors = found.goal, found.standard_errors
    if max(errors["miss_penalty"] / goal.miss_penalty, errors["trade_penalty"] / goal.trade_penalty) > WIDEST:
        raise NoProfileError(_too_vague(record))
    return _in_plain_units(record.investor, found, periods)


def _too_vague(record: Record) -> str:
    return (
        f"The trades of these {len(record.dates)} dates fit many different profiles about equally well: "
        "it takes a longer record, or steadier trading."
    )


def _rhythm(days: list[date]) -> int:
    if len(days) < FEWEST_DATES:
        raise NoProfileError(f"A profile takes {FEWEST_DATES} dates, and the record has {len(days)}.")
    dates = np.array(days, "datetime64[D]")
    periods = periods_per_year(dates)
    if periods > 52:
        raise NoProfileError("The dates are days apart: sum the trades by week, month or quarter.")
    gaps = np.diff(dates).astype(int) * periods / 365.25
    for at in np.flatnonzero(np.abs(gaps - 1) > 0.45):
        raise NoProfileError(f"The step from {days[at]} to {days[at + 1]} does not fit {periods} dates a year.")
    if abs(gaps.mean() - 1) > 0.05:
        raise NoProfileError("The dates must be a week, a fortnight, a month, a quarter, a half-year or a year apart.")
    return periods


def _planner(request: ProfileRequest, symbols: list[str], dates: int, periods: int) -> Planner:
    """The prior is so wide that it holds nothing back, and beta is only where the search starts."""
    if (length := dates + round(request.years_left * periods)) > MOST_PERIODS:
        raise NoProfileError(f"With the years left, the plan has {length} periods, and it may have {MOST_PERIODS}.")
    expected = [request.outlook[symbol] for symbol in symbols]
    yearly, volatility = np.array([(each.expected_return, each.volatility) for each in expected]).T
    outlook = Outlook(
        returns=np.tile((1 + yearly) ** (1 / periods) - 1, (length, 1)),
        covariance=request.correlation(symbols) * np.outer(volatility, volatility) / periods,
        benchmark=(1 + request.benchmark_growth) ** (np.arange(1, length + 1) / periods),
    )
    return Planner(outlook, Prior.around_no_trade(len(symbols), 100), 100, QUARTERLY_DISCOUNT ** (4 / periods))


def _require_fit(plan: Plan, paths: Paths) -> None:
    """What a plan leaves unexplained must be noise of the size that it expects, which nothing earlier foretells."""
    spread = np.linalg.cholesky(plan.covariance[: len(paths.trades)])
    noise = np.linalg.solve(spread, surprises(plan, paths).mT)[..., 0]
    dates, assets = noise.shape
    gains = (paths.holdings[1:] - (paths.holdings + paths.trades)[:-1])[:, 0]
    foretold = [
        ((clue * noise[1:]).sum(0) ** 2 / (clue**2).sum(0).clip(min=1e-300)).sum()
        for clue in (np.ones_like(gains), noise[:-1], gains)
    ]
    sizes = chi2.cdf((noise**2).sum(0), dates)
    if min(chi2.sf(max(foretold), assets), 2 * assets * np.minimum(sizes, 1 - sizes).min()) < LEVEL:
        raise NoProfileError(
            "No goal plan was found that explains these trades: check the outlook, the benchmark's growth and the "
            "years left. The investor may follow another rule."
        )


def _in_plain_units(investor: str, found: Inferred, periods: int) -> Profile:
    goal, errors = found.goal, found.standard_errors
    yearly = goal.growth**periods
    return Profile(
        investor=investor,
        periods_per_year=periods,
        risk_aversion=Estimate(value=goal.miss_penalty, standard_error=errors["miss_penalty"]),
        growth_target=Estimate(value=yearly - 1, standard_error=errors["growth"] * periods * yearly / goal.growth),
        benchmark_weight=Estimate(value=1 - goal.own_share, standard_error=errors["own_share"]),
        cost_aversion=Estimate(value=goal.trade_penalty, standard_error=errors["trade_penalty"]),
    )
