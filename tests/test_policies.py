import pytest
import torch

from dqnctl.policies.rules import EpsilonGreedy, Softmax, greedy

DRAWS = 100_000


def frequencies(policy, values, mask=None):
    uniforms = torch.rand(DRAWS, len(values) + 1, generator=torch.Generator().manual_seed(0))
    uniforms[0] = 0  # the edge of the range
    mask = mask and torch.tensor(mask).bool().expand(DRAWS, -1)
    actions = policy(torch.tensor(values).expand(DRAWS, -1), mask, uniforms)
    return (actions.bincount(minlength=len(values)) / DRAWS).tolist()


def test_epsilon_greedy_explores_among_all_actions():
    assert frequencies(EpsilonGreedy(torch.tensor(0.3)), [0.0, 2.0, 1.0]) == pytest.approx([0.1, 0.8, 0.1], abs=0.005)


@pytest.mark.parametrize("offset", [0.0, 1000.0])
def test_softmax_follows_its_law_without_overflow(offset):
    values = [offset, offset + 2 * 1.0986]  # odds of 1 to 3 at temperature 2
    assert frequencies(Softmax(torch.tensor(2.0)), values) == pytest.approx([0.25, 0.75], abs=0.005)


@pytest.mark.parametrize("policy", [greedy, EpsilonGreedy(torch.tensor(1.0)), Softmax(torch.tensor(1.0))])
def test_every_policy_obeys_the_mask(policy):
    assert frequencies(policy, [9.0, -9.0, 9.0], [0, 1, 0]) == [0, 1, 0]
