"""Sets up the demo's desk through the real services. Run again, it carries on from what is there."""

from dataclasses import dataclass
from decimal import Decimal

import pandas as pd
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.auth import service as auth
from trimtab.auth.roles import Role
from trimtab.auth.schemas import Credentials
from trimtab.auth.tables import User
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.job_kinds.train import Train
from trimtab.jobs.tables import Job
from trimtab.portfolios.schemas import NewPortfolio
from trimtab.portfolios.service import open_portfolio
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import comments, decisions, service
from trimtab.proposals.fills import report_fills
from trimtab.proposals.release import release_orders
from trimtab.proposals.schemas import Approval, FillReport, NewFill, ProposalView
from trimtab.registry import service as registry
from trimtab.registry.schemas import ModelApproval
from trimtab.settings import Settings
from trimtab_models.market.mandate import Group, Mandate
from trimtab_models.market.money import exact
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.reader import Reading
from trimtab_models.progress import Progress
from trimtab_workers.runner import run_job

ACTOR, MANAGER, OFFICER = "system:demo", "demo-manager", "demo-officer"
STAFF = {OFFICER: Role.RISK_OFFICER, MANAGER: Role.MANAGER, "demo-second": Role.RISK_OFFICER, "demo-admin": Role.ADMIN}
SCRIPTED = "Scripted by the demo. No person has reviewed it."
CAPITAL, WEEKS, WEEK = 1_000_000, 6, 5

LEAD, DEFENSIVE, NEW = "US large caps", "Defensive", "New account"
STAPLES = ["JNJ", "KO", "LLY", "MRK", "PEP", "PFE", "PG", "WMT"]
# Paper portfolios, since the prices end in 2022.
PAPER = Mandate(max_weight=0.15, max_price_age_days=None)
HEALTH = {"Health care": Group(symbols=["JNJ", "LLY", "MRK", "PFE"], max=0.45)}


