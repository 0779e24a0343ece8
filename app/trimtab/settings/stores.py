"""Where the data, the keys and the broker are."""

from pathlib import Path
from urllib.parse import quote

from pydantic import FilePath, RedisDsn, Secret, SecretStr
from pydantic_settings import BaseSettings
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from trimtab_models.errors import InputError

DRIVERS = ("postgresql", "postgresql+psycopg", "sqlite")


class Stores(BaseSettings):
    home: Path = Path("~/.trimtab")
    database_url: SecretStr | None = None
    database_password_file: FilePath | None = None
    broker_url: Secret[RedisDsn] | None = None
    broker_password_file: FilePath | None = None

    @property
    def embedded_database(self) -> Path:
        return self.home.expanduser().resolve() / "trimtab.db"

    @property
    def keys_folder(self) -> Path:
        """Replicas share it, and a backup holds every file in it."""
        return self.home.expanduser().resolve() / "keys"

    @property
    def signing_key_file(self) -> Path:
        return self.keys_folder / "audit.pem"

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
        # The rest of the password would be taken for the host, and be shown in every error.
        if url.host and "@" in f"{url.host}{url.database}":
            raise InputError("TRIMTAB_DATABASE_URL has an @ in its password: write it as %40")
        return url.set(password=self.database_password_file.read_text().strip()) if self.database_password_file else url

    def broker(self) -> str | None:
        url = str(self.broker_url.get_secret_value()) if self.broker_url else None
        if url and self.broker_password_file:
            return url.replace("://", f"://:{quote(self.broker_password_file.read_text().strip(), safe='')}@", 1)
        return url
