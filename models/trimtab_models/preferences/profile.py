"""An investor's profile, and groups of like ones."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

FIGURES = ("risk_aversion", "growth_target", "benchmark_weight", "cost_aversion")
IN_LOGS = np.array([True, False, False, True])
ALIKE = np.array([np.log(2), 0.02, 0.15, np.log(2)])
"""How far two investors of a group may differ in each figure, beyond two standard errors of the difference."""


class Estimate(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    value: float = Field(description="The likeliest.")
    standard_error: float = Field(ge=0, description="In the same unit. It takes the outlook as true.")


class Profile(BaseModel):
    """A penalty and the amount that it squares are both shares of the starting value, and fall due each period."""

    investor: str = Field(description="Whose profile it is.")
    periods_per_year: int = Field(ge=1, le=52, description="How often the investor trades.")
    risk_aversion: Estimate = Field(description="The penalty on the squared miss of the target: at 10, 1% costs 0.1%.")
    growth_target: Estimate = Field(description="The yearly growth wanted of the portfolio itself: 0.06 is 6%.")
    benchmark_weight: Estimate = Field(description="From 0 to 1: the share of the target that follows the benchmark.")
    cost_aversion: Estimate = Field(description="The penalty on each squared trade: at 30, trading 1% costs 0.3%.")

    @property
    def estimates(self) -> list[Estimate]:
        return [getattr(self, name) for name in FIGURES]


class Group(BaseModel):
    investors: list[str] = Field(min_length=1, description="Its members.")
    periods_per_year: int = Field(ge=1, le=52, description="How often they all trade.")
    risk_aversion: float = Field(gt=0, description="The members' median.")
    growth_target: float = Field(gt=-1, description="The members' median.")
    benchmark_weight: float = Field(ge=0, le=1, description="The members' median.")
    cost_aversion: float = Field(gt=0, description="The members' median.")


def group_profiles(profiles: list[Profile]) -> list[Group]:
    """By complete linkage, so that every two members are alike. Penalties of unlike periods cannot be compared."""
    if not profiles:
        return []
    values, errors = np.array([[(e.value, e.standard_error) for e in each.estimates] for each in profiles]).T
    values, errors, periods = values.T, errors.T, np.array([each.periods_per_year for each in profiles])
    places = values.copy()
    places[:, IN_LOGS], errors[:, IN_LOGS] = np.log(values[:, IN_LOGS]), errors[:, IN_LOGS] / values[:, IN_LOGS]
    gaps = np.abs(places[:, None] - places) / (ALIKE + 2 * np.hypot(errors[:, None], errors))
    distances = gaps.max(-1) + 2 * (periods[:, None] != periods)
    labels = fcluster(linkage(squareform(distances), "complete"), 1, "distance") if len(profiles) > 1 else np.ones(1)
    groups = [
        Group(
            investors=sorted(profiles[row].investor for row in rows),
            periods_per_year=profiles[rows[0]].periods_per_year,
            **dict(zip(FIGURES, np.median(values[rows], 0).tolist(), strict=True)),
        )
        for rows in (np.flatnonzero(labels == label) for label in np.unique(labels))
    ]
    return sorted(groups, key=lambda group: (-len(group.investors), group.investors))
