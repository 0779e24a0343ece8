"""The library's one error for bad input, and how its causes are worded."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any


class InputError(ValueError):
    """The caller's data or settings cannot be used. The message names the cause."""


def some(names: Iterable[str], most: int = 5, between: str = ", ") -> str:
    """The first few names, and a count of the rest."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return between.join(names[:most]) + rest


def listed(findings: Mapping[str, Collection[str]], most: int = 12) -> list[str]:
    """A sentence for each finding that has any cases."""
    return [f"{finding}: {some(cases, most)}." for finding, cases in findings.items() if cases]


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors on one line, without the offending input."""
    causes = ((".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")) for error in errors)
    return some((f"{field:.200}: {cause:.500}" if field else cause for field, cause in causes), 20, "; ")
