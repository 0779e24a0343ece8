"""Asks the serving model for a target. Whatever goes wrong with it, the answer is equal weight and a cause."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from threading import Lock, Thread
from typing import TypeVar

import torch
from cachetools import LRUCache, cached
from sqlalchemy.exc import DBAPIError

from trimtab.breakers.tables import Trip
from trimtab.proposals.schemas import FallbackCause
from trimtab.registry.service import artifact_of
from trimtab.registry.tables import Model
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.decision import Fault, Situation, decide, observe
from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Book
from trimtab_models.market.projection import Limits, Size
from trimtab_models.prices.panel import Panel

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class ModelFaultError(Exception):
    def __init__(self, cause: FallbackCause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


@dataclass(frozen=True)
class Target:
    weights: dict[str, float]
    left_out: list[str]


@dataclass(frozen=True)
class Question:
    """What a policy is asked: these prices, holdings and limits."""

    panel: Panel
    cache_key: object
    """Equal for the same version of the prices."""
    book: Book
    limits: Limits
    size: Size


def equal_weight_target(question: Question) -> Target:
    return _ask(EqualWeight(), EqualWeight.name, question)


def model_target(model: Model | None, question: Question, timeout: float, trip: Trip | None = None) -> Target:
    """Raises `ModelFaultError`, whatever the model does, unless the database itself fails."""
    if trip:
        raise ModelFaultError("breaker_tripped", f"{trip.detail} No model is asked until a risk officer resets it.")
    if model is None:
        raise ModelFaultError("no_approved_model", "No approved model is in service for this portfolio.")
    try:
        policy = artifact_of(model).load()
    except DBAPIError:
        raise
    except Exception as error:
        raise ModelFaultError("model_unloadable", f"The model could not be loaded: {error}.") from error
    digest = model.digest
    answer = in_background(lambda: _ask(policy, digest, question))
    if not wait([answer], timeout).done:
        raise ModelFaultError("model_timeout", f"The model gave no answer within {timeout:g} seconds.")
    try:
        return answer.result()
    except ModelFaultError:
        raise
    except InputError as error:
        raise ModelFaultError("missing_inputs", f"The prices do not suit the model: {error}.") from error
    except Exception as error:
        log.exception("model %s failed", model.id)
        raise ModelFaultError("model_error", f"The model failed with {error!r:.300}.") from error


@torch.inference_mode()
def _ask(policy: Policy, policy_digest: str, question: Question) -> Target:
    symbols, weights = question.panel.symbols, question.book.weights
    situation = _situation(policy, policy_digest, question)
    holdings = torch.tensor([weights[symbol] for symbol in symbols], dtype=torch.float64)
    target, fault = decide(policy, situation, holdings, question.limits, question.size)

    def named(mask: torch.Tensor) -> list[str]:
        return [symbol for symbol, marked in zip(symbols, mask.tolist(), strict=True) if marked]

    left_out = named(~situation.prepared.usable)
    match Fault(int(fault)):
        case Fault.MISSING_INPUTS:
            raise ModelFaultError(
                "missing_inputs", f"Too many assets lack a price or enough history: {some(left_out)}."
            )
        case Fault.MISSING_SIGNAL:
            absent = [name for name in policy.signals if question.panel.signal(name).missing[-1]]
            raise ModelFaultError("missing_signal", f"A signal has no current value, or is stale: {some(absent)}.")
        case Fault.INPUTS_OUT_OF_RANGE:
            strange = some(named(situation.prepared.unfamiliar))
            raise ModelFaultError(
                "inputs_out_of_range", f"Prices or signals are far from what training saw: {strange}."
            )
        case Fault.INVALID_OUTPUT:
            raise ModelFaultError(
                "invalid_output", "The model's weights were not numbers from 0 that sum to at most 1."
            )
    return Target(dict(zip(symbols, target.tolist(), strict=True)), left_out)


@cached(
    LRUCache(1024),
    key=lambda _, policy_digest, question: (policy_digest, question.cache_key, question.panel.symbols),
    lock=Lock(),
)
def _situation(policy: Policy, policy_digest: str, question: Question) -> Situation:
    return observe(policy, question.panel, torch.tensor([len(question.panel) - 1])).at(0)


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread of its own: a hung model must neither fill a pool nor keep the process from ending."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 - the future hands it to the caller
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
