"""Deep BSDE (Han, Jentzen and E, 2018): a semilinear parabolic equation, solved at one point by simulation.

    u_t + mu' grad u + tr(sig sig' Hess u) / 2 + f(t, x, u, sig' grad u) = 0,    u(T, x) = g(x)

Along a path of X, Y = u(t, X) moves by -f dt + Z' dW, where Z = sig' grad u. Y's start and one network for Z are
trained until Y ends on g.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from trimtab_models.agents.devices import one_thread, pick_device, replayed
from trimtab_models.progress import Progress, silent

PILOT_PATHS, PILOT_ROUNDS = 1024, 8


@dataclass(frozen=True)
class Equation:
    """States, shocks and Z are (..., dimensions). Times, Y and f are (..., 1)."""

    start: Sequence[float]
    horizon: float
    advance: Callable[[Tensor, Tensor, float], Tensor]
    """The next state, from x, dW and dt."""
    driver: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
    """f(t, x, y, z)"""
    terminal: Callable[[Tensor], Tensor]
    """g(x)"""
    driver_reads_value: bool = True
    """If f ignores y, all steps are taken at once."""


@dataclass(frozen=True)
class Effort:
    steps: int = 50
    updates: int = 1000
    batch: int = 128
    width: int = 32
    learning_rate: float = 1e-2


class Solution(NamedTuple):
    """At the start. The figures are not finite if training diverged."""

    value: float
    exposure: list[float]
    """Z, which includes sig."""


class _Paths(NamedTuple):
    states: Tensor
    """(steps, paths, dimensions) at each step's start."""
    shocks: Tensor
    payoff: Tensor


def solve(
    equation: Equation, effort: Effort = Effort(), seed: int = 0, device: str | None = None, progress: Progress = silent
) -> Solution:
    """On CUDA when present, unless a device is named."""
    with one_thread():
        solver = _Solver(equation, effort, torch.Generator(pick_device(device)).manual_seed(seed))
        update = replayed(solver.update, solver.generator)
        for done in range(effort.updates):
            solver.rate.fill_(effort.learning_rate * (1 + math.cos(math.pi * done / effort.updates)) / 2)
            update()
            progress((done + 1) / effort.updates)
        with torch.no_grad():
            return Solution(float(solver.value()), solver.exposures(solver.draw(1).states)[0, 0].tolist())


class _Solver:
    """A pilot run with Z = 0 gives the first guess and every scale, so that no equation needs its own tuning."""

    def __init__(self, equation: Equation, effort: Effort, generator: torch.Generator) -> None:
        self.equation, self.effort, self.generator, device = equation, effort, generator, generator.device
        self.dt, self.start = equation.horizon / effort.steps, torch.tensor(equation.start, device=device).float()
        self.times = self.dt * torch.arange(effort.steps, device=device).view(-1, 1, 1)
        pilot, self.guess = self.draw(PILOT_PATHS), torch.zeros((), device=device)
        still = torch.zeros_like(pilot.shocks)
        for _ in range(PILOT_ROUNDS):  # Newton's method
            guess = self.guess.requires_grad_()
            misses = self.misses(guess, still, pilot)
            self.guess = (guess - misses.mean() / torch.autograd.grad(misses.mean(), guess)[0]).detach()
        self.scale: Tensor = misses.detach().std().clamp(min=1e-6)
        self.centre, self.spread = pilot.states.mean((0, 1)), pilot.states.std((0, 1)).clamp(min=1e-6)

        sizes = (len(self.start) + 1, effort.width, effort.width, len(self.start))
        self.weights = [
            torch.randn(size, generator=generator, device=device) / size[0] ** 0.5 for size in pairwise(sizes)
        ]
        self.weights[-1].zero_()
        self.biases = [torch.zeros(size, device=device) for size in sizes[1:]]
        self.shift, self.rate = torch.zeros((), device=device), torch.tensor(effort.learning_rate, device=device)
        parameters = [each.requires_grad_() for each in (self.shift, *self.weights, *self.biases)]
        self.optimiser = torch.optim.Adam(parameters, self.rate, fused=True, capturable=device.type == "cuda")

    def draw(self, paths: int) -> _Paths:
        shape = (self.effort.steps, paths, len(self.start))
        shocks = self.dt**0.5 * torch.randn(shape, generator=self.generator, device=self.generator.device)
        states = [self.start.expand(paths, -1)]
        for shock in shocks:
            states.append(self.equation.advance(states[-1], shock, self.dt))
        return _Paths(torch.stack(states[:-1]), shocks, self.equation.terminal(states[-1]))

    def value(self) -> Tensor:
        return self.guess + self.scale * self.shift

    def exposures(self, states: Tensor) -> Tensor:
        clock = (4 * self.times / self.equation.horizon - 2).expand(-1, states.shape[1], 1)
        layer = torch.cat([clock, (states - self.centre) / self.spread], -1)
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            layer = torch.tanh(layer @ weight + bias)
        unit = self.scale / (len(self.start) * math.sqrt(self.equation.horizon))
        return torch.mul(layer @ self.weights[-1] + self.biases[-1], unit)

    def misses(self, value: Tensor, exposures: Tensor, paths: _Paths) -> Tensor:
        """(paths, 1) how far Y ends from g."""
        driver, moves = self.equation.driver, (exposures * paths.shocks).sum(-1, keepdim=True)
        if not self.equation.driver_reads_value:
            return value + (moves - self.dt * driver(self.times, paths.states, value, exposures)).sum(0) - paths.payoff
        value = value.expand_as(paths.payoff)
        for time, state, exposure, move in zip(self.times, paths.states, exposures, moves, strict=True):
            value = value - self.dt * driver(time, state, value, exposure) + move
        return value - paths.payoff

    def update(self) -> None:
        paths = self.draw(self.effort.batch)
        loss = (self.misses(self.value(), self.exposures(paths.states), paths) / self.scale).square().mean()
        self.optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimiser.step()
