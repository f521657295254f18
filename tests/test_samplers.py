import random

import numpy as np
import pytest
import torch
from helpers import CPU, make_loop, run_loop
from torch import tensor

from dqnctl.core.component import Sizes
from dqnctl.memory.priorities import FLOOR, UNIT
from dqnctl.memory.prioritized import Greedy, Proportional, Rank
from dqnctl.memory.valid_indices import ValidIndices

ONE = tensor(1.0)


def make(kind, size, alpha=1.0, beta=ONE):
    rank = Rank(alpha if kind == "power" else None, beta, sort_every=1)
    sampler = {"proportional": Proportional(alpha, beta), "greedy": Greedy()}.get(kind, rank)
    sampler.valid = ValidIndices(size, CPU)
    sampler.setup(Sizes(features=0, actions=0, positions=size))
    return sampler


def track(sampler, changes):
    positions, opens = np.array([*changes]), np.array([*changes.values()])
    sampler.valid.track(list(changes.items()))
    sampler.track(tensor(positions[~opens]), tensor(positions[opens]))


def write(sampler, positions, errors):
    sampler.update(tensor(positions), tensor(errors, dtype=torch.float64))
    sampler.refresh()


def filled(kind, errors, size=8, **options):
    sampler = make(kind, size, **options)
    track(sampler, dict.fromkeys(errors, True))
    write(sampler, list(errors), list(errors.values()))
    return sampler


def priorities(sampler):
    return (sampler.priorities.leaves / UNIT).tolist()


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("proportional", {}, [9 / 14, 1 / 14, 4 / 14]),
        ("proportional", {"alpha": 0.5}, [3 / 6, 1 / 6, 2 / 6]),
        ("proportional", {"alpha": 0.0}, [1 / 3] * 3),
        ("power", {}, [0.545, 0.182, 0.273]),
        ("linear", {}, [3 / 6, 1 / 6, 2 / 6]),
    ],
)
def test_frequencies_and_weights_follow_the_law(kind, options, expected):
    sampler = filled(kind, {1: 9, 40: 1, 77: 4}, size=100, **options)
    batches = torch.rand(5000, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    positions = torch.cat([sampler(uniforms)[0] for uniforms in batches])
    assert (positions.bincount()[[1, 40, 77]] / len(positions)).tolist() == pytest.approx(expected, abs=0.005)
    weights = dict(zip(*(column.tolist() for column in sampler(batches.flatten()[:100])), strict=True))
    assert [weights[position] for position in (1, 40, 77)] == pytest.approx(min(expected) / np.array(expected), 0.01)


def test_priority_sums_do_not_drift():
    sampler = filled("proportional", {0: 1e8, 1: 1, 2: 1})
    write(sampler, [0, 1, 2, 0], [1, 1, 1, 1])
    assert sampler.priorities.blocks.sum() / UNIT == pytest.approx(3, abs=1e-5)
    assert set(sampler(torch.rand(999, dtype=torch.float64))[0].tolist()) == {0, 1, 2}


def test_the_search_never_leaves_the_filled_positions():
    sampler = filled("proportional", {20: 0.3, 21: 0, 50: 7}, size=100)
    assert sampler.find(tensor([0, 1, np.nextafter(1, 2)], dtype=torch.float64)).tolist() == [20, 50, 50]


def test_importance_weights_scale_the_loss_but_not_the_priorities():
    toy = "env.id=OneState-v0 env.kwargs.rewards=[2] env.kwargs.ends_after=1 env.streams=2 network.hidden=[]"
    replay = "memory.type=proportional memory.alpha=1 memory.beta=1 learner.loss=mse learner.n_step=1"
    parts = run_loop(make_loop("dqn-cartpole", f"{toy} {replay}"), 2).parts
    for weights in parts.network.parameters():
        weights.detach().zero_()
    parts.memory.prepare()
    write(parts.memory.sampler, [0, 1], [1, 3])
    batch, starts = parts.memory.sample(torch.zeros(2, dtype=torch.float64))
    assert batch.weight.flatten().tolist() == pytest.approx([1, 1 / 3])
    parts.memory.update(starts, parts.learner.learn(batch))
    assert priorities(parts.memory.sampler)[:2] == pytest.approx([2, 2], abs=1e-5)
    assert parts.learner.totals[0].item() == pytest.approx((2 + 2 / 3) / 2)


def slow_twin(kind, errors, uniforms, alpha, beta):
    """The errors of the items that a batch holds, and their weights."""
    ranked = sorted(errors.values(), reverse=True)
    if kind == "greedy":
        return [ranked[index % len(ranked)] for index in range(len(uniforms))], [1] * len(uniforms)
    items = {
        "proportional": [(errors[position], (errors[position] + FLOOR) ** alpha) for position in sorted(errors)],
        "power": [(error, rank**-alpha) for rank, error in enumerate(ranked, 1)],
        "linear": [(error, len(ranked) + 1 - rank) for rank, error in enumerate(ranked, 1)][::-1],
    }[kind]
    ends = np.cumsum([odds for _, odds in items])
    drawn = [items[(ends <= (index + u) / len(uniforms) * ends[-1]).sum()] for index, u in enumerate(uniforms)]
    weights = np.array([(len(items) * odds / ends[-1]) ** -beta for _, odds in drawn])
    return [error for error, _ in drawn], weights / weights.max()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["proportional", "power", "linear", "greedy"])
def test_each_sampler_matches_a_slow_twin(kind, seed):
    generator, size = random.Random(seed), [7, 100, 333][seed]
    sampler, errors, largest = make(kind, size, 0.6, tensor(0.4)), {}, 1.0
    for _ in range(150):
        changes = {generator.randrange(size): generator.random() < 0.7 for _ in range(generator.randint(1, 6))}
        track(sampler, changes)
        errors = {p: largest if p in changes else errors[p] for p in errors | changes if changes.get(p, True)}
        if not errors:
            continue
        sampler.refresh()
        uniforms = [generator.random() for _ in range(9)]
        positions, weights = (column.tolist() for column in sampler(tensor(uniforms, dtype=torch.float64)))
        expected_errors, expected_weights = slow_twin(kind, errors, uniforms, 0.6, 0.4)
        assert [errors[position] for position in positions] == expected_errors
        assert weights == pytest.approx(expected_weights, rel=1e-4)
        written = {position: generator.uniform(0.01, 3) for position in positions}
        write(sampler, positions, [written[position] for position in positions])
        errors, largest = errors | written, max(largest, *written.values())


def test_between_sorts_rank_draws_only_what_is_there():
    sampler = filled("power", {0: 9, 1: 5, 2: 1})
    track(sampler, {0: False, 5: True})
    assert set(sampler(torch.rand(99, dtype=torch.float64))[0].tolist()) == {1, 2, 5}
