"""Every kind of job."""

from typing import Annotated

from pydantic import Discriminator, TypeAdapter

from trimtab.job_kinds.adopt import Adopt
from trimtab.job_kinds.backtest import Backtest
from trimtab.job_kinds.base import JobRequest
from trimtab.job_kinds.card import MakeCard
from trimtab.job_kinds.sweep import Sweep
from trimtab.job_kinds.train import Train

AnyRequest = Annotated[Train | Backtest | Sweep | Adopt | MakeCard, Discriminator("kind")]
REQUESTS: TypeAdapter[JobRequest] = TypeAdapter(AnyRequest)
