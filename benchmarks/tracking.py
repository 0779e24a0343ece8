"""The processor time of a proposal request on SQLite while a portfolio is tracked, without HTTP."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from markets import market

from trimtab.auth.roles import Role
from trimtab.auth.service import add_user
from trimtab.auth.tables import User
from trimtab.datasets.service import append_prices, create_dataset
from trimtab.db import Database
from trimtab.job_kinds.catalog import submit
from trimtab.job_kinds.train import Train
from trimtab.jobs.tables import Job
from trimtab.portfolios.schemas import NewPortfolio
from trimtab.portfolios.service import open_portfolio
from trimtab.proposals.service import propose
from trimtab.registry import service as registry
from trimtab.registry.schemas import ModelApproval
from trimtab.schema import migrate
from trimtab.settings import Settings
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.reader import Reading
from trimtab_workers.runner import run_job

DAYS, SAMPLES, WEEKS = 5000, 9, 50


def measure(settings: Settings, assets: int) -> None:
    migrate(database := Database(settings.database()))
    prices = market(assets, DAYS + 2 * SAMPLES + 5 * WEEKS, seed=1)
    panel = Panel.from_frames(prices)
    with database.write() as session:
        for role in (Role.MANAGER, Role.RISK_OFFICER):
            add_user(session, actor="system:benchmark", name=role, roles=[role])
        dataset = create_dataset(session, actor="manager", name="Prices", prices=Reading(panel.rows(slice(DAYS)), []))
        held = (100_000 / prices.iloc[DAYS - 1]).round().to_dict()
        opening = NewPortfolio(name="Timed", dataset_id=dataset.id, cash=0, positions=held)
        portfolio = open_portfolio(session, actor="manager", request=opening)
        training = Train(kind="train", portfolio_id=portfolio.id, start=panel.day(DAYS - 100), options={"updates": 2})
        job_id = submit(session, actor="manager", request=training).id
    run_job(database, settings, job_id)
    with database.read() as session:
        model_id, officer = session.get(Job, job_id).model_id, session.get(User, Role.RISK_OFFICER)
    registry.approve(database, user=officer, model_id=model_id, approval=ModelApproval(reason="Timing.", override=True))

    def milliseconds(change: Callable) -> float:
        started = time.process_time()
        with database.write() as session:
            # A fallback asks no model, and would look quick.
            assert not getattr(change(session), "fallback_cause", None)
        return 1000 * (time.process_time() - started)

    row, times, request = DAYS, [], partial(propose, settings=settings, actor="manager", portfolio_id=portfolio.id)
    for rows in [1] * SAMPLES + [5] * WEEKS + [1] * SAMPLES:
        new, row = Reading(panel.rows(slice(row, row + rows)), []), row + rows
        upload = partial(append_prices, actor="manager", dataset_id=dataset.id, prices=new)
        times.append([milliseconds(change) for change in (upload, request, request)])
    for when, samples in (("at first", times[:SAMPLES]), ("after a year", times[-SAMPLES:])):
        upload, first, again = map(median, zip(*samples, strict=True))
        print(f"{assets} assets, {when}: upload {upload:.0f} ms, first request {first:.0f} ms, next {again:.0f} ms")


if __name__ == "__main__":
    for assets in (30, 500):
        with tempfile.TemporaryDirectory() as home:
            measure(Settings(home=Path(home), database_url=None), assets)
