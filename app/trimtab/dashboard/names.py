"""What pages call portfolios and datasets."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.dashboard.inputs import Choice
from trimtab.datasets.tables import Dataset
from trimtab.portfolios.tables import MandateVersion, Portfolio

WHICH_PORTFOLIO = Choice("portfolio_id", "Portfolio", empty="All portfolios")


class Named(NamedTuple):
    id: str
    name: str
    paper: bool


def portfolios_by_id(session: Session) -> dict[str, Named]:
    """In the order of their names."""
    current = (MandateVersion.portfolio_id == Portfolio.id) & (MandateVersion.version == Portfolio.mandate_version)
    rows = session.execute(select(Portfolio.id, Portfolio.name, MandateVersion.mandate).join(MandateVersion, current))
    return {row.id: Named(row.id, row.name, row.mandate.paper) for row in sorted(rows, key=lambda x: x.name.casefold())}


def names_of(session: Session, table: type[Portfolio | Dataset]) -> dict[str, str]:
    """For a choice. Namesakes are told apart by the ends of their ids."""
    rows = sorted(session.execute(select(table.id, table.name)), key=lambda row: row.name.casefold())
    uses = Counter(row.name for row in rows)
    return {row.id: row.name if uses[row.name] == 1 else f"{row.name} (…{row.id[-4:]})" for row in rows}
