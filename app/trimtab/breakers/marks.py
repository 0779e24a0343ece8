"""Keeps a portfolio's marks, one version of its prices at a time.

Holdings and mandates name the prices that were the latest when they were recorded. So the marks follow from immutable
versions alone, whenever they are worked out and by whichever process.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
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
from trimtab_models.market.book import Book, Trade, renamed
from trimtab_models.prices.actions import Action, new_names

DOUBLES = np.dtype("<f8")


def of(portfolio_id: str) -> Select[Mark]:
    return select(Mark).filter_by(portfolio_id=portfolio_id).order_by(Mark.day)


def held_at(
    session: Session, portfolio: Portfolio, arrivals: Mapping[date, int], actions: list[Action]
) -> tuple[list[Book], list[list[Trade]]]:
    """What was held into each date, given the dataset version that brought it, and the trades since the date before.

    A trade that was booked after its date's prices had arrived is moved back. The symbols are those after `actions`.
    """
    rows, days = portfolios.in_force(session, Holdings, portfolio, list(arrivals.values())), list(arrivals)
    versions, trades = [row.version for row in rows], [list[Trade]() for _ in rows]
    books = [Book(row.cash, renamed(row.positions, new_names(actions, row.dataset_version or 0)), {}) for row in rows]
    later = select(Holdings.version, Holdings.dataset_version, Holdings.trades).filter_by(portfolio_id=portfolio.id)
    for version, seen, made in session.execute(later.where(Holdings.version > versions[0])):
        names, booked = new_names(actions, seen or 0), bisect_left(versions, version)
        for trade in (each.model_copy(update={"symbol": names.get(each.symbol, each.symbol)}) for each in made):
            first = min(booked, bisect_left(days, trade.day or date.max))
            books[first:booked] = [book.after([trade]) for book in books[first:booked]]
            if first < len(rows):
                trades[first].append(trade)
    return books, trades


def rename(session: Session, portfolio: Portfolio, before: Sequence[str], names: Mapping[str, str]) -> None:
    """Put the shadow's stored weights, which were in the order of `before`, into that of the portfolio's symbols."""
    places = [portfolio.symbols.index(names.get(symbol, symbol)) for symbol in before]
    for mark in session.scalars(of(portfolio.id)):
        mark.shadow_weights = np.bincount(places, np.frombuffer(mark.shadow_weights, DOUBLES)).astype(DOUBLES).tobytes()


def rework(session: Session, portfolio: Portfolio, version: DatasetVersion, opened: date, first: date) -> date:
    """Mark every date from `first` on, on this version's prices. Gives the first whose figures are new."""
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

    actions = datasets.actions_of(session, version)
    books, trades = held_at(session, portfolio, arrivals, actions)
    mandates = [
        row.mandate.renamed(names) if (names := new_names(actions, row.dataset_version or 0)) else row.mandate
        for row in portfolios.in_force(session, MandateVersion, portfolio, list(arrivals.values()))
    ]
    points = track(panel, portfolio.terms, opened, past, books, mandates, trades)
    rows = [
        point._asdict()
        | {
            "portfolio_id": portfolio.id,
            "arrival": arrivals[point.day],
            "shadow_weights": point.shadow_weights.astype(DOUBLES).tobytes(),
        }
        for point in points
    ]
    stale = delete(Mark).filter_by(portfolio_id=portfolio.id).where(Mark.day >= first)
    old = {
        day: figures for day, *figures in session.execute(stale.returning(Mark.day, Mark.value, Mark.shadow, Mark.full))
    }
    session.execute(insert(Mark), rows)
    changed = (p.day for p in points if not np.allclose(old.get(p.day, np.nan), [p.value, p.shadow, p.full], 1e-9))
    return min(changed, default=date.max)
