"""The bandit rules."""

import math

import numpy as np
import pytest
import torch
from helpers import CPU, make_loop, run_loop
from torch import tensor

import dqnctl
from dqnctl.policies.counting import UNIT, Counting, SimHash, scaled
from dqnctl.policies.indices import RULES, ActionStats
from dqnctl.tasks.bandit import ODDS

SEEN = ActionStats(tensor([[90.0, 10, 0]]), tensor([[0.5, 0.2, 0]]), tensor([[0.25, 0.16, 0]]))  # ln t = 4.6052


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ucb1", [0.5 + 0.3199, 0.2 + 0.9597]),
        ("ucb1_tuned", [0.5 + 0.1131, 0.2 + 0.3393]),
        ("ucb_v", [0.5 + 0.1600 + 0.1535, 0.2 + 0.3839 + 1.3816]),
        ("kl_ucb", [0.6559, 0.6671]),  # kl(0.5, 0.6559) = 0.0512 and kl(0.2, 0.6671) = 0.4605
    ],
)
def test_each_bound(name, expected):
    assert RULES[name].index(SEEN, None)[0].tolist() == pytest.approx([*expected, math.inf], abs=3e-4)


def test_ucb1_tuned_uses_a_small_variance_and_kl_ucb_the_ends_of_its_range():
    seen = ActionStats(tensor([[5000.0, 5000]]), tensor([[0.0, 1]]), tensor([[0.0, 0]]))  # ln t / n = 0.001842
    assert RULES["ucb1_tuned"].index(seen, None)[0, 0] == pytest.approx((0.001842 * 0.0607) ** 0.5, rel=1e-3)
    assert RULES["kl_ucb"].index(seen, None)[0].tolist() == pytest.approx([1 - math.exp(-0.001842), 1], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "means", "variances"),
    [
        ("thompson_beta", [0.5, 3 / 12, 0.5], [0.25 / 93, 27 / (144 * 13), 1 / 12]),
        ("thompson_gaussian", [45 / 91, 2 / 11, 0], [1 / 91, 1 / 11, 1]),
    ],
)
def test_thompson_draws_from_the_posterior(name, means, variances):
    uniforms = torch.rand(100_000, 3, RULES[name].uniforms, generator=torch.Generator().manual_seed(0))
    uniforms[0] = 0  # the edge of the range
    draws = RULES[name].index(SEEN, uniforms)
    assert draws.mean(0).tolist() == pytest.approx(means, abs=0.01)
    assert draws.var(0).tolist() == pytest.approx(variances, rel=0.02)


def textbook_index(name, pulls, wins, generator):
    """For [seeds, arms] arrays."""
    if name == "thompson_beta":
        return generator.beta(1 + wins, 1 + pulls - wins)
    if name == "thompson_gaussian":
        return generator.normal(wins / (pulls + 1), (pulls + 1) ** -0.5)
    n = np.maximum(pulls, 1)
    mean, log = wins / n, np.log(np.maximum(pulls.sum(1, keepdims=True), 1))
    if name == "kl_ucb":
        p, low, high = mean.clip(1e-9, 1 - 1e-9), mean, np.ones_like(mean)
        for _ in range(15):
            q = ((low + high) / 2).clip(1e-9, 1 - 1e-9)
            inside = n * (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))) <= log
            low, high = np.where(inside, q, low), np.where(inside, high, q)
        return np.where(pulls, low, 9)
    bonus = {
        "ucb1": np.sqrt(2 * log / n),
        "ucb1_tuned": np.sqrt(log / n * np.minimum(0.25, mean * (1 - mean) + np.sqrt(2 * log / n))),
        "ucb_v": np.sqrt(2 * mean * (1 - mean) * log / n) + 3 * log / n,
    }[name]
    return np.where(pulls, mean + bonus, 99)


