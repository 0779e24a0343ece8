import pytest
import torch

from trimtab_models.agents.neural import objectives
from trimtab_models.agents.neural.objectives import OBJECTIVES, Context, Moments
from trimtab_models.agents.neural.rollout import advantages_of
from trimtab_models.agents.ppo import surrogate


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


BEFORE = Moments(*tensor([0.001, 0.0004, 0.0002]))
CONTEXT = Context(BEFORE, risk=1, price_of_risk=0.2)
SAMPLE = torch.randn(50, 1, 1, 400, generator=torch.Generator().manual_seed(0), dtype=torch.float64) + 0.1


@pytest.mark.parametrize(("value", "sharpe", "downside"), [(0.02, 0.953574, 1.378858), (-0.02, -1.053950, -1.520280)])
def test_differential_ratios_are_the_change_in_the_moving_ratios(value, sharpe, downside, monkeypatch):
    found = [
        float(OBJECTIVES[name](tensor(value), CONTEXT)) for name in ("differential-sharpe", "differential-downside")
    ]
    assert found == pytest.approx([sharpe, downside], abs=1e-6)
    monkeypatch.setattr(objectives, "ETA", 1e-7)
    mean, square, loss_square = BEFORE.along(tensor([value]))
    ratios = (mean / (square - mean**2).sqrt(), mean / loss_square.sqrt())
    assert [float(ratio.diff()) / 1e-7 for ratio in ratios] == pytest.approx(found, abs=1e-5)


def test_a_steady_policy_earns_about_no_differential_sharpe_whatever_its_ratio():
    returns = SAMPLE + 0.1
    moments = Moments(*(part.mean().expand(1, 1, 400) for part in Moments.of(returns))).along(returns)
    rewards = OBJECTIVES["differential-sharpe"](returns, Context(Moments._make(part[:-1] for part in moments), 1, 0))
    assert (float(rewards.mean()), float(rewards.std())) == pytest.approx((0, 1), abs=0.03)


def test_log_return_adds_up_to_the_log_of_the_growth():
    rewards = OBJECTIVES["log-return"](tensor([25, -25]), CONTEXT._replace(risk=0.02))
    assert float((0.02 * rewards.sum()).exp()) == pytest.approx(0.75)


def worst_twentieth(returns):
    return returns.flatten().sort().values[: returns.numel() // 20].mean()


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("mean-variance", lambda r: r.mean() - 0.1 * r.var(correction=0)),
        ("omega", lambda r: 0.4 * (r.clamp(min=0).mean() / -r.clamp(max=0).mean()).log()),
        ("cvar", lambda r: r.mean() + 0.2 / 2.0627 * worst_twentieth(r)),
    ],
)
def test_the_mean_reward_has_the_gradient_of_the_whole_objective(name, whole):
    shift, scale = tensor(0).requires_grad_(), tensor(1).requires_grad_()
    found, expected = (
        torch.stack(torch.autograd.grad(of(shift + scale * SAMPLE), (shift, scale))).tolist()
        for of in (lambda r: OBJECTIVES[name](r, CONTEXT).mean(), whole)
    )
    assert found == pytest.approx(expected, abs=2e-4)


def test_advantages_add_up_the_later_errors():
    advantages = advantages_of(tensor([1, 2]), tensor([0.5, 1, 4]), discount=0.5, trace=0.5)
    assert advantages.tolist() == [1 + 0.25 * 3, 3]


def test_ppo_gains_nothing_beyond_its_clip_but_still_pays_for_harm():
    gains = surrogate(tensor([2, 2, 0.5, 0.5]).log(), tensor([1, -1, 1, -1]), clip=0.2)
    assert gains.tolist() == pytest.approx([1.2, -2, 0.5, -0.8])
