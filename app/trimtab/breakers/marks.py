"""Keeps a portfolio's marks, one version of its prices at a time.

Holdings and mandates name the prices that were the latest when they were recorded. So the marks follow from immutable
versions alone, whenever they are worked out and by whichever process.
"""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date

import numpy as np
from sqlalchemy import Select, delete, insert, select
from sqlalchemy.orm import Session

from trimtab.breakers.tables import Mark
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Holdings, MandateVersion, Portfolio
from trimtab_models.live.tracking import LOOK_BACK, Point, track
from trimtab_models.market.book import Book

DOUBLES = np.dtype("<f8")


def of(portfolio_id: str) -> Select[Mark]:
    return select(Mark).filter_by(portfolio_id=portfolio_id).order_by(Mark.day)


def books_at(session: Session, portfolio: Portfolio, arrivals: Sequence[int]) -> list[Book]:
    """What was held when each of these dataset versions arrived."""
    return [Book(held.cash, held.positions, {}) for held in portfolios.in_force(session, Holdings, portfolio, arrivals)]


def rework(session: Session, portfolio: Portfolio, version: DatasetVersion, opened: date, first: date) -> None:
    """Mark every date from `first` on, on this version's prices."""
    panel, mine = datasets.panel_of(session, version, portfolio.symbols), of(portfolio.id)
    earlier = mine.where(Mark.day < first).order_by(None).order_by(Mark.day.desc()).limit(LOOK_BACK + 1)
    past = [
        Point(day, value, shadow, np.frombuffer(weights, DOUBLES), full)
        for day, value, shadow, weights, full in session.execute(
            earlier.with_only_columns(Mark.day, Mark.value, Mark.shadow, Mark.shadow_weights, Mark.full)
        )
    ][::-1]
    days = panel.dates[panel.row_from(past[-1].day if past else opened) :].tolist()
    known = session.execute(mine.with_only_columns(Mark.day, Mark.arrival).where(Mark.day >= days[0])).all()
    known_days, known_arrivals = [day for day, _ in known], [*(arrival for _, arrival in known), version.version]
    arrivals = {day: known_arrivals[bisect_left(known_days, day)] for day in days}

    books = books_at(session, portfolio, list(arrivals.values()))
    mandates = [row.mandate for row in portfolios.in_force(session, MandateVersion, portfolio, list(arrivals.values()))]
    rows = [
        point._asdict()
        | {
            "portfolio_id": portfolio.id,
            "arrival": arrivals[point.day],
            "shadow_weights": point.shadow_weights.astype(DOUBLES).tobytes(),
        }
        for point in track(panel, portfolio.terms, opened, past, books, mandates)
    ]
    session.execute(delete(Mark).filter_by(portfolio_id=portfolio.id).where(Mark.day >= first))
    session.execute(insert(Mark), rows)
