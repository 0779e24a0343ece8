from trimtab.db import Database
from trimtab.settings import Settings


def propose_due(database: Database, settings: Settings) -> None:
    pass
