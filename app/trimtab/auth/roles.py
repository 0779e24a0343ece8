from enum import StrEnum


class Role(StrEnum):
    """Every role reads. None includes another: an admin is not a risk officer."""

    VIEWER = "viewer"
    MANAGER = "manager"
    RISK_OFFICER = "risk_officer"
    ADMIN = "admin"
