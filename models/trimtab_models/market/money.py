"""Decimal amounts, as they cross the edges: orders, cash and fills."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field, PlainSerializer


def plain(amount: Decimal) -> str:
    """Without an exponent or trailing zeros: 100, never 1E+2 or 100.00."""
    return format(amount.normalize() + 0, "f")


def exact(number: float) -> Decimal:
    """The decimal that a float was written as: 0.1, not 0.1000000000000000055."""
    return Decimal(repr(float(number)))


Amount = Annotated[Decimal, PlainSerializer(plain, return_type=str, when_used="json")]
"""Money or a quantity. It travels in JSON as a string, so that no digit is lost."""

NonNegative = Annotated[Amount, Field(ge=0, le=10**15, decimal_places=30)]
Positive = Annotated[Amount, Field(ge=Decimal("1e-12"), le=10**15, decimal_places=30)]

ENDLESS = Decimal("Infinity")
