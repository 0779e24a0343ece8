from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import make_url, text

from tests.desk import ok, refusal
from trimtab import schema
from trimtab.columns import Base
from trimtab.db import Database
from trimtab_models.errors import InputError


def test_the_migrations_build_the_tables_that_the_code_declares(database):
    with database.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_services_that_start_together_migrate_once(request, tmp_path, engine):
    url = (
        f"sqlite:///{tmp_path}/new.db"
        if engine == "sqlite"
        else request.getfixturevalue("new_postgres")("template0")[0]
    )
    databases = [Database(make_url(url)) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(schema.migrate, databases))
    assert schema.is_current(databases[0])
    for database in databases:
        database.engine.dispose()


def test_a_later_releases_database_is_left_alone_and_not_ready(desk, database):
    ok(desk.nobody.get("/readyz"))
    with database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    refusal(desk.nobody.get("/readyz"), 503)
    ok(desk.nobody.get("/healthz"))
    with pytest.raises(InputError, match="later release"):
        schema.migrate(database)
