"""A fitted policy as it is stored: weights in safetensors, and everything else in JSON. Nothing is pickled."""

from dataclasses import dataclass
from datetime import date
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
from pydantic import BaseModel, ValidationError

from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.policy import Policy, Training
from trimtab_models.errors import InputError, describe_invalid
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

MANIFEST_FILE, WEIGHTS_FILE = "policy.json", "weights.safetensors"


class Manifest(BaseModel):
    """What a policy is, and what it was fitted on."""

    format: Literal[1]
    agent: str
    summary: str
    table: list[list[str]] | None = None
    config: dict[str, Any]
    seed: int
    terms: Terms
    mandate: Mandate
    symbols: list[str]
    trained_from: date
    trained_through: date
    code_version: str
    weights_sha256: str


@dataclass(frozen=True)
class Artifact:
    manifest_json: str
    weights: bytes

    @classmethod
    def pack(cls, policy: Policy, panel: Panel, training: Training) -> "Artifact":
        weights = safetensors.torch.save({name: tensor.contiguous() for name, tensor in policy.tensors.items()})
        manifest = Manifest(
            format=1,
            agent=policy.name,
            summary=policy.summary,
            table=policy.table,
            config=policy.config,
            seed=training.seed,
            terms=training.terms,
            mandate=training.mandate,
            symbols=list(panel.symbols),
            trained_from=panel.day(0),
            trained_through=panel.day(-1),
            code_version=code_version(),
            weights_sha256=sha256(weights).hexdigest(),
        )
        return cls(manifest.model_dump_json(indent=2), weights)

    @classmethod
    def read(cls, folder: Path) -> "Artifact":
        manifest = (folder / MANIFEST_FILE).read_text("utf-8", errors="replace")
        return cls(manifest, (folder / WEIGHTS_FILE).read_bytes())

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS_FILE).write_bytes(self.weights)
        (folder / MANIFEST_FILE).write_bytes(self.manifest_json.encode())

    @property
    def digest(self) -> str:
        """The manifest's SHA-256. The manifest holds the weights', so this covers both."""
        return sha256(self.manifest_json.encode()).hexdigest()

    @property
    def manifest(self) -> Manifest:
        try:
            return Manifest.model_validate_json(self.manifest_json)
        except ValidationError as error:
            raise InputError(f"{MANIFEST_FILE} cannot be read: {describe_invalid(error.errors())}") from None

    def load(self) -> Policy:
        manifest = self.manifest
        if sha256(self.weights).hexdigest() != manifest.weights_sha256:
            raise InputError(f"{WEIGHTS_FILE} is damaged: its SHA-256 is not the one recorded")
        try:
            return policy_class(manifest.agent)(safetensors.torch.load(self.weights), manifest.config)
        except ValidationError as error:
            raise InputError(f"{MANIFEST_FILE} has a bad config: {describe_invalid(error.errors())}") from None


@cache
def code_version() -> str:
    """The release, and a hash of the library's source that tells apart builds between releases."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"{version('trimtab')}+{sha256(b''.join(path.read_bytes() for path in sources)).hexdigest()[:12]}"
