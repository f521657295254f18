import math

import pytest
import torch
from torch import tensor

from dqnctl.core.rescaling import Rescaling
from dqnctl.core.tensors import Target
from dqnctl.learners.munchausen import Munchausen
from dqnctl.networks.heads import Categorical, Quantile, Scalar
from dqnctl.networks.heads.categorical import project

PLAIN, ATOMS = Rescaling(), tensor([-1.0, 0.0, 1.0])


def worked(head, outputs, following, reward, discount):
    outputs, *target = (tensor([[values]], dtype=torch.float32) for values in (outputs, reward, discount, following))
    return [result.item() for result in head.loss(outputs, Target(*target))]


def test_rescaling_and_its_inverse():
    rescaling = Rescaling(1e-3)
    assert rescaling.squash(tensor([99.0, -3.0, 0.0])).tolist() == pytest.approx([9.099, -1.003, 0])
    returns = torch.cat([torch.logspace(-5, 5, 99), -torch.logspace(-5, 5, 99)])
    torch.testing.assert_close(rescaling.unsquash(rescaling.squash(returns)), returns, rtol=1e-6, atol=0)


def test_a_rescaled_target_is_squashed_after_the_sum():
    # h(4 + 0.5 * 8) = sqrt(9) - 1
    assert worked(Scalar(Rescaling(0.0)), [5], [8], 4, 0.5) == [4.5, 3]


@pytest.mark.parametrize(("reward", "expected"), [(0, [0, 1, 0]), (5, [0, 0, 1]), (0.5, [0, 0.5, 0.5])])
def test_the_projection_of_a_terminal_step_keeps_all_mass(reward, expected):
    assert project(tensor([0.25, 0.25, 0.5]), reward + 0 * ATOMS, ATOMS).tolist() == expected


def test_the_projection_of_a_discounted_step():
    # The atoms move to -0.25, 0.25 and 0.75.
    assert project(tensor([0.5, 0.25, 0.25]), 0.25 + 0.5 * ATOMS, ATOMS).tolist() == [0.125, 0.625, 0.25]


def test_the_categorical_loss_and_its_kl_error():
    loss = Categorical(3, -1, 1, PLAIN)
    assert worked(loss, [0, 0, 0], [1, 0, 0], 0.5, 0) == pytest.approx([math.log(3), math.log(1.5)])
    assert worked(loss, [0, -1000, 0], [1, 0, 0], 0, 0) == pytest.approx([1000.69, 1000.69], abs=0.01)


def test_the_quantile_loss():
    # Targets 1 and 4. Level 1/4 at 0: (0.5 + 3.5) / 4 / 2. Level 3/4 at 1.5: (0.125 / 4 + 2 * 3 / 4) / 2.
    assert worked(Quantile(2, PLAIN), [0, 1.5], [0, 6], 1, 0.5) == [0.5 + 0.765625] * 2


def test_munchausen():
    rule, values = Munchausen(temperature=1, alpha=0.5, clip=-1), tensor([[0.0, math.log(3), 9.0]] * 2)
    mask = tensor([[True, True, False]] * 2)  # which leaves probabilities of 1/4 and 3/4
    assert rule.bonus(values, mask, tensor([0, 1])).flatten().tolist() == pytest.approx([-0.5, 0.5 * math.log(0.75)])
    probabilities, entropy = rule.policy(values, mask)
    assert ((probabilities * values).sum(-1) + entropy.flatten()).tolist() == pytest.approx([math.log(4)] * 2)
    assert all(result.isfinite().all() for result in rule.policy(values, torch.zeros_like(mask)))


def test_the_projection_equals_its_sum_over_all_pairs():
    generator, atoms = torch.Generator().manual_seed(0), torch.linspace(-10, 10, 51)
    probabilities = (4 * torch.randn(64, 51, generator=generator)).softmax(-1)
    points = 5 * torch.randn(64, 1, generator=generator) + 0.9 * atoms
    nearness = (1 - (points.clamp(-10, 10)[:, None] - atoms[:, None]).abs() / 0.4).clamp(min=0)
    torch.testing.assert_close(project(probabilities, points, atoms), (nearness * probabilities[:, None]).sum(-1))


def test_the_quantile_loss_and_its_gradient_equal_the_papers():
    quantiles, targets = 2 * torch.randn(2, 8, 5, generator=torch.Generator().manual_seed(0))
    errors, levels = targets[:, None] - quantiles.requires_grad_()[..., None], torch.linspace(0.1, 0.9, 5)[:, None]
    huber = torch.where(errors.abs() < 1, errors**2 / 2, errors.abs() - 0.5)
    expected = ((levels - (errors < 0).float()).abs() * huber).mean(-1).sum(-1)
    loss, _ = Quantile(5, PLAIN).loss(quantiles, Target(torch.zeros(8), torch.ones(8), targets))
    torch.testing.assert_close(*([x, *torch.autograd.grad(x.sum(), quantiles)] for x in (loss, expected)))
