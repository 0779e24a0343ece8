"""Reads a mandate's groups from a table."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from trimtab_models.errors import InputError, describe_invalid, listed, some
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.statements import SYMBOL, Spellings
from trimtab_models.prices.cells import MISSING
from trimtab_models.prices.files import File, Hints, Text, read_each
from trimtab_models.prices.records import Records

LABELS = ("group", "sector", "gicssector", "industry", "region", "country", "assetclass", "category", "issuer")
FIELDS = {
    "symbol": SYMBOL,
    "any label": LABELS,
    "min": ("min", "minimum", "minweight", "floor"),
    "max": ("max", "maximum", "maxweight", "cap", "limit"),
    **{label: (label,) for label in LABELS},
}


def with_groups(mandate: Mandate, file: File, symbols: Collection[str], hints: Hints) -> tuple[Mandate, list[str]]:
    """The mandate with the table's groups added or replaced, and notes. An end that the table omits stays as it was."""
    groups: dict[str, dict[str, Any]] = defaultdict(lambda: {"symbols": []})
    spellings, strangers = Spellings(symbols), []

    labels = {" ".join(name.casefold().split()): name for name in mandate.groups}

    def read(text: Text) -> None:
        records = Records(text, FIELDS, ("symbol", "any label"), hints.decimal)
        columns = [label for label in LABELS if label in records.positions]
        if len(columns) > 1 and records.positions.keys() & {"min", "max"}:
            raise InputError(f"min and max could be those of {some(columns)}: keep one of these columns")
        ends = records.numbers("min", "max", percent=True)
        for column in columns:
            rows = zip(records.lines, records.texts("symbol"), records.texts(column), *ends, strict=True)
            for line, symbol, label, *own in rows:
                if not (known := spellings.of(symbol)):
                    strangers.append(symbol)
                elif label.lower() not in MISSING or label == "NA":
                    label = label if len(columns) == 1 else f"{column}: {label}"
                    group = groups[labels.setdefault(" ".join(label.casefold().split()), label)]
                    group["symbols"] = sorted({*group["symbols"], known})
                    for name, end in zip(("min", "max"), own, strict=True):
                        if end is not None and group.setdefault(name, float(end)) != float(end):
                            raise InputError(f"line {line}: {label} has two values of {name}")

    read_each([file], hints, read)
    if not groups:
        raise InputError(f"{file.name}: it puts none of the portfolio's symbols into a group")
    before = mandate.model_dump()
    merged = before["groups"] | {name: before["groups"].get(name, {}) | group for name, group in groups.items()}
    try:
        mandate = Mandate.model_validate(before | {"groups": merged})
    except ValidationError as error:
        raise InputError(f"{file.name}: {describe_invalid(error.errors())} (write 25% or 0.25)") from None
    findings = {
        "Not in the portfolio, and left out of the groups": list(dict.fromkeys(filter(None, strangers))),
        "In none of the table's groups": sorted(
            set(symbols).difference(*(each["symbols"] for each in groups.values()))
        ),
        "Groups with no limit": [
            name for name in groups if (mandate.groups[name].min, mandate.groups[name].max) == (0, 1)
        ],
    }
    return mandate, listed(findings)
