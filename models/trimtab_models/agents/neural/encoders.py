"""Encoders turn an observation into (..., folds, batch, assets, hidden).

Every asset goes through the same weights, so their number and order do not matter. Each fold has its own
copy of the weights, and all copies run in one batch, which torch's stock layers cannot do.
"""

from typing import Literal

import torch
from torch import Tensor, nn

from trimtab_models.agents.features import PATH_STEPS
from trimtab_models.agents.neural.observation import Observation


class Layers:
    """Makes the layers of one network."""

    def __init__(self, folds: int, inputs: int, hidden: int, generator: torch.Generator) -> None:
        self.folds, self.inputs, self.hidden, self.generator = folds, inputs, hidden, generator

    def random(self, inputs: int, outputs: int) -> "Linear":
        return Linear(torch.randn(self.folds, inputs, outputs, generator=self.generator) / inputs**0.5)

    def zero(self, inputs: int, outputs: int, bias: bool = True) -> "Linear":
        return Linear(torch.zeros(self.folds, inputs, outputs), bias)


class Linear(nn.Module):
    """For inputs of (..., folds, batch, assets, n)."""

    def __init__(self, weight: Tensor, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros_like(weight[:, :1])) if bias else None

    def forward(self, inputs: Tensor) -> Tensor:
        product = inputs.flatten(-3, -2) @ self.weight
        product = product if self.bias is None else product + self.bias
        return product.view(*inputs.shape[:-1], -1)


class Mlp(nn.Module):
    """Sees each asset's features beside their mean over assets. The other encoders add to what it sees."""

    reads_path = False

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.own = layers.random(layers.inputs, layers.hidden)
        self.pooled = layers.random(layers.inputs - 1, layers.hidden)

    def forward(self, seen: Observation) -> Tensor:
        return self.extend(self.own(seen.own) + self.pooled(seen.pooled), seen).tanh()

    def extend(self, hidden: Tensor, seen: Observation) -> Tensor:
        return hidden


class UNet(Mlp):
    """A causal temporal U-Net over the path of returns. Only its last output is needed, so only that is computed.

    On the way down, each convolution of width and stride 2 halves the path. On the way up, each level joins
    the coarser summary to its own latest step.
    """

    reads_path = True

    def __init__(self, layers: Layers) -> None:
        super().__init__(layers)
        widths = [1] + [layers.hidden] * (PATH_STEPS.bit_length() - 2)
        self.down = nn.ModuleList(layers.random(2 * width, layers.hidden) for width in widths)
        self.up = nn.ModuleList(layers.random(layers.hidden + width, layers.hidden) for width in reversed(widths))

    def extend(self, hidden: Tensor, seen: Observation) -> Tensor:
        level, skips = seen.path[..., None], []
        for down in self.down:
            skips.append(level[..., -1, :])
            pairs = level.reshape(*level.shape[:-3], -1, 2 * level.shape[-1])
            level = down(pairs).tanh().view(*level.shape[:-2], level.shape[-2] // 2, -1)
        summary = level[..., 0, :]
        for up in self.up:
            summary = up(torch.cat([summary, skips.pop()], -1)).tanh()
        return hidden + 2 * summary


class Recurrent(Mlp):
    """A GRU over the path of returns. Its state is built afresh for each decision, so the policy carries none."""

    reads_path = True

    def __init__(self, layers: Layers) -> None:
        super().__init__(layers)
        self.from_input = layers.random(1, 3 * layers.hidden)
        self.from_state = layers.random(layers.hidden, 3 * layers.hidden)

    def extend(self, hidden: Tensor, seen: Observation) -> Tensor:
        state = torch.zeros_like(hidden)
        for step in seen.path[..., None].unbind(-2):
            new, old = self.from_input(step).chunk(3, -1), self.from_state(state).chunk(3, -1)
            reset, update = (new[0] + old[0]).sigmoid(), (new[1] + old[1] - 1).sigmoid()
            state = state.lerp((new[2] + reset * old[2]).tanh(), update)
        return hidden + 2 * state


class Attention(Mlp):
    """Each asset attends to all the usable ones, so its cost grows with the square of their number."""

    def __init__(self, layers: Layers) -> None:
        super().__init__(layers)
        self.project = layers.random(layers.hidden, 3 * layers.hidden)

    def extend(self, hidden: Tensor, seen: Observation) -> Tensor:
        query, key, value = self.project(hidden.tanh()).flatten(0, -3)[:, None].chunk(3, -1)
        mask = seen.usable.flatten(0, -2)[:, None, None]
        return hidden + nn.functional.scaled_dot_product_attention(query, key, value, mask).view_as(hidden)


EncoderName = Literal["mlp", "unet", "recurrent", "attention"]
ENCODERS: dict[EncoderName, type[Mlp]] = {"mlp": Mlp, "unet": UNet, "recurrent": Recurrent, "attention": Attention}
