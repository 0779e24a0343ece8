"""How long computations report their progress."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Receives the share done, from 0 to 1. It may raise, to stop the work."""


def silent(done: float) -> None:
    """Report to nobody."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Report one step's own 0 to 1 as the stretch from `start` to `end` of the whole."""
    return lambda done: progress(start + done * (end - start))
