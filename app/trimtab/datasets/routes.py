from hashlib import sha256
from typing import Annotated

from fastapi import APIRouter, Depends, File, Form, UploadFile
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.auth.dependencies import Anyone, Manager
from trimtab.datasets import service
from trimtab.datasets.schemas import DatasetView, VersionView
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import fetch
from trimtab.idempotency import Once
from trimtab.web import Db, Name, Page, Paged
from trimtab_models.prices.cells import DateOrder, DecimalMark
from trimtab_models.prices.quotes import Hints, PriceFile
from trimtab_models.prices.reader import read_prices
from trimtab_models.prices.signal_reader import read_signals

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

DateOrderField = Annotated[DateOrder | None, Form(description="Settles dates such as 01/02/2024.")]
DecimalField = Annotated[DecimalMark | None, Form(description="Settles numbers such as 85,865.")]


class Upload:
    """Uploaded files, read before any lock is taken."""

    def __init__(
        self,
        _: Manager,
        files: Annotated[list[UploadFile], File(description="CSV files: wide, long, or one asset each.")],
        date_order: DateOrderField = None,
        decimal: DecimalField = None,
        price_column: Annotated[Name | None, Form(description="The header of the price, if it is unusual.")] = None,
    ) -> None:
        read, digests = _contents(files)
        hints = Hints(date_order, decimal, price_column)
        self.prices = read_prices(read, hints)
        self.identity = [hints, digests]


class SignalUpload:
    """Uploaded signal files, read before any lock is taken."""

    def __init__(
        self,
        _: Manager,
        dataset_id: str,
        database: Db,
        files: Annotated[list[UploadFile], File(description="CSV files: a column per signal or per asset, or long.")],
        lag_days: Annotated[
            list[Name] | None,
            Form(description="`DAYS` or `NAME=DAYS` from a value's date until it is known. A new signal needs it."),
        ] = None,
        max_age_days: Annotated[
            list[Name] | None,
            Form(
                description="`DAYS` or `NAME=DAYS` for which a known value stays current. By default, from its spacing."
            ),
        ] = None,
        date_order: DateOrderField = None,
        decimal: DecimalField = None,
    ) -> None:
        with database.read() as session:
            symbols = service.view(session, fetch(session, Dataset, dataset_id)).assets
        read, digests = _contents(files)
        hints = Hints(date_order, decimal)
        self.signals, self.lags, self.max_ages = read_signals(read, symbols, hints), lag_days or [], max_age_days or []
        self.identity = [hints, digests, self.lags, self.max_ages]


def _contents(files: list[UploadFile]) -> tuple[list[PriceFile], list[tuple[str, str]]]:
    """The files, and each one's name and digest."""
    read = [PriceFile(file.filename or "upload", file.file.read()) for file in files]
    return read, [(file.name, sha256(file.content).hexdigest()) for file in read]


@router.post("", status_code=201)
def create_dataset(
    name: Annotated[Name, Form(examples=["US sectors"])],
    upload: Annotated[Upload, Depends()],
    user: Manager,
    once: Once,
) -> DatasetView:
    """Upload prices as a new dataset."""

    def create(session: Session) -> DatasetView:
        return service.view(session, service.create_dataset(session, actor=user.name, name=name, prices=upload.prices))

    return once([name, upload.identity], DatasetView, create)


@router.post("/{dataset_id}/prices", status_code=201)
def append_prices(dataset_id: str, upload: Annotated[Upload, Depends()], user: Manager, once: Once) -> DatasetView:
    """Add prices, as a new version. Rows that overlap stored ones must show the same returns."""

    def append(session: Session) -> DatasetView:
        dataset = service.append_prices(session, actor=user.name, dataset_id=dataset_id, prices=upload.prices)
        return service.view(session, dataset)

    return once(upload.identity, DatasetView, append)


@router.post("/{dataset_id}/signals", status_code=201)
def append_signals(
    dataset_id: str, upload: Annotated[SignalUpload, Depends()], user: Manager, once: Once
) -> DatasetView:
    """Add signals, or observations to stored ones, as a new version. Stored values and lags never change."""

    def append(session: Session) -> DatasetView:
        dataset = service.append_signals(
            session,
            actor=user.name,
            dataset_id=dataset_id,
            signals=upload.signals,
            lags=upload.lags,
            max_ages=upload.max_ages,
        )
        return service.view(session, dataset)

    return once(upload.identity, DatasetView, append)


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
