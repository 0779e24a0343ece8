"""Stores prices and signals, and gives them back as panels."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import reduce
from threading import Lock

from cachetools import LRUCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.datasets import chunks
from trimtab.datasets.schemas import DatasetView, VersionView
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import fetch
from trimtab.errors import UnavailableError
from trimtab_models.errors import InputError
from trimtab_models.prices.notes import notes_on
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.reader import Reading, refuse_respellings
from trimtab_models.prices.signal_reader import SignalReading
from trimtab_models.prices.signal_updates import join_signals, signal_additions
from trimtab_models.prices.updates import additions, overlay

EARLIEST_TIME_ZONE = timedelta(hours=14)
CACHED_CELLS = 30_000_000


def create_dataset(session: Session, *, actor: str, name: str, prices: Reading) -> Dataset:
    _refuse_future("a price", prices.panel.day(-1))
    dataset = Dataset(id=clock.new_id("ds"), name=name, version=1)
    session.add(dataset)
    session.flush()
    version = _add_version(session, actor, dataset, previous_digest="", chunk=chunks.pack(prices.panel), whole=prices)
    audit.record(session, actor, "dataset.created", dataset.id, name=name, **version.model_dump())
    return dataset


def append_prices(session: Session, *, actor: str, dataset_id: str, prices: Reading) -> Dataset:
    """Make a new version that also holds these prices."""
    dataset = fetch(session, Dataset, dataset_id, lock=True)
    previous = version_of(session, dataset.id, dataset.version)
    stored = panel_of(session, previous)
    added = additions(stored, prices.panel)
    _refuse_future("a price", added.day(-1))
    whole = Reading(overlay([stored, added]), prices.notes)
    refuse_respellings(whole.panel)
    dataset.version += 1
    version = _add_version(session, actor, dataset, previous.digest, chunks.pack(added), whole)
    # The next proposal need not put it together again from every chunk.
    if _cells(whole.panel) <= CACHED_CELLS:
        with _PANELS_LOCK:
            _PANELS[version.digest, None] = whole.panel
    change = {"prices": int(added.priced.sum()), "first": added.day(0), "last": added.day(-1)}
    audit.record(session, actor, "dataset.appended", dataset.id, added=change, **version.model_dump())
    return dataset


def append_signals(
    session: Session,
    *,
    actor: str,
    dataset_id: str,
    signals: SignalReading,
    lags: Sequence[str],
    max_ages: Sequence[str],
) -> Dataset:
    """Make a new version that also holds these observations."""
    dataset = fetch(session, Dataset, dataset_id, lock=True)
    previous = version_of(session, dataset.id, dataset.version)
    stored = panel_of(session, previous)
    added = signal_additions(stored.signals, signals.observations, lags, max_ages)
    change = [signal.summary(name) for name, signal in added.items()]
    for summary in change:
        _refuse_future(f"a value of {summary.name}", summary.last)
    whole = Reading(stored.with_signals(join_signals([stored.signals, added])), signals.notes)
    dataset.version += 1
    version = _add_version(session, actor, dataset, previous.digest, chunks.pack_signals(added), whole)
    audit.record(session, actor, "dataset.signals_added", dataset.id, added=change, **version.model_dump())
    return dataset


def version_of(session: Session, dataset_id: str, version: int) -> DatasetVersion:
    return session.get_one(DatasetVersion, (dataset_id, version))


def hold_latest(session: Session, dataset_id: str) -> int:
    """The number of the latest version, which stays the latest until the transaction ends."""
    number = select(Dataset.version).filter_by(id=dataset_id).with_for_update(read=True)
    return session.execute(number).scalar_one()


def _cells(panel: Panel) -> int:
    """Prices are three tables. A per-asset signal is two: its values, and what was known of them."""
    per_asset = (signal for signal in panel.signals.values() if signal.symbols)
    return panel.close.size + sum(signal.values.size + panel.close.size for signal in per_asset) // 3


_PANELS: LRUCache[tuple[str, tuple[str, ...] | None], Panel] = LRUCache(CACHED_CELLS, getsizeof=_cells)
_PANELS_LOCK = Lock()


@cached(_PANELS, key=lambda _, version, symbols=None: (version.digest, symbols), lock=_PANELS_LOCK)
def panel_of(session: Session, version: DatasetVersion, symbols: tuple[str, ...] | None = None) -> Panel:
    """A version's prices and signals, or those of some of its assets, checked against its digest."""
    if symbols:
        whole = panel_of(session, version)
        return whole if symbols == whole.symbols else whole.select(symbols)
    query = select(DatasetVersion.chunk).filter_by(dataset_id=version.dataset_id).order_by(DatasetVersion.version)
    stored = session.scalars(query.limit(version.version)).all()
    if reduce(chunks.next_digest, stored, "") != version.digest:
        raise UnavailableError(f"the stored prices of {version.dataset_id} are damaged: restore them from a backup")
    return chunks.unpack(stored)


def view(session: Session, dataset: Dataset) -> DatasetView:
    latest = VersionView.model_validate(version_of(session, dataset.id, dataset.version))
    return DatasetView(id=dataset.id, name=dataset.name, **dict(latest))


def _refuse_future(what: str, day: date) -> None:
    # A row dated in the future would make old data look fresh.
    if day > (clock.now() + EARLIEST_TIME_ZONE).date():
        raise InputError(f"there is {what} on {day}, which is in the future")


def _add_version(
    session: Session, actor: str, dataset: Dataset, previous_digest: str, chunk: bytes, whole: Reading
) -> VersionView:
    panel = whole.panel
    version = DatasetVersion(
        dataset_id=dataset.id,
        version=dataset.version,
        chunk=chunk,
        digest=chunks.next_digest(previous_digest, chunk),
        assets=list(panel.symbols),
        dates=len(panel),
        first=panel.day(0),
        last=panel.day(-1),
        periods_per_year=panel.periods_per_year,
        signals=[signal.summary(name) for name, signal in panel.signals.items()],
        notes=whole.notes + notes_on(panel),
        created_by=actor,
        created_at=clock.now(),
    )
    session.add(version)
    session.flush()
    return VersionView.model_validate(version)
