"""Where training runs, and how its updates are replayed there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from trimtab_models.errors import InputError

WARM_UP_CALLS = 3


def pick_device(name: str | None) -> torch.device:
    """The named device, or CUDA when present."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("the device cuda was asked for, and torch finds no GPU")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then run in one order, so a seed gives the same bits on any number of cores.

    These tensors are small: a second thread gains about a third on an idle machine, and loses more on a busy one.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def replayed(update: Callable[[], None], generator: torch.Generator) -> Callable[[], None]:
    """`update` itself on a CPU. On CUDA, a function that soon records it as a graph and replays that.

    Either way one call is one update. `update` must keep its shapes fixed, read its inputs from tensors
    that stay in place, draw from `generator` alone, and never copy between host and device.
    """
    if generator.device.type != "cuda":
        return update
    graph, calls = torch.cuda.CUDAGraph(), 0
    graph.register_generator_state(generator)
    side_stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def call() -> None:
        nonlocal calls
        calls += 1
        if calls <= WARM_UP_CALLS:
            # Lazy state (the optimiser's, cuBLAS's) must exist before capture, and be made off the default stream.
            side_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side_stream):
                update()
            torch.cuda.current_stream().wait_stream(side_stream)
            return
        if calls == WARM_UP_CALLS + 1:
            with torch.cuda.graph(graph, stream=side_stream):
                update()
        graph.replay()

    return call
