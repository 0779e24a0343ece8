"""What every kind of job has."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic import Field
from sqlalchemy.orm import Session

from trimtab.datasets import service as datasets
from trimtab.db import Database
from trimtab.jobs.schemas import JobResult, Queue
from trimtab.jobs.tables import Job
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.web import Body, Name
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Book, latest_quotes
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress

Store = Callable[[Session, Job], JobResult]
"""Stores what a job made, in the transaction that ends it, and gives its result."""


@dataclass(frozen=True)
class Inputs:
    panel: Panel
    training: Training


class JobRequest(Body):
    portfolio_id: Name = Field(examples=["pf_0665a1c2b3d4e5f6a7b8c9"])
    seed: int = Field(0, ge=0, lt=2**32)
    start: date | None = Field(None, description="Where the test begins. By default 40% of the way through the prices.")
    options: dict[Name, Any] = Field(
        {}, description="The agent's own choices, as `GET /v1/agents` lists them.", examples=[{"encoder": "mlp"}]
    )
    signals: list[Name] | None = Field(None, description="The dataset's signals to learn from. By default, all.")
    capital: float | None = Field(
        None, gt=0, le=1e15, description="What the test starts with. By default, what the portfolio is worth now."
    )

    def inputs(self, session: Session, portfolio: Portfolio, dataset_version: int, mandate_version: int) -> Inputs:
        version = datasets.version_of(session, portfolio.dataset_id, dataset_version)
        mandate = portfolios.mandate_of(session, portfolio, mandate_version)
        panel = datasets.panel_of(session, version, portfolio.symbols)
        if self.signals is not None:
            if unknown := sorted(set(self.signals) - set(panel.signals)):
                raise InputError(f"the dataset has no signal named {some(unknown)}")
            panel = panel.with_signals({name: panel.signals[name] for name in self.signals})
        if (capital := self.capital) is None:
            holdings = portfolios.holdings_of(session, portfolio)
            capital = float(Book(holdings.cash, holdings.positions, latest_quotes(panel)).value)
        if capital <= 0:
            raise InputError(f"the portfolio is worth {capital:,.2f}: give the job a capital")
        return Inputs(panel, Training(portfolio.terms, mandate, self.seed, capital=capital, options=self.options))

    @abstractmethod
    def admit(self, session: Session, inputs: Inputs) -> Queue:
        """Refuse at once what cannot work, or name the queue for it."""

    @abstractmethod
    def run(self, database: Database, inputs: Inputs, progress: Progress) -> Store:
        """Do the work, with no transaction open."""
