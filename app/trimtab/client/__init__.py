"""A typed client of the REST API.

Its answers are the service's own schemas. Some of those import pandas or torch, so each part loads on first use.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Self

from trimtab.client.connection import Connection
from trimtab.client.errors import ApiError, JobFailedError, NoAnswerError

if TYPE_CHECKING:
    from trimtab.client.datasets import Datasets
    from trimtab.client.halts import Halts
    from trimtab.client.history import History
    from trimtab.client.jobs import Jobs
    from trimtab.client.models import Models
    from trimtab.client.portfolios import Portfolios
    from trimtab.client.proposals import Proposals

__all__ = ["ApiError", "Client", "JobFailedError", "NoAnswerError"]


class Client(Connection):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def datasets(self) -> "Datasets":
        from trimtab.client.datasets import Datasets

        return Datasets(self)

    @cached_property
    def portfolios(self) -> "Portfolios":
        from trimtab.client.portfolios import Portfolios

        return Portfolios(self)

    @cached_property
    def jobs(self) -> "Jobs":
        from trimtab.client.jobs import Jobs

        return Jobs(self)

    @cached_property
    def models(self) -> "Models":
        from trimtab.client.models import Models

        return Models(self)

    @cached_property
    def proposals(self) -> "Proposals":
        from trimtab.client.proposals import Proposals

        return Proposals(self)

    @cached_property
    def halts(self) -> "Halts":
        from trimtab.client.halts import Halts

        return Halts(self)

    @cached_property
    def history(self) -> "History":
        from trimtab.client.history import History

        return History(self)
