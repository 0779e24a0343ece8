"""What one version added, be it prices, signals or an action, as bytes, in safetensors."""

import json
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from hashlib import sha256
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import TypeAdapter

from trimtab_models.prices.actions import Action, Rename
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signal_updates import join_signals
from trimtab_models.prices.signals import Signal
from trimtab_models.prices.updates import overlay

Tensors = dict[str, NDArray[Any]]
ACTIONS: TypeAdapter[Action] = TypeAdapter(Action)


def pack(panel: Panel) -> bytes:
    """An adjusted close that equals the close, and a volume that is unknown, are left out."""
    tensors: Tensors = {
        "days": panel.dates.astype(np.int64),
        "symbols": _as_tensor(panel.symbols),
        "close": panel.close,
    }
    if not np.array_equal(panel.adjusted, panel.close, equal_nan=True):
        tensors["adjusted"] = panel.adjusted
    if not np.isnan(panel.volume).all():
        tensors["volume"] = panel.volume
    return _save(tensors)


def pack_signals(signals: Mapping[str, Signal]) -> bytes:
    """Names, lags and maximum ages are inside the chunk, so that the digest covers them."""
    terms = [(name, own.symbols, own.lag_days, own.max_age_days) for name, own in signals.items()]
    tensors: Tensors = {"signals": _as_tensor(terms)}
    for index, signal in enumerate(signals.values()):
        tensors |= {f"days.{index}": signal.dates.astype(np.int64), f"values.{index}": signal.values}
    return _save(tensors)


def pack_action(action: Action) -> bytes:
    return _save({"action": _as_tensor(action.model_dump(mode="json"))})


def unpack(chunks: Iterable[bytes]) -> Panel:
    """The panel that a dataset's chunks make together."""
    prices: list[Panel] = []
    signals: list[Mapping[str, Signal]] = []
    for tensors in map(safetensors.numpy.load, chunks):
        if "action" in tensors:
            panel = _action(tensors).applied_to(overlay(prices).with_signals(join_signals(signals)))
            prices, signals = [panel], [panel.signals]
        elif "signals" in tensors:
            signals.append(_signals(tensors))
        else:
            prices.append(_prices(tensors))
    return overlay(prices).with_signals(join_signals(signals))


def first_price(chunk: bytes, symbols: Collection[str]) -> date | None:
    """The earliest date on which the chunk bears on a price of any of these assets."""
    if "signals" in (tensors := safetensors.numpy.load(chunk)):
        return None
    if "action" in tensors:
        action = _action(tensors)
        return action.day if (action.to if isinstance(action, Rename) else action.symbol) in symbols else None
    added = _prices(tensors)
    rows = np.flatnonzero(added.priced[:, np.isin(added.symbols, list(symbols))].any(axis=1))
    return added.day(rows[0]) if len(rows) else None


def next_digest(digest: str, chunk: bytes) -> str:
    return sha256(digest.encode() + chunk).hexdigest()


def _as_tensor(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _save(tensors: Tensors) -> bytes:
    # The writer scrambles an array that is not contiguous.
    return safetensors.numpy.save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})


def _action(tensors: Tensors) -> Action:
    return ACTIONS.validate_json(tensors["action"].tobytes())


def _prices(tensors: Tensors) -> Panel:
    close = tensors["close"]
    return Panel(
        dates=tensors["days"].astype("datetime64[D]"),
        symbols=tuple(json.loads(tensors["symbols"].tobytes())),
        close=close,
        adjusted=tensors.get("adjusted", close),
        volume=tensors.get("volume", np.full_like(close, np.nan)),
    )


def _signals(tensors: Tensors) -> dict[str, Signal]:
    return {
        name: Signal(
            tensors[f"days.{index}"].astype("datetime64[D]"), tuple(symbols), tensors[f"values.{index}"], *days
        )
        for index, (name, symbols, *days) in enumerate(json.loads(tensors["signals"].tobytes()))
    }
