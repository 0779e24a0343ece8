"""A panel as bytes, in safetensors."""

import json
from hashlib import sha256

import numpy as np
import safetensors.numpy

from trimtab_models.prices.panel import Panel


def pack(panel: Panel) -> bytes:
    """An adjusted close that equals the close, and a volume that is unknown, are left out."""
    tensors = {
        "days": panel.dates.astype(np.int64),
        "symbols": np.frombuffer(json.dumps(panel.symbols).encode(), np.uint8),
        "close": panel.close,
    }
    if not np.array_equal(panel.adjusted, panel.close, equal_nan=True):
        tensors["adjusted"] = panel.adjusted
    if not np.isnan(panel.volume).all():
        tensors["volume"] = panel.volume
    # The writer scrambles an array that is not contiguous.
    return safetensors.numpy.save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})


def unpack(chunk: bytes) -> Panel:
    tensors = safetensors.numpy.load(chunk)
    close = tensors["close"]
    return Panel(
        dates=tensors["days"].astype("datetime64[D]"),
        symbols=tuple(json.loads(tensors["symbols"].tobytes())),
        close=close,
        adjusted=tensors.get("adjusted", close),
        volume=tensors.get("volume", np.full_like(close, np.nan)),
    )


def next_digest(digest: str, chunk: bytes) -> str:
    return sha256(digest.encode() + chunk).hexdigest()
