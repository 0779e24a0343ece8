from enum import StrEnum


class Role(StrEnum):
    """Every role reads. None includes another: an admin is not a risk officer."""

    VIEWER = "viewer"
    MANAGER = "manager"
    RISK_OFFICER = "risk_officer"
    ADMIN = "admin"


GUARDED = frozenset({Role.RISK_OFFICER, Role.ADMIN})
"""Only the operator or the identity provider gives these, and only to a person whose credentials nobody else has."""
