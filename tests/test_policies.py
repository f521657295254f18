import pytest
import torch
from helpers import make_loop, table

from dqnctl.config.schema import Apex
from dqnctl.policies.rules import EpsilonGreedy, Greedy, Softmax

DRAWS = 100_000


def frequencies(policy, values, mask=None):
    uniforms = torch.rand(DRAWS, len(values) + 1, generator=torch.Generator().manual_seed(0))
    uniforms[0] = 0  # the edge of the range
    mask = mask and torch.tensor(mask).bool().expand(DRAWS, -1)
    actions = policy(torch.tensor(values).expand(DRAWS, -1), mask, uniforms)
    return (actions.bincount(minlength=len(values)) / DRAWS).tolist()


def test_epsilon_greedy_explores_among_all_actions():
    assert frequencies(EpsilonGreedy(torch.tensor(0.3), Greedy()), [0.0, 2.0, 1.0]) == pytest.approx(
        [0.1, 0.8, 0.1], abs=0.005
    )


@pytest.mark.parametrize("offset", [0.0, 1000.0])
def test_softmax_follows_its_law_without_overflow(offset):
    values = [offset, offset + 2 * 1.0986]  # odds of 1 to 3 at temperature 2
    assert frequencies(Softmax(torch.tensor(2.0)), values) == pytest.approx([0.25, 0.75], abs=0.005)


@pytest.mark.parametrize(
    "policy", [Greedy(), Greedy(True), EpsilonGreedy(torch.tensor(1.0), Greedy()), Softmax(torch.tensor(1.0))]
)
def test_every_policy_obeys_the_mask(policy):
    assert frequencies(policy, [9.0, -9.0, 9.0], [0, 1, 0]) == [0, 1, 0]


def test_the_apex_ladder():
    assert Apex().epsilons(1) == [0.4]
    assert Apex().epsilons(8) == pytest.approx([0.4**power for power in range(1, 9)])
    policy = make_loop("dqn-cartpole", "env.streams=3 policy=apex policy.alpha=2").parts.actor._policy
    uniforms = torch.rand(DRAWS, 3, 3, generator=torch.Generator().manual_seed(0))
    actions = torch.vmap(lambda draw: policy(torch.tensor([[1.0, 0.0]] * 3), None, draw))(uniforms)
    assert actions.float().mean(0).tolist() == pytest.approx([0.2, 0.08, 0.032], abs=0.005)


def test_apex_logs_tell_the_near_greedy_streams_from_the_exploring_ones(train):
    ladder = "policy=apex policy.base=0.9 policy.alpha=99 env.streams=2"
    result = train("OneState-v0", f"{ladder} env.max_episode_steps=20 run.steps=800 run.log_every=200")
    rungs = {row["stream"]: row["epsilon"] for row in table(result, "episodes")}
    assert rungs == pytest.approx({0: 0.9, 1: 0.9**100}, rel=1e-5)
    final = table(result, "metrics")[-1]
    assert final["greedy_return"] == 20 and 7 < final["exploring_return"] < 15
