from collections.abc import Iterator

from trimtab.client.connection import Part, at
from trimtab.registry.schemas import ApprovedModel, ModelState, ModelSummary, ModelView


class Models(Part):
    def get(self, model_id: str) -> ModelView:
        return self.api.get(ModelView, at("models", model_id))

    def list(self, *, portfolio_id: str | None = None, state: ModelState | None = None) -> Iterator[ModelSummary]:
        return self.api.pages(ModelSummary, "models", portfolio_id=portfolio_id, state=state)

    def approve(self, model_id: str, *, reason: str, override: bool = False) -> ApprovedModel:
        return self.api.post(ApprovedModel, at("models", model_id, "approve"), {"reason": reason, "override": override})

    def reject(self, model_id: str, *, reason: str) -> ModelView:
        return self.api.post(ModelView, at("models", model_id, "reject"), {"reason": reason})

    def retire(self, model_id: str, *, reason: str) -> ModelView:
        return self.api.post(ModelView, at("models", model_id, "retire"), {"reason": reason})
