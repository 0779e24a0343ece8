"""Settings, read from TRIMTAB_* environment variables."""

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from trimtab.settings.jobs import Jobs
from trimtab.settings.limits import Limits
from trimtab.settings.notifications import Notifications
from trimtab.settings.sign_in import SignIn
from trimtab.settings.stores import Stores


class Settings(Stores, Jobs, Limits, SignIn, Notifications):
    model_config = SettingsConfigDict(env_prefix="TRIMTAB_", env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    proposal_hours: float = Field(24, gt=0, le=24 * 366)
    model_timeout_seconds: float = Field(10, gt=0)
