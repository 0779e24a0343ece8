from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from trimtab.cli.desk.calling import Reading, connected, dataset_id
from trimtab.cli.desk.showing import columns, show
from trimtab.cli.options import grouped
from trimtab.cli.output import AsJson

if TYPE_CHECKING:
    from trimtab.datasets.schemas import DatasetView

app = typer.Typer(help="Upload prices to the service, and add to them.", no_args_is_help=True)

Files = Annotated[list[Path], Argument(metavar="FILE...", help="CSV, xlsx or Parquet.")]


@app.command()
@grouped
def upload(name: str, files: Files, reading: Reading, as_json: AsJson = False) -> None:
    """Make a new dataset."""
    with connected() as client:
        _show(client.datasets.upload(name, *files, **reading.hints), as_json)


@app.command()
@grouped
def append(
    dataset: Annotated[str, Argument(help="Its id or its name.")],
    files: Files,
    reading: Reading,
    restate: Annotated[bool, Option("--restate", help="Replace stored prices that differ from these.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add prices, as a new version."""
    with connected() as client:
        _show(client.datasets.append(dataset_id(client, dataset), *files, restate=restate, **reading.hints), as_json)


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """Show every dataset."""
    with connected() as client:
        found = list(client.datasets.list())
    rows = [(each.id, each.name, each.version, len(each.assets), each.first, each.last) for each in found]
    show(as_json, found, *columns("Dataset|Name|>Version|>Assets|First|Last", rows, "There are no datasets."))


def _show(dataset: "DatasetView", as_json: bool) -> None:
    span = f"{len(dataset.assets)} assets, from {dataset.first} to {dataset.last}"
    splits = (f"Suspected split, which blocks trading: {each}" for each in dataset.suspected_splits)
    show(
        as_json, dataset, f"{dataset.name} ({dataset.id}), version {dataset.version}: {span}.", *dataset.notes, *splits
    )
