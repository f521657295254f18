import random
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from helpers import CPU

from dqnctl.core.returns import n_step_returns
from dqnctl.core.spaces import Input, Spaces
from dqnctl.memory.replay import ReplayBuffer
from dqnctl.memory.samplers import Uniform
from dqnctl.memory.storage import ReplayStorage
from dqnctl.memory.valid_indices import ValidIndices
from dqnctl.planning.plan import plan_run

SPACES = Spaces((Input((), "values", (), "float32"),), (0, 1), masked=True)


FIRST = np.array([0])


def replay_of(storage, gamma=0.5):
    sampler = Uniform()
    sampler.valid = ValidIndices(storage.size, CPU)
    return ReplayBuffer(storage, partial(n_step_returns, gamma=torch.tensor(gamma)), sampler)


def memory(capacity=64, streams=1, frames=1, n_step=1):
    return replay_of(ReplayStorage(SPACES, capacity, streams, frames, n_step, CPU))


def row(observation, age, reward=0, last=False, terminal=False):
    return np.array([(observation, (True, observation % 2), reward, age, last, terminal, observation)], SPACES.row)


def add_episode(replay, first, rewards, ending=None):
    """Observations count up from `first`."""
    for age, reward in enumerate([0, *rewards]):
        last = bool(ending) and age == len(rewards)
        replay.append(row(first + age, age, reward, last, last and ending == "terminated"), FIRST)


def transitions(replay):
    """Everything that can be drawn, by newest frame: (stack, reward, discount, next stack)."""
    batch, _ = replay.sample((torch.arange(len(replay), dtype=torch.float64) + 0.5) / len(replay))
    assert torch.equal(batch.action.float(), batch.observation[0][..., -1])
    assert torch.equal(batch.next_mask[..., 1].float(), batch.next_observation[0][..., -1] % 2)
    columns = (batch.observation[0], batch.reward, batch.discount, batch.next_observation[0])
    found = {entry[0][-1]: entry for entry in zip(*(column[:, 0].tolist() for column in columns), strict=True)}
    assert len(found) == len(replay)
    return found


@pytest.mark.parametrize(("ending", "target"), [("terminated", 1.5), ("truncated", 3.5)])
def test_an_n_step_window_stays_in_its_episode(ending, target):
    replay = memory(n_step=3)
    add_episode(replay, 10, [1, 1], ending)
    add_episode(replay, 20, [100])
    found = transitions(replay)
    _, reward, discount, following = found[10]
    assert (set(found), reward + discount * 8, following) == ({10, 11}, target, [12])


def test_an_n_step_sum_stops_short_of_the_write_position():
    replay = memory(capacity=5, n_step=3)  # five observations span four steps
    add_episode(replay, 0, [1, 2, 3, 4, 5, 6])
    assert transitions(replay) == {2: ([2], 6.25, 0.125, [5]), 3: ([3], 8, 0.125, [6])}


def test_a_frame_stack_never_crosses_the_write_position():
    replay = memory(capacity=8, frames=4)
    add_episode(replay, 0, [0] * 9)
    assert sorted(entry[0] for entry in transitions(replay).values()) == [[*range(t - 3, t + 1)] for t in (5, 6, 7, 8)]


def test_a_lost_life_cuts_the_return_but_not_the_stack():
    replay = memory(frames=2, n_step=2)
    for age in range(4):
        replay.append(row(age + 1, age, reward=1, terminal=age == 1), FIRST)
    assert transitions(replay) == {1: ([0, 1], 1, 0, [1, 2]), 2: ([1, 2], 1.5, 0.25, [3, 4])}


def slow_twin(histories, depth, frames, n_step):
    def stack(history, time):
        return [
            history[time - back]["input0"] if back <= history[time]["episode_step"] else 0
            for back in range(frames)[::-1]
        ]

    found = {}
    for history in histories:
        for time in range(max(0, len(history) - depth + frames - 1), len(history)):
            ahead = history[time + 1 : time + 1 + n_step]
            if history[time]["last"] or not (len(ahead) == n_step or any(entry["last"] for entry in ahead)):
                continue
            reward, discount = 0, 1
            for end, entry in enumerate(ahead, time + 1):  # noqa: B007
                reward += discount * entry["reward"]
                discount *= 0 if entry["terminal"] else 0.5
                if entry["terminal"] or entry["last"]:
                    break
            found[history[time]["input0"]] = (stack(history, time), reward, discount, stack(history, end))
    return found


@pytest.mark.parametrize("seed", range(12))
def test_the_storage_matches_a_slow_twin_with_streams_at_their_own_pace(seed):
    generator = random.Random(seed)
    streams, frames, n_step = (generator.randint(1, 4) for _ in range(3))
    depth = frames + n_step + generator.randint(1, 8)
    replay, histories = memory(depth * streams, streams, frames, n_step), [[] for _ in range(streams)]
    names = iter(range(1, 10_000))
    for _ in range(300):
        targets = generator.sample(range(streams), k=generator.randint(1, streams))
        chunk = []
        for history in (histories[stream] for stream in targets):
            age = history[-1]["episode_step"] + 1 if history and not history[-1]["last"] else 0
            last, terminal = (age > 0 and generator.random() < 0.25 for _ in range(2))
            chunk.append(row(next(names), age, generator.randint(-3, 3), last, terminal))
            history.append(chunk[-1][0])
        replay.append(np.concatenate(chunk, dtype=SPACES.row), np.array(targets))
        if generator.random() < 0.1:
            replay.break_off(targets[0])
            histories[targets[0]][-1]["last"] = True
        if generator.random() < 0.3:  # otherwise the changes pile up
            assert (transitions(replay) if len(replay) else {}) == slow_twin(histories, depth, frames, n_step)


def test_uniform_draws_are_even_and_stay_inside():
    replay = memory()
    for first in (10, 20, 30):
        add_episode(replay, first, [0], "terminated")
    replay.prepare()
    uniforms = torch.tensor([*np.linspace(0, 1, 300, endpoint=False)[:-1] + 1e-9, np.nextafter(1, 0)])
    assert Counter(replay.sample(uniforms)[0].action.flatten().tolist()) == {10: 100, 20: 100, 30: 100}


def test_a_million_atari_steps_fit_in_7_gib():
    loop_bytes = sum(tensor.nbytes for tensor in _paper_memory().values())
    assert 6.5 < loop_bytes / 2**30 < 7
    assert plan_run("dqn-paper").memory_bytes == pytest.approx(loop_bytes, rel=0.01)


def _paper_memory():
    storage = ReplayStorage(plan_run("dqn-paper").spaces, 1_000_000, 1, 4, 1, torch.device("meta"))
    return replay_of(storage).state()


def test_each_piece_counts_the_rows_written_to_it(monkeypatch):
    monkeypatch.setattr("dqnctl.memory.storage.PIECE_BYTES", 7 * SPACES.row.itemsize)
    replay, generator, expected = memory(capacity=30, streams=3), random.Random(0), np.zeros(5, int)
    for _ in range(100):
        (position,) = replay.storage.append(row(0, 0), np.array([generator.choice([0, 0, 1, 2])]))
        expected[position // 7] += 1
        assert list(replay.storage.edits().values()) == expected.tolist()
