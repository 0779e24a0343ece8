"""How long computations report their progress."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[float], None]
"""Receives the share done, from 0 to 1. It may raise, to stop the work."""


def silent(done: float) -> None:
    """Report to nobody."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Report one step's own 0 to 1 as the stretch from `start` to `end` of the whole."""
    return lambda done: progress(start + done * (end - start))


def steps(items: Sequence[Item], progress: Progress) -> Iterator[tuple[Item, Progress]]:
    """Each item with its equal part of the whole, which is reported as done when the next is taken."""
    for done, item in enumerate(items):
        yield item, part(progress, done / len(items), (done + 1) / len(items))
        progress((done + 1) / len(items))
