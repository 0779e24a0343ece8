"""Sets registered models side by side."""

from typing import Annotated

from fastapi import Query
from pydantic import Field
from sqlalchemy.orm import Session

from trimtab.db import fetch
from trimtab.registry.schemas import ModelSummary
from trimtab.registry.tables import Model
from trimtab.web import Name
from trimtab_models.errors import InputError
from trimtab_models.evidence.comparison import Comparison, Tested, compare

MOST_MODELS = 8
ModelIds = Annotated[list[Name], Query(alias="model_id", default_factory=list, description="Two to eight.")]


class ModelComparison(Comparison):
    models: list[ModelSummary]
    notes: list[str] = Field(description="In what the tests were not alike.")


def compare_models(session: Session, model_ids: list[str]) -> ModelComparison:
    if not 2 <= len(set(model_ids)) <= MOST_MODELS:
        raise InputError(f"choose 2 to {MOST_MODELS} different models to compare")
    models = [fetch(session, Model, key) for key in dict.fromkeys(model_ids)]
    unlike: dict[str, set[object]] = {
        "are of different portfolios, so their assets, terms and limits may differ": {m.portfolio_id for m in models},
        "had different versions of the mandate": {model.mandate_version for model in models},
        "cover different dates, and are cut to those that they share": {(m.tested.start, m.tested.end) for m in models},
    }
    return ModelComparison(
        models=[ModelSummary.model_validate(model) for model in models],
        notes=[f"These tests {words}." for words, values in unlike.items() if len(values) > 1],
        **dict(compare({model.id: Tested(model.tested, model.curves) for model in models})),
    )
