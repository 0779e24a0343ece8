"""What a job tests on: a portfolio's prices, terms and mandate, in the versions that it names."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Protocol

from pydantic import Field
from sqlalchemy.orm import Session

from trimtab.datasets import service as datasets
from trimtab.datasets.tables import Dataset
from trimtab.db import fetch
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.web import Body, Name
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError, some
from trimtab_models.prices.panel import Panel

PortfolioId = Annotated[Name, Field(examples=["pf_0665a1c2b3d4e5f6a7b8c9"])]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Capital = Annotated[
    float | None,
    Field(gt=0, le=1e15, description="What the test starts with. By default, what the portfolio is worth now."),
]


class Versions(Protocol):
    """A job, a model, or `Inputs`."""

    @property
    def dataset_version(self) -> int: ...
    @property
    def mandate_version(self) -> int: ...


@dataclass(frozen=True)
class Inputs:
    panel: Panel
    training: Training
    dataset_version: int
    mandate_version: int


class Testing(Body):
    portfolio_id: PortfolioId
    start: date | None = Field(None, description="Where the test begins. By default 40% of the way through the prices.")
    signals: list[Name] | None = Field(None, description="The dataset's signals to learn from. By default, all.")
    capital: Capital = None

    def inputs(self, session: Session, on: Versions | None = None) -> Inputs:
        """By default, the prices and the mandate as they are now."""
        portfolio = fetch(session, Portfolio, self.portfolio_id)
        number = on.dataset_version if on else fetch(session, Dataset, portfolio.dataset_id).version
        rules = portfolios.rules_of(session, portfolio, (on or portfolio).mandate_version)
        panel = datasets.panel_of(session, datasets.version_of(session, portfolio.dataset_id, number), rules.symbols)
        if self.signals is not None:
            if unknown := sorted(set(self.signals) - set(panel.signals)):
                raise InputError(f"the dataset has no signal named {some(unknown)}")
            panel = panel.with_signals({name: panel.signals[name] for name in self.signals})
        if (capital := self.capital or float(portfolios.worth(session, portfolio))) <= 0:
            raise InputError(f"the portfolio is worth {capital:,.2f}: give the job a capital")
        training = Training(rules.terms, rules.mandate.among(rules.symbols), capital=capital)
        return Inputs(panel, training, number, rules.version)


class Recipe(Testing):
    """One policy, with one seed and one set of options."""

    seed: Seed = 0
    options: dict[Name, Any] = Field(
        {}, description="The agent's own choices, as `GET /v1/agents` lists them.", examples=[{"encoder": "mlp"}]
    )

    def inputs(self, session: Session, on: Versions | None = None) -> Inputs:
        found = super().inputs(session, on)
        return replace(found, training=replace(found.training, seed=self.seed, options=self.options))