@dataclass
class Demo:
    database: Database
    settings: Settings
    prices: pd.DataFrame

    def open(self, name: str, mandate: Mandate, symbols: list[str], invested: bool = True) -> str:
        """Equal amounts, bought a year before the prices end and left to drift."""
        with self.database.write() as session:
            if found := session.scalar(select(Portfolio.id).filter_by(name=name).order_by(Portfolio.id)):
                return found
            bought = CAPITAL / len(symbols) // self.prices[symbols].iloc[-252]
            request = NewPortfolio(
                name=name,
                dataset_id=self._dataset(session),
                cash=Decimal(25_000 if invested else CAPITAL),
                positions={symbol: Decimal(int(bought[symbol])) for symbol in symbols if invested},
                symbols=symbols,
                mandate=mandate,
            )
            return open_portfolio(session, actor=MANAGER, request=request).id

    def serve(self, portfolio_id: str, agent: str, progress: Progress) -> None:
        with self.database.write() as session:
            if (serving := registry.appointment(session, portfolio_id)) and serving.model_id:
                return
            job_id = Train(kind="train", portfolio_id=portfolio_id, agent=agent).submit(session, MANAGER).id
        run_job(self.database, self.settings, job_id, progress)
        with self.database.read() as session:
            job = fetch(session, Job, job_id)
        if job.model_id is None:
            raise ConflictError(f"the demo's training job is {job.state}: {job.error or 'another worker took it'}")
        approval = ModelApproval(reason=SCRIPTED, override=True)
        registry.approve(self.database, user=self._user(OFFICER), model_id=job.model_id, approval=approval)

    def live_through(self, portfolio_ids: list[str]) -> None:
        """The weeks whose prices have yet to arrive. The last portfolio's second proposal is rejected."""
        with self.database.read() as session:
            dataset_id = self._dataset(session)
            known = int(self.prices.index.searchsorted(pd.Timestamp(datasets.latest(session, dataset_id).last)))
        for week, row in enumerate(range(known, len(self.prices) - 1, WEEK)):
            for portfolio_id in portfolio_ids:
                self._rebalance(self.propose(portfolio_id), row, reject=(week, portfolio_id) == (1, portfolio_ids[-1]))
            with self.database.write() as session:
                arrived = _reading(self.prices.iloc[row : row + WEEK + 1])
                datasets.append_prices(session, actor=MANAGER, dataset_id=dataset_id, prices=arrived)

    def propose(self, portfolio_id: str) -> ProposalView:
        """The one that is approved and open, or else a new one."""
        with self.database.write() as session:
            if (earlier := service.open_one(session, portfolio_id)) and earlier.state == "approved":
                return service.view(session, earlier)
            return service.propose(session, self.settings, actor=MANAGER, portfolio_id=portfolio_id)

    def _rebalance(self, proposal: ProposalView, row: int, reject: bool) -> None:
        officer = self._user(OFFICER)
        if proposal.state == "pending" and (reject or not all(check.passed for check in proposal.checks)):
            with self.database.write() as session:
                comments.add(session, user=officer, proposal_id=proposal.id, text=f"Worth its cost? {SCRIPTED}")
            decisions.reject(self.database, user=officer, proposal_id=proposal.id, reason=SCRIPTED)
            return
        if proposal.state == "pending":
            approval = Approval(reason=SCRIPTED, digest=proposal.digest, override=True)
            decisions.approve(self.database, user=officer, proposal_id=proposal.id, approval=approval)
        if proposal.orders:
            release_orders(self.database, actor=MANAGER, proposal_id=proposal.id)
            closes = self.prices.iloc[row + 1]
            fills = [
                NewFill(symbol=x.symbol, side=x.side, quantity=x.quantity, price=exact(closes[x.symbol]), fee=x.fee)
                for x in proposal.orders
            ]
            with self.database.write() as session:
                report_fills(session, actor=MANAGER, proposal_id=proposal.id, report=FillReport(fills=fills))

    def _dataset(self, session: Session) -> str:
        first = select(DatasetVersion.dataset_id).filter_by(created_by=MANAGER).order_by(DatasetVersion.created_at)
        if found := session.scalar(first):
            return found
        early = _reading(self.prices.iloc[: -WEEKS * WEEK])
        return datasets.create_dataset(session, actor=MANAGER, name="20 US stocks (skfolio)", prices=early).id

    def _user(self, name: str) -> User:
        with self.database.read() as session:
            return fetch(session, User, name)


def set_up(database: Database, settings: Settings, progress: Progress) -> tuple[list[Credentials], str]:
    """The sign-ins, and the id of an open proposal of the trained agent."""
    from skfolio.datasets import load_sp500_dataset

    with database.write() as session:
        users = _sign_ins(session)
    demo = Demo(database, settings, load_sp500_dataset())
    every = list(demo.prices.columns)
    lead = demo.open(LEAD, PAPER, every)
    limits = {"max_weight": 0.2, "min_cash": 0.02, "groups": HEALTH}
    defensive = demo.open(DEFENSIVE, PAPER.model_copy(update=limits), STAPLES)
    demo.serve(lead, "direct", lambda share: progress(0.8 * share))
    demo.serve(defensive, "inverse-volatility", lambda share: progress(0.8 + 0.1 * share))
    demo.live_through([lead, defensive])
    large = PAPER.model_copy(update={"two_officers_above": Decimal(500_000)})
    demo.propose(demo.open(NEW, large, every, invested=False))
    return users, demo.propose(lead).id


def _sign_ins(session: Session) -> list[Credentials]:
    users = session.scalars(select(User)).all()
    own = {user.name: user.active for user in users if user.created_by == ACTOR}
    if users and not (own and all(own.values())):
        raise ConflictError("this database is in real use, and the demo would add an officer: set another TRIMTAB_HOME")
    return [
        auth.reset_user(session, actor=ACTOR, name=name)
        if name in own
        else auth.add_user(session, actor=ACTOR, name=name, roles=[role])
        for name, role in STAFF.items()
    ]


def _reading(prices: pd.DataFrame) -> Reading:
    return Reading(Panel.from_frames(prices), [])
