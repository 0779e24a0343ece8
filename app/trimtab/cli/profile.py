"""Investors' profiles, from files of their holdings and trades."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from trimtab.cli.output import AsJson, emit, progress_bar, table

app = typer.Typer()

COLUMNS = {"Risk aversion": ".3g", "Growth target": "z.2%", "Benchmark weight": ".1%", "Cost aversion": ".3g"}


@app.command()
def profile(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="CSV, xlsx or Parquet, headed investor, date, symbol, holding and trade."),
    ],
    outlook: Annotated[Path, Option(help="A JSON file of each symbol's expected_return, volatility and correlations.")],
    benchmark_growth: Annotated[float, Option(help="The benchmark's growth in a year: 0.06 is 6%.")],
    years_left: Annotated[float, Option(help="How long the goal runs on after the last period.")],
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="Settles dates such as 01/02/2024.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, Option(help="Settles numbers such as 85,865.")] = None,
    sheet: Annotated[str | None, Option(help="Which sheet of a workbook, or * for all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Infer what investors want from their trades, and group them."""
    from pydantic import ConfigDict, TypeAdapter

    from trimtab_models.errors import InputError, some
    from trimtab_models.preferences.investor import Expectation, ProfileRequest, profile_investors
    from trimtab_models.preferences.records import read_records
    from trimtab_models.prices.files import File, Hints

    expectations = TypeAdapter(dict[str, Expectation], config=ConfigDict(title="outlook"))
    request = ProfileRequest(
        records=read_records(map(File.open, files), Hints(date_order, decimal, sheet=sheet)),
        outlook=expectations.validate_json(outlook.read_text("utf-8-sig", "replace")),
        benchmark_growth=benchmark_growth,
        years_left=years_left,
    )
    with progress_bar("Profiling") as progress:
        found = profile_investors(request, progress)
    reasons = [f"{investor}: {reason}" for investor, reason in found.unexplained.items()]
    if not found.profiles:
        raise InputError(f"no record shows a profile. {some(reasons, between=' ')}")
    numbers = {investor: number for number, group in enumerate(found.groups, 1) for investor in group.investors}
    rows = [
        [each.investor, str(numbers[each.investor])]
        + [
            f"{figure.value:{form}} ± {figure.standard_error:{form}}"
            for figure, form in zip(each.estimates, COLUMNS.values(), strict=True)
        ]
        for each in sorted(found.profiles, key=lambda each: numbers[each.investor])
    ]
    emit(
        as_json,
        found.model_dump(mode="json"),
        table(["Investor", "Group", *COLUMNS], rows, figures=True),
        "Each ± is one standard error, which takes the outlook, the benchmark and the years left as true.",
        *reasons,
    )
