"""Stores prices and signals, and gives them back as panels."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from functools import reduce
from threading import Lock

from cachetools import LRUCache, cached
from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.datasets import chunks
from trimtab.datasets.schemas import DatasetView, VersionView
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import fetch, take_turn
from trimtab.errors import UnavailableError
from trimtab_models.errors import InputError, listed
from trimtab_models.prices.actions import Action, Rename, Suspicion, mended, suspicions, unsettled
from trimtab_models.prices.notes import notes_on
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.reader import Reading, refuse_respellings
from trimtab_models.prices.signal_reader import SignalReading
from trimtab_models.prices.signal_updates import join_signals, signal_additions
from trimtab_models.prices.updates import overlay, update

EARLIEST_TIME_ZONE = timedelta(hours=14)
CACHED_CELLS = 30_000_000
MOST_SIGNAL_CELLS = 500_000_000
_ACTIONS = (
    select(DatasetVersion.actions).where(cast(DatasetVersion.actions, Text) != "[]").order_by(DatasetVersion.version)
)


def create_dataset(session: Session, *, actor: str, name: str, prices: Reading) -> Dataset:
    refuse_future("a price", prices.panel.day(-1))
    dataset = Dataset(id=clock.new_id("ds"), name=name, version=1)
    session.add(dataset)
    session.flush()
    version = _add_version(session, actor, dataset, previous_digest="", chunk=chunks.pack(prices.panel), whole=prices)
    audit.record(session, actor, "dataset.created", dataset.id, name=name, **version.model_dump())
    return dataset


def append_prices(session: Session, *, actor: str, dataset_id: str, prices: Reading, restate: bool = False) -> Dataset:
    """Make a new version that also holds these prices."""
    dataset = lock(session, dataset_id)
    previous = version_of(session, dataset.id, dataset.version)
    stored = panel_of(session, previous)
    earlier = actions_of(session, previous)
    cells, rescaled, restated = update(stored, mended(prices.panel, stored, earlier), restate)
    refuse_future("a price", cells.day(-1))
    panel = overlay([stored, cells])
    refuse_respellings(panel)
    _require_room_for_signals(panel)
    dataset.version += 1
    waiting = {(each.symbol, each.day) for each in unsettled(earlier)}
    suspected = [each for each in suspicions(stored, panel) if (each.symbol, each.day) not in waiting]
    findings = {
        "New assets, which no open portfolio trades": sorted(set(panel.symbols) - set(stored.symbols)),
        "History is rescaled, as after a dividend": [f"{symbol} (x{factor:g})" for symbol, factor in rescaled.items()],
        "Returns that are restated": restated,
        "Suspected splits, which block trading until confirmed or dismissed": list(map(str, suspected)),
    }
    whole = Reading(panel, prices.notes + listed(findings))
    version = _add_version(session, actor, dataset, previous.digest, chunks.pack(cells), whole, cells.day(0), suspected)
    added = {"prices": int(cells.priced.sum()), "first": cells.day(0), "last": cells.day(-1)}
    facts = {"added": added, "rescaled": rescaled, "restated": restated, "suspected_splits": suspected}
    audit.record(
        session, actor, f"dataset.{'restated' if restated else 'appended'}", dataset.id, **facts, **dict(version)
    )
    return dataset


def record(session: Session, actor: str, dataset: Dataset, action: Action, reason: str) -> Action:
    """Make a new version of a locked dataset. The portfolios are the caller's to change."""
    previous = version_of(session, dataset.id, dataset.version)
    stored = panel_of(session, previous)
    whole = Reading(action.applied_to(stored), [])
    # A new symbol often comes with a split.
    suspected = suspicions(action.history_in(stored), whole.panel) if isinstance(action, Rename) else []
    dataset.version += 1
    action = action.model_copy(update={"version": dataset.version})
    version = _add_version(
        session, actor, dataset, previous.digest, chunks.pack_action(action), whole, action.day, [action, *suspected]
    )
    audit.record(
        session, actor, f"asset.{action.kind}", dataset.id, reason=reason, digest=version.digest, **dict(action)
    )
    return action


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
    dataset = lock(session, dataset_id)
    previous = version_of(session, dataset.id, dataset.version)
    stored = panel_of(session, previous)
    added = signal_additions(stored.signals, signals.observations, lags, max_ages)
    change = [signal.summary(name) for name, signal in added.items()]
    for summary in change:
        refuse_future(f"a value of {summary.name}", summary.last)
    whole = Reading(stored.with_signals(join_signals([stored.signals, added])), signals.notes)
    _require_room_for_signals(whole.panel)
    dataset.version += 1
    version = _add_version(session, actor, dataset, previous.digest, chunks.pack_signals(added), whole)
    audit.record(session, actor, "dataset.signals_added", dataset.id, added=change, **version.model_dump())
    return dataset


def version_of(session: Session, dataset_id: str, version: int) -> DatasetVersion:
    return session.get_one(DatasetVersion, (dataset_id, version))


def latest(session: Session, dataset_id: str) -> DatasetVersion:
    return version_of(session, dataset_id, fetch(session, Dataset, dataset_id).version)


