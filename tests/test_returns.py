"""Returns and schedules, on worked numbers."""

import pytest
import torch
from helpers import last_agent, table
from torch import tensor

from dqnctl import InputError
from dqnctl.config.kinds import Schedule
from dqnctl.core.returns import Window, lambda_returns, monte_carlo_returns, n_step_returns

NO, SECOND = tensor([False] * 3), tensor([False, True, False])


@pytest.mark.parametrize(
    ("terminal", "last", "n", "expected"),
    [
        (NO, NO, None, [1 + 1 + 1, 0.125, 3]),
        (NO, NO, 1.6, [2, 0.25, 2]),
        (NO, SECOND, None, [2, 0.25, 2]),  # a truncation still bootstraps
        (SECOND, SECOND, None, [2, 0, 2]),
        (SECOND, SECOND, 1.0, [1, 0.5, 1]),  # the ending lies beyond n
    ],
)
def test_n_step_returns(terminal, last, n, expected):
    returns = n_step_returns(Window(tensor([1.0, 2, 4]), terminal, last), tensor(0.5), n and tensor(n))
    assert [part.item() for part in returns] == expected


@pytest.mark.parametrize(
    ("discount", "traces", "expected"),
    [
        ([0.5, 0.5, 0.5], [0, 0, 0], [5, 10, 20]),
        ([0.5, 0.5, 0.5], [1, 1, 1], [7, 12, 20]),
        ([0.5, 0.5, 0.5], [0.5, 0.5, 0.5], [5.75, 11, 20]),  # 2 + (16 + 20) / 4, and then 1 + (8 + 11) / 4
        ([0.5, 0, 0.5], [0.5, 0.5, 0.5], [3.5, 2, 20]),  # a termination
        ([0.5, 0.5, 0.5], [0.5, 0.5, 0], [5.5, 10, 20]),  # a truncation, with padding after it
    ],
)
def test_lambda_returns(discount, traces, expected):
    assert (
        lambda_returns(tensor([1.0, 2, 4]), tensor(discount), tensor([8.0, 16, 32]), tensor(traces)).tolist()
        == expected
    )


@pytest.mark.parametrize("length", [1, 2, 7, 64, 100])
def test_monte_carlo_returns_match_a_backward_loop(length):
    reward, discount = torch.rand(2, 3, length, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    discount, expected = discount * (discount > 0.1), [0]
    for step in reversed(range(length)):
        expected.insert(0, reward[:, step] + discount[:, step] * expected[0])
    torch.testing.assert_close(monte_carlo_returns(reward, discount), torch.stack(expected[:-1], 1))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [("linear", [16, 12.25, 8.5, 1, 1]), ("cosine", [16, 13.8033, 8.5, 1, 1]), ("exponential", [16, 8, 4, 1, 1])],
)
def test_schedules(shape, expected):
    schedule = Schedule[float](start=16, end=1, steps=100, shape=shape)
    assert [schedule.at(step) for step in (0, 25, 50, 100, 999)] == pytest.approx(expected, abs=1e-4)


def test_an_exponential_schedule_cannot_reach_zero(train):
    with pytest.raises(InputError, match="neither start nor end at 0"):
        train("OneState-v0", "", "learner.optimizer.lr={start: 1, end: 0, steps: 9, shape: exponential}")


def test_scheduled_gamma_and_n_step_are_followed_and_logged(train):
    gamma, n_step = "learner.gamma={start: 0.9, end: 0.5, steps: 200}", "learner.n_step={start: 9, end: 1, steps: 200}"
    result = train("OneState-v0", "run.steps=1000 run.log_every=100 policy.epsilon=1", gamma, n_step)
    assert [(row["gamma"], row["n_step"]) for row in table(result, "metrics")[:2]] == [(0.7, 5), (0.5, 1)]
    assert last_agent(result).q_values([1]) == pytest.approx([2, 1], abs=0.05)  # 9 steps of random play give 1.5
