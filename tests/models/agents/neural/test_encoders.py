import pytest
import torch

from trimtab_models.agents.neural.encoders import ENCODERS, Layers
from trimtab_models.agents.neural.observation import Observation


def observation(generator, batch=64, assets=5):
    own, path = (torch.randn(2, batch, assets, width, generator=generator) for width in (3, 16))
    usable = torch.ones(2, batch, assets).bool()
    return Observation(own, torch.ones(2, batch, 1, 2), path, usable, usable / assets)


def encoder_of(name):
    layers = Layers(folds=2, inputs=3, hidden=8, generator=torch.Generator().manual_seed(0))
    return ENCODERS[name](layers), layers


@pytest.mark.parametrize("name", ENCODERS)
def test_order_unusable_assets_and_other_folds_change_nothing(name):
    (encoder, layers), order = encoder_of(name), [3, 0, 4, 1, 2]
    seen = observation(layers.generator)
    whole = encoder(seen)
    shuffled = seen._replace(own=seen.own[:, :, order], path=seen.path[:, :, order])
    torch.testing.assert_close(encoder(shuffled), whole[:, :, order])
    fewer = Observation._make(part[:, :, :4] for part in seen)
    torch.testing.assert_close(
        encoder(seen._replace(usable=seen.usable & (torch.arange(5) < 4)))[:, :, :4], encoder(fewer)
    )
    whole[0].sum().backward()
    assert all(parameter.grad[1].eq(0).all() and parameter.grad[0].ne(0).any() for parameter in encoder.parameters())


def unexplained(name, answer):
    """The share of the answer's variance that the encoder has failed to learn."""
    encoder, layers = encoder_of(name)
    head = layers.zero(8, 1)
    optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 0.03)
    for _ in range(150):
        seen = observation(layers.generator)
        loss = (head(encoder(seen))[..., 0] - answer(seen)).square().mean() / answer(seen).var()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return loss.item()


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("unet", lambda seen: seen.path[..., 2] - seen.path[..., -1]),
        ("recurrent", lambda seen: seen.path @ 0.8 ** torch.arange(15.0, -1, -1)),
        ("attention", lambda seen: seen.own[..., 0].amax(-1, keepdim=True).expand(-1, -1, 5)),
    ],
)
def test_each_encoder_learns_what_the_plain_one_cannot_see(name, answer):
    assert unexplained(name, answer) < 0.2
    assert unexplained("mlp", answer) > 0.6
