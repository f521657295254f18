import random

import numpy as np
import pytest
import torch
from helpers import CPU, last_agent, make_loop, run_loop
from test_storage import FIRST, SPACES, replay_of, row

import dqnctl
from dqnctl.learners.outputs import QOutputs
from dqnctl.memory.sequences import SequenceLayout, SequenceStorage


def memory(capacity, streams, frames, n_step, windows):
    storage = SequenceStorage(SPACES, capacity, streams, frames, n_step, CPU, windows)
    return replay_of(storage)


def everything(replay):
    return replay.sample((torch.arange(len(replay), dtype=torch.float64) + 0.5) / len(replay))[0]


def windows_in(replay):
    """By first observation: the state, the burn-in, and for each learned step what it sees and aims at."""
    batch, found = everything(replay), {}
    for index in range(len(replay)):
        stacks, recurrent = batch.observation[0][index].tolist(), batch.recurrent
        steps = [
            (stacks[t], recurrent.action[index, t], batch.reward[index, t], batch.discount[index, t], stacks[ahead])
            for t, ahead in enumerate(batch.next_index[index])
            if batch.weight[index, t]
        ]
        burns = batch.burn_in and batch.burn_in.applies[index]
        burned = batch.burn_in.observation[0][index].tolist() if burns else []
        found[stacks[0][-1]] = (recurrent.state[index, 0, 0], burned, steps)
    return found


def slow_twin(histories, depth, frames, n_step, windows):
    """The state after a row is that row's observation, and so is its action."""

    def stack(history, time):
        return [
            history[time - back]["input0"] if back <= history[time]["episode_step"] else 0
            for back in range(frames)[::-1]
        ]

    def before(history, time, otherwise):
        return history[time - 1]["input0"] if history[time]["episode_step"] else otherwise

    found = {}
    for history in histories:
        for start in range(max(0, len(history) - depth + frames - 1 + windows.burn_in + windows.stride), len(history)):
            end = next((time for time in range(start, len(history)) if history[time]["last"]), np.inf)
            incomplete = min(end, start + windows.length + n_step - 1) >= len(history)
            if history[start]["episode_step"] % windows.stride or end == start or incomplete:
                continue
            steps = []
            for time in range(start, min(end, start + windows.length)):
                reward, discount = 0, 1
                for ahead in range(time + 1, min(end, time + n_step) + 1):
                    reward += discount * history[ahead]["reward"]
                    discount *= 0 if history[ahead]["terminal"] else 0.5
                    if not discount:
                        break
                steps.append((stack(history, time), before(history, time, -1), reward, discount, stack(history, ahead)))
            first = start - windows.burn_in * (history[start]["episode_step"] >= windows.burn_in)
            burned = [stack(history, time) for time in range(first, start)]
            found[history[start]["input0"]] = (before(history, first, 0), burned, steps)
    return found


@pytest.mark.parametrize("seed", range(25))
def test_sequences_match_a_slow_twin_with_streams_at_their_own_pace(seed):
    generator = random.Random(seed)
    streams, frames, n_step, length = (generator.randint(1, limit) for limit in (3, 3, 3, 6))
    windows = SequenceLayout(length, generator.randint(1, length), 0.9, generator.randint(0, 5), 1, stores_state=True)
    depth = frames + n_step + length + windows.burn_in + windows.stride + generator.randint(0, 9)
    replay, histories = memory(depth * streams, streams, frames, n_step, windows), [[] for _ in range(streams)]
    names = iter(range(1, 10_000))
    for _ in range(100):
        targets, chunk = generator.sample(range(streams), k=generator.randint(1, streams)), []
        for history in (histories[stream] for stream in targets):
            age = history[-1]["episode_step"] + 1 if history and not history[-1]["last"] else 0
            last, terminal = (age > 0 and generator.random() < 0.1 for _ in range(2))
            chunk.append(row(next(names), age, generator.randint(-3, 3), last, terminal))
            history.append(chunk[-1][0])
        rows = np.concatenate(chunk, dtype=SPACES.row)
        replay.append(rows, np.array(targets), torch.tensor(rows["input0"].tolist()).view(-1, 1, 1).expand(-1, 2, 1))
        assert (windows_in(replay) if len(replay) else {}) == slow_twin(histories, depth, frames, n_step, windows)


def test_a_priority_mixes_the_largest_and_the_mean_error_of_the_learned_steps():
    replay = memory(40, 1, 1, 1, SequenceLayout(length=4, stride=4, eta=0.9))
    for age in range(4):
        replay.append(row(age, age, last=age == 3), FIRST)
    errors = torch.tensor([[1.0, 5.0, 3.0, 99.0]])  # the fourth is padding
    assert replay.storage.priority(torch.tensor([0]), errors).item() == pytest.approx(0.9 * 5 + 0.1 * 3)


WINDOWS = "memory.sequence.length=4 memory.sequence.overlap=2 memory.type=uniform learner.n_step=1"


