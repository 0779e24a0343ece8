from typing import Annotated

from fastapi import APIRouter, Form
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.auth.dependencies import Anyone, Manager
from trimtab.datasets import service
from trimtab.datasets.schemas import DatasetView, VersionView
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import fetch
from trimtab.idempotency import Once
from trimtab.uploads import Uploaded
from trimtab.web import Db, Name, Page, Paged
from trimtab_models.prices.reader import read_prices
from trimtab_models.prices.signal_reader import read_signals

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.post("", status_code=201)
def create_dataset(
    name: Annotated[Name, Form(examples=["US sectors"])], user: Manager, upload: Uploaded, once: Once
) -> DatasetView:
    """Upload prices as a new dataset: wide, long, or one asset to a file."""
    prices = read_prices(upload.files, upload.hints)

    def create(session: Session) -> DatasetView:
        return service.view(session, service.create_dataset(session, actor=user.name, name=name, prices=prices))

    return once([name, upload.identity], DatasetView, create)


@router.post("/{dataset_id}/prices", status_code=201)
def append_prices(
    dataset_id: str,
    user: Manager,
    upload: Uploaded,
    once: Once,
    restate: Annotated[bool, Form(description="Replace stored prices whose returns differ from these.")] = False,
) -> DatasetView:
    """Add prices, as a new version. Rows that overlap stored ones must show the same returns, unless restated."""
    prices = read_prices(upload.files, upload.hints)

    def append(session: Session) -> DatasetView:
        dataset = service.append_prices(session, actor=user.name, dataset_id=dataset_id, prices=prices, restate=restate)
        return service.view(session, dataset)

    return once([upload.identity, restate], DatasetView, append)


@router.post("/{dataset_id}/signals", status_code=201)
def append_signals(
    dataset_id: str,
    user: Manager,
    upload: Uploaded,
    once: Once,
    database: Db,
    lag_days: Annotated[
        list[Name] | None,
        Form(description="`DAYS` or `NAME=DAYS` from a value's date until it is known. A new signal needs it."),
    ] = None,
    max_age_days: Annotated[
        list[Name] | None,
        Form(description="`DAYS` or `NAME=DAYS` for which a known value stays current. By default, from its spacing."),
    ] = None,
) -> DatasetView:
    """Add signals, or observations to stored ones, as a new version. Stored values and lags never change."""
    with database.read() as session:
        symbols = service.view(session, fetch(session, Dataset, dataset_id)).assets
    signals, lags, max_ages = read_signals(upload.files, symbols, upload.hints), lag_days or [], max_age_days or []

    def append(session: Session) -> DatasetView:
        dataset = service.append_signals(
            session, actor=user.name, dataset_id=dataset_id, signals=signals, lags=lags, max_ages=max_ages
        )
        return service.view(session, dataset)

    return once([upload.identity, lags, max_ages], DatasetView, append)


@router.get("")
def list_datasets(_: Anyone, database: Db, paging: Paged) -> Page[DatasetView]:
    with database.read() as session:
        return paging.of(session, select(Dataset), Dataset.id, lambda dataset: service.view(session, dataset))


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, _: Anyone, database: Db) -> DatasetView:
    with database.read() as session:
        return service.view(session, fetch(session, Dataset, dataset_id))


@router.get("/{dataset_id}/versions")
def list_dataset_versions(dataset_id: str, _: Anyone, database: Db, paging: Paged) -> Page[VersionView]:
    with database.read() as session:
        query = select(DatasetVersion).filter_by(dataset_id=fetch(session, Dataset, dataset_id).id)
        return paging.of(session, query, DatasetVersion.version, VersionView.model_validate)