def regrets(name, seeds=20, steps=1500):
    """Ours and the textbook's, by seed. Ours treats each seed as a state of its own."""
    generator, odds, every = np.random.default_rng(0), np.array(ODDS), np.arange(seeds)
    policy = Counting(RULES[name], lambda _: torch.arange(seeds)[:, None], (seeds, 10), seeds, (0, 1), CPU)
    reward, values, (pulls, wins) = torch.zeros(seeds), torch.zeros(seeds, 10), np.zeros((2, seeds, 10))
    ours = np.zeros(seeds)
    for step in range(steps):
        uniforms = tensor(generator.random((seeds, 1 + 10 * policy.uniforms_per_action), np.float32))
        policy.observe([], reward, torch.full((seeds,), step > 0), uniforms)
        policy.chose(arms := policy(values, None, uniforms), values, None)
        reward = tensor(generator.random(seeds) < odds[arms]).float()
        ours += odds.max() - odds[arms]
        arms = (textbook_index(name, pulls, wins, generator) + 1e-9 * generator.random((seeds, 10))).argmax(1)
        pulls[every, arms] += 1
        wins[every, arms] += generator.random(seeds) < odds[arms]
    return ours, pulls @ (odds.max() - odds)


def test_regret_agrees_with_the_textbook_and_ranks_as_published():
    means = {}
    for name in RULES:
        ours, textbook = regrets(name)
        means[name] = ours.mean()
        print(f"{name}: {ours.mean():.1f}, the textbook's {textbook.mean():.1f}")
        assert abs(ours.mean() - textbook.mean()) < 3 * ((ours.var() + textbook.var()) / 20) ** 0.5, name
    assert max(means["thompson_beta"], means["kl_ucb"]) < 0.6 * means["ucb1"]


def statistics(loop):
    return (loop.parts.actor.state()["policy.sums"] / UNIT).tolist()


def test_a_run_counts_each_pull_once_with_its_own_reward():
    counts = statistics(run_loop(make_loop("bandit", "env.kwargs.odds=[0,1,0] env.streams=2"), 100))[0]
    assert sum(count for count, _, _ in counts) == 100 and counts[1][0] > 75
    assert [total for _, total, _ in counts] == [0, counts[1][0], 0]


def test_thompson_beta_takes_a_fraction_as_a_probability_and_a_reward_out_of_range_is_an_error():
    toy = "env.id=OneState-v0 network.torso=mlp env.kwargs.rewards=[3] policy=thompson_beta policy.means=rewards"
    toy += " memory=latest"
    sums = np.sum(statistics(run_loop(make_loop("bandit", f"{toy} policy.reward_range=[2,6]"), 1000)), (0, 1))
    assert sums[0] == 1000 and sums[1] == sums[2] == pytest.approx(250, abs=45)
    with pytest.raises(dqnctl.RunError, match=r"reward of 3 lies outside policy\.reward_range"):
        run_loop(make_loop("bandit", toy), 10)


def test_discrete_states_are_counted_apart_and_others_in_a_bounded_table():
    assert np.shape(statistics(make_loop("cartpole", "env.id=Blackjack-v1 policy=ucb1"))) == (32 * 11 * 2, 2, 3)
    assert np.shape(statistics(make_loop("cartpole", "policy=ucb1 policy.hash_bits=5"))) == (32, 2, 3)
    point = tensor([0.3, -1, 2, 0.5])
    codes = SimHash(4, 12, 0, CPU)([torch.stack([point, point + 1e-4, -point]).view(3, 1, 1, 4)]).flatten().tolist()
    assert codes[0] == codes[1] == 4095 - codes[2]


def test_the_adapter_scales_each_states_legal_values():
    values, mask = tensor([[10.0, 30, 15, 99], [7, 7, 7, 0]]), tensor([True, True, True, False])
    assert scaled(values, mask)[:, :3].tolist() == [[0, 1, 0.25], [0.5] * 3]


@pytest.mark.parametrize("name", RULES)
def test_every_rule_obeys_the_mask(train, name):
    assert train("Masked-v0", f"policy={name} env.streams=2").eval.mean == 20  # the env asserts it


@pytest.mark.parametrize("name", ["ucb1", "thompson_gaussian"])
def test_a_deep_agent_learns_cartpole(name):
    result = dqnctl.train("cartpole", [f"policy={name}", "run.steps=20000", "eval.every=5000", "eval.episodes=8"])
    assert dqnctl.evaluate(dqnctl.load(result.run), 16).mean > 100  # random play scores 22
