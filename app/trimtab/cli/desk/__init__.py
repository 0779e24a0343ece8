"""The desk's daily steps, as commands that call a running service."""

import typer

from trimtab.cli.desk import datasets, halts, history, models, orders, portfolios, proposals

app = typer.Typer()
for part in (proposals, orders, history, halts):
    app.add_typer(part.app)
app.add_typer(datasets.app, name="dataset")
app.add_typer(portfolios.app, name="portfolio")
app.add_typer(models.app, name="model")
app.add_typer(models.jobs, name="job")
