"""Sets up the demo's desk through the real services. Run again, it carries on from what is there."""

from decimal import Decimal

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.auth import service as auth
from trimtab.auth.roles import Role
from trimtab.auth.schemas import Credentials
from trimtab.auth.tables import User
from trimtab.datasets.service import create_dataset
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.job_kinds.train import Train
from trimtab.jobs.tables import Job
from trimtab.portfolios.schemas import NewPortfolio
from trimtab.portfolios.service import open_portfolio
from trimtab.portfolios.tables import Holdings
from trimtab.proposals.service import propose
from trimtab.proposals.tables import Proposal
from trimtab.registry import service as registry
from trimtab.registry.schemas import ModelApproval
from trimtab.settings import Settings
from trimtab_models.market.mandate import Mandate
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.reader import Reading
from trimtab_models.progress import Progress
from trimtab_workers.runner import run_job

ACTOR, MANAGER, OFFICER = "system:demo", "demo-manager", "demo-officer"
CAPITAL = 1_000_000


def set_up(database: Database, settings: Settings, progress: Progress) -> tuple[list[Credentials], str]:
    """The sign-ins, and the id of an open proposal."""
    with database.write() as session:
        users = _sign_ins(session)
        opened = select(Holdings.portfolio_id).filter_by(created_by=MANAGER, version=1).order_by(Holdings.created_at)
        portfolio_id = session.scalar(opened) or _open(session)
        serving = registry.appointment(session, portfolio_id)
    if not (serving and serving.model_id):
        _train_and_approve(database, settings, portfolio_id, progress)
    with database.write() as session:
        approved = session.scalar(select(Proposal.id).filter_by(portfolio_id=portfolio_id, state="approved"))
        return users, approved or propose(session, settings, actor=MANAGER, portfolio_id=portfolio_id).id


def _sign_ins(session: Session) -> list[Credentials]:
    users = session.scalars(select(User)).all()
    if not users:
        roles = {OFFICER: Role.RISK_OFFICER, MANAGER: Role.MANAGER}
        return [auth.add_user(session, actor=ACTOR, name=name, roles=[role]) for name, role in roles.items()]
    if {user.name for user in users if user.created_by == ACTOR and user.active} != {OFFICER, MANAGER}:
        raise ConflictError("this database is in real use, and the demo would add an officer: set another TRIMTAB_HOME")
    return [auth.reset_user(session, actor=ACTOR, name=name) for name in (OFFICER, MANAGER)]


def _open(session: Session) -> str:
    """A paper portfolio, since the prices end in 2022: equal amounts bought a year before, and left to drift."""
    from skfolio.datasets import load_sp500_dataset

    prices = Panel.from_frames(load_sp500_dataset())
    dataset = create_dataset(session, actor=MANAGER, name="20 US stocks (skfolio)", prices=Reading(prices, []))
    bought = dict(zip(prices.symbols, CAPITAL / len(prices.symbols) // prices.close[-252], strict=True))
    request = NewPortfolio(
        name="US large caps",
        dataset_id=dataset.id,
        cash=Decimal(25_000),
        positions={symbol: Decimal(int(quantity)) for symbol, quantity in bought.items()},
        mandate=Mandate(max_weight=0.15, max_price_age_days=None),
    )
    return open_portfolio(session, actor=MANAGER, request=request).id


def _train_and_approve(database: Database, settings: Settings, portfolio_id: str, progress: Progress) -> None:
    with database.write() as session:
        job_id = Train(kind="train", portfolio_id=portfolio_id).submit(session, MANAGER).id
    run_job(database, settings, job_id, progress)
    with database.read() as session:
        job, officer = fetch(session, Job, job_id), fetch(session, User, OFFICER)
    if job.model_id is None:
        raise ConflictError(f"the demo's training job is {job.state}: {job.error or 'another worker took it'}")
    approval = ModelApproval(reason="Approved by the demo's set-up. No person has reviewed it.", override=True)
    registry.approve(database, user=officer, model_id=job.model_id, approval=approval)
