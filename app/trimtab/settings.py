"""Settings, read from TRIMTAB_* environment variables."""

from pathlib import Path
from urllib.parse import quote

from pydantic import Field, FilePath, RedisDsn, Secret, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from trimtab_models.errors import InputError

DRIVERS = ("postgresql", "postgresql+psycopg", "sqlite")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRIMTAB_", env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    home: Path = Path("~/.trimtab")
    database_url: SecretStr | None = None
    database_password_file: FilePath | None = None
    broker_url: Secret[RedisDsn] | None = None
    broker_password_file: FilePath | None = None

    proposal_hours: float = Field(24, gt=0, le=24 * 366)
    model_timeout_seconds: float = Field(10, gt=0)
    job_timeout_seconds: float = Field(4 * 3600, gt=0)
    lease_seconds: float = Field(30, gt=0)
    upload_megabytes: float = Field(256, gt=0)

    @property
    def embedded_database(self) -> Path:
        return self.home.expanduser().resolve() / "trimtab.db"

    def database(self) -> URL:
        """With no URL set, SQLite in `home`, which only its owner may enter."""
        if not self.database_url:
            self.embedded_database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.embedded_database.touch(mode=0o600)
            return URL.create("sqlite", database=str(self.embedded_database))
        try:
            url = make_url(self.database_url.get_secret_value())
        except (ArgumentError, ValueError):
            url = None
        if url is None or url.drivername not in DRIVERS or url.database in (None, "", ":memory:"):
            raise InputError("TRIMTAB_DATABASE_URL must look like postgresql://user@host/name or sqlite:///file")
        return url.set(password=self.database_password_file.read_text().strip()) if self.database_password_file else url

    def broker(self) -> str | None:
        url = str(self.broker_url.get_secret_value()) if self.broker_url else None
        if url and self.broker_password_file:
            return url.replace("://", f"://:{quote(self.broker_password_file.read_text().strip(), safe='')}@", 1)
        return url
