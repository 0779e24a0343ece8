from collections.abc import Iterator, Mapping
from datetime import date
from typing import Literal, Unpack

from trimtab.books.schemas import ReconciliationView
from trimtab.client.connection import File, Hints, Number, Part, at, once
from trimtab.portfolios.schemas import PortfolioView
from trimtab.schedules.schemas import ScheduleView
from trimtab_models.prices.calendar import Rebalance


class Portfolios(Part):
    def open(
        self,
        name: str,
        dataset_id: str,
        *,
        cash: Number,
        positions: Mapping[str, Number] = {},
        mandate: Mapping[str, object] = {},
        key: str | None = None,
        **more: object,
    ) -> PortfolioView:
        """`more` may give `symbols`, `terms` and `outside`."""
        body = {"name": name, "dataset_id": dataset_id, "cash": cash, "positions": positions, "mandate": mandate}
        return self.api.post(PortfolioView, "portfolios", body | more, once(key))

    def get(self, portfolio_id: str) -> PortfolioView:
        return self.api.get(PortfolioView, at("portfolios", portfolio_id))

    def list(self) -> Iterator[PortfolioView]:
        return self.api.pages(PortfolioView, "portfolios")

    def change_mandate(
        self, portfolio_id: str, limits: Mapping[str, object], *, reason: str, version: int | None = None
    ) -> PortfolioView:
        """The limits that are not named stay. A `version` must still be the current one."""
        body = {"mandate": limits, "reason": reason, "version": version}
        return self.api.post(PortfolioView, at("portfolios", portfolio_id, "mandate"), body)

    def book_cash(
        self,
        portfolio_id: str,
        kind: Literal["income", "fee", "deposit", "withdrawal"],
        amount: Number,
        *,
        reason: str,
        key: str | None = None,
        **more: object,
    ) -> PortfolioView:
        """`more` may give `reserve_id` and `confirmed`."""
        body = {"kind": kind, "amount": amount, "reason": reason} | more
        return self.api.post(PortfolioView, at("portfolios", portfolio_id, "cash"), body, once(key))

    def reconcile(
        self,
        portfolio_id: str,
        file: File,
        *,
        as_of: date | None = None,
        account: str | None = None,
        **hints: Unpack[Hints],
    ) -> ReconciliationView:
        """Compare the books with a broker's file of positions. Nothing changes until it is applied."""
        path, form = at("portfolios", portfolio_id, "reconciliations"), {"as_of": as_of, "account": account, **hints}
        return self.api.upload(ReconciliationView, path, [file], form, once(None))

    def apply_reconciliation(
        self, reconciliation_id: str, *, reason: str, confirmed: bool = False
    ) -> ReconciliationView:
        path = at("reconciliations", reconciliation_id, "apply")
        return self.api.post(ReconciliationView, path, {"reason": reason, "confirmed": confirmed}, once(None))

    def schedule(self, portfolio_id: str) -> ScheduleView:
        return self.api.get(ScheduleView, at("portfolios", portfolio_id, "schedule"))

    def set_schedule(
        self, portfolio_id: str, *, reason: str, rebalance: Rebalance | None = None, drift_band: float | None = None
    ) -> ScheduleView:
        """It replaces the schedule. With neither a rhythm nor a band, proposals are made only on request."""
        body = {"reason": reason, "rebalance": rebalance, "drift_band": drift_band}
        return self.api.post(ScheduleView, at("portfolios", portfolio_id, "schedule"), body, once(None))