@pytest.mark.parametrize("burn_in", [0, 2, 3])
def test_with_frozen_weights_the_learner_unrolls_the_actors_values(burn_in):
    frozen = (
        "run.eager=true learner.optimizer.lr=0 env.streams=3 env.frame_stack=2 memory.capacity=150 memory.warmup=100"
    )
    loop = make_loop("r2d2-small", f"{WINDOWS} {frozen} memory.sequence.burn_in={burn_in}")
    actor, network, acted = loop.parts.actor, loop.parts.network, {}
    evaluate = actor._evaluate

    def spy(observation, noise):
        values, state = evaluate(observation, noise)
        acted.update({stack.numpy().tobytes(): value for stack, value in zip(observation[0], values, strict=True)})
        return values, state

    actor._evaluate = spy
    batch = everything(run_loop(loop, 200).parts.memory)
    reading, learned = QOutputs(network, batch, None, torch.float32), batch.weight > 0
    stacks = batch.observation[0]
    following = stacks.take_along_dim(batch.next_index[..., None, None], 1)
    for outputs, seen in [(reading.outputs, stacks[:, :4]), (reading.next_outputs, following)]:
        expected = torch.stack([acted[stack.numpy().tobytes()] for stack in seen[learned]])
        torch.testing.assert_close(network.head(outputs)[learned], expected)


def test_only_the_stream_that_ends_forgets():
    loop = make_loop("r2d2-small", "env.streams=2")
    actor, rows = loop.parts.actor, np.zeros(2, loop.collector.envs.rows.dtype)
    actor.see(rows)
    fresh = actor.values()
    actor.act(torch.ones(6))
    rows["episode_step"], rows["reward"] = (0, 1), 1
    actor.see(rows)
    assert (actor.values() == fresh).all(1).tolist() == [True, False]


def loss_of_second_episode(first_episode, length=4, burn_in=2):
    """Two episodes of 3 steps. Gives the loss of the second's windows, and the steps that they learn from."""
    sizes = f"memory.sequence.length={length} memory.sequence.overlap={length - 2} memory.sequence.burn_in={burn_in}"
    loop = make_loop("r2d2-small", f"{WINDOWS} {sizes} env.streams=1")
    parts, rows = loop.parts, np.zeros(1, loop.collector.envs.rows.dtype)
    for value in (first_episode, 0.5, first_episode):
        for age in range(4):
            rows[0] = ((value, age), True, value * bool(age), age, age == 3, False, 0)
            parts.actor.see(rows)
            rows["action"] = parts.actor.act(torch.ones(3))
            parts.memory.append(rows, FIRST, parts.actor.lstm_state)
    batch = parts.memory._batch_at(torch.tensor([4, 6]), torch.ones(2))
    parts.learner.learn(batch)
    return parts.learner.totals[0].item(), batch.observation[0][:, :length, 0, 1][batch.weight > 0].tolist()


def test_burn_in_and_padding_read_no_other_episode_and_padding_adds_no_loss():
    assert loss_of_second_episode(0.1) == loss_of_second_episode(-7)
    assert loss_of_second_episode(0.1)[0] == pytest.approx(loss_of_second_episode(0.1, length=9)[0], rel=1e-5)


def test_an_episode_shorter_than_the_burn_in_is_learned_from():
    assert loss_of_second_episode(0.1, burn_in=10)[1] == [0, 1, 2, 2]


def test_only_a_recurrent_agent_recalls_a_cue_after_twenty_steps():
    task = [
        *("env.id=Recollection-v0", "memory.sequence.length=24", "memory.sequence.overlap=0", "policy=epsilon_greedy"),
        *("learner.gamma=0.99", "learner.batch_size=16", "learner.train_every=32", "learner.target.every=320"),
        *("learner.optimizer.lr.start=5e-3", "run.steps=30_000", "eval.episodes=0", "run.compile=false"),
    ]
    recurrent, forgetful = (
        dqnctl.evaluate(last_agent(dqnctl.train("r2d2-small", [*task, *lstm])), 200).mean
        for lstm in ([], ["network.lstm=null"])
    )
    assert recurrent == 1 and 0.4 < forgetful < 0.6


def test_r2d2_trains_evaluates_and_animates_on_pong_with_only_its_sizes_overridden():
    sizes = "env.streams=2 memory.capacity=1000 memory.warmup=260 learner.batch_size=2 learner.train_every=100"
    result = dqnctl.train("r2d2", f"{sizes} run.steps=400 eval.episodes=1 eval.max_steps=30".split())
    agent = dqnctl.load(result.run)
    assert result.updates == 2 and dqnctl.animate(agent, "pong.gif").lengths == [30]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("memory.sequence=null", "learns from replayed sequences"),
        ("memory.sequence.overlap=16", "must be below its length"),
        ("network.lstm=null memory.sequence.burn_in=9", "there is no LSTM"),
        ("memory.type=uniform memory.sequence.eta=0.5", "no priorities"),
        ("memory.capacity=300", "at least 544"),
        ("env.workers=17", "need at least as many"),
    ],
)
def test_what_has_no_meaning_is_refused(overrides, message):
    with pytest.raises(dqnctl.InputError, match=message):
        dqnctl.train("r2d2-small", overrides.split())