def actions_of(session: Session, version: DatasetVersion) -> list[Action]:
    """All up to this version, in order."""
    query = _ACTIONS.filter_by(dataset_id=version.dataset_id).where(DatasetVersion.version <= version.version)
    return [action for actions in session.scalars(query) for action in actions]


def suspected_splits(session: Session) -> list[tuple[Dataset, Suspicion]]:
    """Those that are still to be settled, in every dataset."""
    found: dict[Dataset, list[Action]] = defaultdict(list)
    for actions, dataset in session.execute(_ACTIONS.add_columns(Dataset).join(Dataset)):
        found[dataset] += actions
    return [(dataset, each) for dataset, actions in found.items() for each in unsettled(actions)]


def lock(session: Session, dataset_id: str) -> Dataset:
    """To make a new version. A row's lock would not do: readers pass a waiting writer, for as long as they overlap."""
    take_turn(session, f"dataset {fetch(session, Dataset, dataset_id).id}")
    return fetch(session, Dataset, dataset_id, lock=True)


def hold_latest(session: Session, dataset_id: str) -> int:
    """The number of the latest version, which stays the latest until the transaction ends."""
    take_turn(session, f"dataset {dataset_id}", shared=True)
    return session.execute(select(Dataset.version).filter_by(id=dataset_id)).scalar_one()


def _cells(panel: Panel) -> int:
    """Prices are three tables. A per-asset signal is two: its values, and what was known of them."""
    per_asset = (signal for signal in panel.signals.values() if signal.symbols)
    return panel.close.size + sum(signal.values.size + panel.close.size for signal in per_asset) // 3


_PANELS: LRUCache[tuple[str, int, object], Panel] = LRUCache(CACHED_CELLS, getsizeof=_cells)
_PANELS_LOCK = Lock()


def _key(version: DatasetVersion, symbols: object = None, outside: object = ()) -> tuple[str, int, object]:
    return version.dataset_id, version.version, (version.digest, symbols, outside)


def _forget_older(version: DatasetVersion) -> None:
    """Each day's prices are a new copy of all the history, so only the last two versions stay in memory."""
    with _PANELS_LOCK:
        for key in [key for key in _PANELS if key[0] == version.dataset_id and key[1] < version.version - 1]:
            del _PANELS[key]


@cached(_PANELS, key=lambda _, *given, **named: _key(*given, **named), lock=_PANELS_LOCK)
def panel_of(
    session: Session, version: DatasetVersion, symbols: tuple[str, ...] | None = None, outside: tuple[str, ...] = ()
) -> Panel:
    """A version's prices and signals, or those of some of its assets, checked against its digest.

    Each of `outside` gets a column with no prices.
    """
    if outside:
        return panel_of(session, version, symbols).widened(outside)
    if symbols:
        whole = panel_of(session, version)
        return whole if symbols == whole.symbols else whole.select(symbols)
    _forget_older(version)
    return load(session, version)


def load(session: Session, version: DatasetVersion) -> Panel:
    """From the stored bytes, past any cache."""
    query = select(DatasetVersion.chunk).filter_by(dataset_id=version.dataset_id).order_by(DatasetVersion.version)
    stored = session.scalars(query.limit(version.version)).all()
    if reduce(chunks.next_digest, stored, "") != version.digest:
        raise UnavailableError(f"the stored prices of {version.dataset_id} are damaged: restore them from a backup")
    return chunks.unpack(stored)


def view(session: Session, dataset: Dataset) -> DatasetView:
    version = version_of(session, dataset.id, dataset.version)
    suspected, fields = unsettled(actions_of(session, version)), dict(VersionView.model_validate(version))
    return DatasetView(id=dataset.id, name=dataset.name, suspected_splits=suspected, **fields)


def refuse_future(what: str, day: date) -> None:
    # A row dated in the future would make old data look fresh.
    if day > (clock.now() + EARLIEST_TIME_ZONE).date():
        raise InputError(f"there is {what} on {day}, which is in the future")


def _require_room_for_signals(panel: Panel) -> None:
    """However few its values, a per-asset signal is spread over every date and asset."""
    count = sum(bool(signal.symbols) for signal in panel.signals.values())
    if count * panel.close.size > MOST_SIGNAL_CELLS:
        raise InputError(
            f"{count} per-asset signals on {panel.close.size:,} prices are more than {MOST_SIGNAL_CELLS:,} cells"
        )


def _add_version(
    session: Session,
    actor: str,
    dataset: Dataset,
    previous_digest: str,
    chunk: bytes,
    whole: Reading,
    first: date | None = None,
    actions: Sequence[Action] = (),
) -> VersionView:
    """Its notes are of the prices from `first` on."""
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
        actions=[action.model_copy(update={"version": dataset.version}) for action in actions],
        notes=whole.notes + notes_on(panel, panel.row_from(first)),
        created_by=actor,
        created_at=clock.now(),
    )
    session.add(version)
    session.flush()
    # The next request need not put it together again from every chunk.
    if _cells(panel) <= CACHED_CELLS:
        with _PANELS_LOCK:
            _PANELS[_key(version)] = panel
    _forget_older(version)
    return VersionView.model_validate(version)
