from collections.abc import Iterator
from typing import Unpack

from trimtab.client.connection import File, Hints, Part, at, once
from trimtab.datasets.schemas import DatasetView


class Datasets(Part):
    def upload(self, name: str, *files: File, key: str | None = None, **hints: Unpack[Hints]) -> DatasetView:
        return self.api.upload(DatasetView, "datasets", files, {"name": name, **hints}, once(key))

    def append(
        self, dataset_id: str, *files: File, restate: bool = False, key: str | None = None, **hints: Unpack[Hints]
    ) -> DatasetView:
        """Add prices, as a new version."""
        path = at("datasets", dataset_id, "prices")
        return self.api.upload(DatasetView, path, files, {"restate": restate, **hints}, once(key))

    def get(self, dataset_id: str) -> DatasetView:
        return self.api.get(DatasetView, at("datasets", dataset_id))

    def list(self) -> Iterator[DatasetView]:
        return self.api.pages(DatasetView, "datasets")
