"""Says when a model does less than its name suggests, or more than was tested."""

from typing import Literal

import numpy as np

from trimtab_models.evidence.card.subject import Subject
from trimtab_models.evidence.study import NEAR_ON_AVERAGE
from trimtab_models.market.bounds import share_moved
from trimtab_models.prices.panel import Table

Label = Literal["equal_weight", "ignores_inputs", "only_times_cash", "untested"]


def labels(subject: Subject, wishes: Table) -> dict[Label, str]:
    """`wishes` (paths, assets) is what the model that would serve wants after each made-up year."""
    found: dict[Label, str] = {}
    if subject.evidence.in_effect_equal_weight:
        found["equal_weight"] = "In the test it was in effect equal weight."
    wishes = wishes[~np.isnan(wishes).any(axis=1)]
    if not subject.final.learns or not len(wishes):
        return found
    invested = wishes.sum(axis=1)
    mixes = wishes[invested > 0] / invested[invested > 0, None]
    same_mix = all(share_moved(mix - mixes[0]) < NEAR_ON_AVERAGE for mix in mixes)
    tried = f"after each of {len(wishes):,} made-up years"
    if same_mix and np.ptp(invested) < NEAR_ON_AVERAGE:
        found["ignores_inputs"] = f"The model that would serve ignores its inputs: it wanted the same weights {tried}."
    elif same_mix:
        found["only_times_cash"] = (
            f"The model that would serve ignores its inputs in choosing among assets: it wanted the same mix {tried}. "
            f"Only its cash changed, from {1 - invested.max():z.0%} to {1 - invested.min():z.0%}."
        )
    elif found or all(fit.prior is fit for fit in subject.fits.values()):
        found["untested"] = (
            "The model that would serve chooses among assets, and the fits that were tested did not. "
            "Nothing out of sample speaks for those choices."
        )
    return found
