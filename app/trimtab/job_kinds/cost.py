"""How much work a job asks for, counted before it is queued. A unit is one asset on one row of a backtest."""

from datetime import date

from trimtab.job_kinds.inputs import Inputs
from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError
from trimtab_models.evidence.walk_forward import fit_rows

MOST_COST = 20_000_000_000
ROWS_PER_UPDATE = 100
LEAST_ASSETS = 100
"""With fewer assets a batch holds more episodes, so an update costs no less."""


def cost_of(agent: type[Policy], inputs: Inputs, start: date | None) -> int:
    """Of a walk-forward test and a final fit. It refuses an agent that has too few prices to be tested on."""
    panel, training = inputs.panel, inputs.training
    fits = len(fit_rows(panel, agent, training.terms, start)) + 1 if agent.learns else 0
    return max(len(panel.symbols), LEAST_ASSETS) * (len(panel) + ROWS_PER_UPDATE * agent.updates(training) * fits)


def require_affordable(cost: int, what: str = "this job") -> None:
    if cost > MOST_COST:
        raise InputError(
            f"{what} would cost {cost // 10**6:,} million units of work, and the limit is {MOST_COST // 10**6:,} "
            "million: ask for fewer updates, trials or assets, or a later start"
        )
