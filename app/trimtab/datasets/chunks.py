"""What one upload added, prices or signals, as bytes, in safetensors."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from hashlib import sha256
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signal_updates import join_signals
from trimtab_models.prices.signals import Signal
from trimtab_models.prices.updates import overlay

Tensors = dict[str, NDArray[Any]]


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


def unpack(chunks: Iterable[bytes]) -> Panel:
    """The panel that a dataset's chunks make together."""
    loaded = [safetensors.numpy.load(chunk) for chunk in chunks]
    prices = overlay([_prices(tensors) for tensors in loaded if "signals" not in tensors])
    return prices.with_signals(join_signals(_signals(tensors) for tensors in loaded if "signals" in tensors))


def first_price(chunk: bytes, symbols: Iterable[str]) -> date | None:
    """The earliest date on which the chunk has a price for any of these assets."""
    if "signals" in (tensors := safetensors.numpy.load(chunk)):
        return None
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
