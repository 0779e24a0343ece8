from datetime import date, datetime
from typing import Literal

from pydantic import Field

from trimtab.audit.checkpoints import Receipt
from trimtab.web import Reasoned, View
from trimtab_models.agents.artifact import Manifest
from trimtab_models.evidence.study import Evidence
from trimtab_models.evidence.verdict import Verdict

ModelState = Literal["pending", "serving", "superseded", "rejected", "retired"]


class ModelApproval(Reasoned):
    override: bool = Field(False, description="Needed when the verdict is `worse`, and otherwise ignored.")


class ModelSummary(View):
    id: str
    portfolio_id: str
    version: int = Field(description="Counts the portfolio's models, from 1.")
    state: ModelState
    agent: str = Field(examples=["direct"])
    verdict: Verdict = Field(description="Counting all the trials on its dataset so far.")
    digest: str
    dataset_version: int
    mandate_version: int
    job_id: str
    requested_by: str
    created_at: datetime
    origin_id: str | None = Field(description="The model whose weights it has, if it was put forward.")
    challenges: str | None = Field(description="The model whose scheduled retraining made it.")
    retrain_on: date | None = Field(description="If it is serving, prices of this date start a challenger's training.")


class ModelView(ModelSummary):
    policy: Manifest | None = Field(description="Settings, seed, dates and code version. Null if it is damaged.")
    evidence: Evidence
    needs_override: bool = Field(description="It did worse than equal weight, here or where it was trained.")


class ApprovedModel(ModelView):
    receipt: Receipt | None = Field(description="The approval's log entry, and a signed checkpoint. Keep it.")


class AppointmentView(View):
    model_id: str | None = Field(description="Null when the model was retired, and none took over.")
    model_version: int | None
    action: Literal["approved", "rolled_back", "retired"]
    decided_by: str
    reason: str
    since: datetime
