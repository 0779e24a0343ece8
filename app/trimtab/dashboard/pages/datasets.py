"""Prices and signals."""

from sqlalchemy import select

from trimtab.dashboard.files import files, upload
from trimtab.dashboard.inputs import Input, Several, Tick
from trimtab.dashboard.screens import MANAGER, Context, Done, Post, Visit, screen
from trimtab.datasets import routes, service
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import fetch
from trimtab.portfolios.tables import Portfolio

LAYOUTS = "Wide, long, or one asset to a file. CSV, gzipped CSV, a workbook or Parquet."


@screen("/datasets", "datasets.html")
def datasets(visit: Visit) -> Context:
    session = visit.session
    page = visit.paging.of(session, select(Dataset), Dataset.id, lambda each: (each, service.latest(session, each.id)))
    return {"page": page}


@datasets.action(MANAGER, Input("name", "Name", required=True), *files("Prices", LAYOUTS))
def create(post: Post) -> Done:
    made = routes.create_dataset(post.form.values()["name"], post.user, upload(post), post.once)
    return Done(f"Read {len(made.assets)} assets on {made.dates:,} dates. Check them below.", f"/datasets/{made.id}")


@screen("/datasets/{id}", "dataset.html")
def dataset(visit: Visit) -> Context:
    session = visit.session
    versions = select(DatasetVersion).filter_by(dataset_id=visit.id)
    return {
        "dataset": service.view(session, fetch(session, Dataset, visit.id)),
        "page": visit.paging.of(session, versions, DatasetVersion.version, lambda version: version),
        "holders": session.scalars(select(Portfolio).filter_by(dataset_id=visit.id).order_by(Portfolio.name)).all(),
    }


@dataset.action(
    MANAGER,
    *files("New prices", "Rows that overlap stored ones must show the same returns."),
    Tick("restate", "Restate: replace the stored prices that differ from these.", when_asked=True),
)
def append(post: Post) -> Done:
    made = routes.append_prices(post.id, post.user, upload(post), post.once, post.form.values()["restate"])
    return Done(f"The prices now reach {made.last}, as version {made.version}.")


@dataset.action(
    MANAGER,
    *files("Signals", "Dated values, for the market or for each asset."),
    Several("lag_days", "Days until a value is known", "DAYS, or NAME=DAYS with commas. A new signal needs it."),
    Several("max_age_days", "Days for which it stays current", "The same. By default, from its spacing."),
)
def add_signals(post: Post) -> Done:
    days = map(post.form.values().get, ("lag_days", "max_age_days"))
    made = routes.append_signals(post.id, post.user, upload(post), post.once, post.database, *days)
    return Done(f"The signals are stored, as version {made.version}.")
