import numpy as np
import pytest
import torch
from helpers import make_loop, run_loop

from dqnctl.core.random_streams import RandomStream


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [("dqn-cartpole", "env.frame_stack=4 env.streams=3"), ("dqn-2013", "env.streams=2 env.max_episode_steps=15")],
)
def test_a_sampled_stack_is_the_one_that_was_acted_on(preset, overrides):
    loop = make_loop(preset, f"{overrides} run.eager=true memory.capacity=60 memory.warmup=30 learner.train_every=50")
    acted, advance = set(), loop.parts.actor._advance

    def spy():
        stacks = advance()
        acted.update(stack.numpy().tobytes() for stack in stacks[0])
        return stacks

    loop.parts.actor._advance = spy
    batch, _ = run_loop(loop, 150).parts.memory.sample(torch.linspace(0, 0.999, 200, dtype=torch.float64))
    assert {stack.numpy().tobytes() for stack in [*batch.observation[0], *batch.next_observation[0]]} <= acted


@pytest.mark.parametrize("streams", [1, 3, 16])
def test_the_number_of_updates_does_not_depend_on_the_streams(streams):
    loop = make_loop(
        "dqn-cartpole", f"env.streams={streams} memory.warmup=200 learner.train_every=20 learner.updates=2"
    )
    assert run_loop(loop, 400).updates == 20


def test_exported_state_is_all_that_learning_depends_on():
    overrides = "memory.capacity=200 memory.warmup=50 learner.target.every=70 learner.optimizer.lr=1e-3"
    first, second = run_loop(make_loop("dqn-cartpole", overrides), 400), make_loop("dqn-cartpole", overrides)
    for name, tensor in second.state().items():
        tensor.copy_(first.state()[name])
    for loop in (first, second):
        for _ in range(5):
            loop.parts.memory.append(*first.newest[:2])
            loop.update()
    torch.testing.assert_close(first.state(), second.state(), rtol=0, atol=0)


def test_noise_depends_on_its_seed_purpose_and_counter_alone():
    def draws(seed, purpose, skip=0):
        noise = RandomStream(seed, purpose, 20_000, torch.device("cpu"))
        noise.state()["draws"].fill_(skip)
        return np.array([noise.next()[0].item() for _ in range(10 - skip)])

    assert np.array_equal(draws(0, "a")[7:], draws(0, "a", skip=7))
    assert len({*draws(0, "a"), *draws(1, "a"), *draws(0, "b")}) == 30
