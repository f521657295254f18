"""One update on worked numbers. With no hidden layer and a zero input, a network's values are its head's biases."""

import pytest
import torch
from helpers import make_loop, run_loop

from dqnctl.core.tensors import Batch


def learner_with(values, target_values, overrides=""):
    base = "env.id=OneState-v0 network.hidden=[] learner.double=false learner.optimizer.type=sgd learner.optimizer.lr=1"
    learner = make_loop("dqn-cartpole", f"{base} {overrides}").parts.learner
    with torch.no_grad():
        biases(learner.target.network).copy_(torch.tensor(target_values).flatten())
        biases(learner.network).copy_(torch.tensor(values).flatten())
    return learner


def biases(network):
    return list(network.parameters())[-1]


def update(learner, reward, discount, mask=None):
    """Learns from one transition with action 0; gives the loss and the new values."""
    nothing, one = [torch.zeros(1, 1, 1, 1)], torch.ones(1, 1)
    mask = mask and torch.tensor([[mask]]).bool()
    learner.learn(Batch(nothing, mask, torch.tensor([[0]]), reward * one, discount * one, nothing, mask, one))
    return learner.totals[0].item(), biases(learner.network).tolist()


@pytest.mark.parametrize(
    ("overrides", "loss", "value"),
    [
        ("learner.loss=mse", 4.5, 4),  # the target is 1 + 0.5 * 6, so the error is 3
        ("learner.loss=huber", 2.5, 2),
        ("learner.loss=mse learner.grad_clip=0.5", 4.5, 1.5),
        ("learner.loss=mse learner.grad_clip=100", 4.5, 4),
        ("learner.loss=mse learner.double=true", 2, 3),  # the network prefers action 1, which the target values at 4
        ("learner.loss=mse learner.target=none", 0.5, 2),
    ],
)
def test_one_update(overrides, loss, value):
    assert update(learner_with([1.0, 2.0], [6.0, 4.0], overrides), 1, 0.5) == (loss, [value, 2])


def test_huber_is_quadratic_for_small_errors():
    assert update(learner_with([0.0, 0.0], [0.0, 0.0], "learner.loss=huber"), 0.5, 0) == (0.125, [0.5, 0])


def test_the_target_obeys_the_mask():
    assert update(learner_with([0.0, 0.0], [5.0, 1.0], "learner.loss=mse"), 0, 1, [0, 1])[1] == [1, 0]
    assert update(learner_with([0.0, 0.0], [5.0, 1.0], "learner.loss=mse"), 3, 0, [0, 0])[1] == [3, 0]


def test_a_soft_target_moves_after_each_update():
    learner = learner_with([0.0, 0.0], [8.0, 4.0], "learner.target.type=soft learner.target.tau=0.25")
    update(learner, 0, 0)
    assert biases(learner.target.network).tolist() == [6, 3]


def test_a_target_held_in_bfloat16_gives_what_the_network_gives():
    switches = "network.layer_norm=true learner.target.every=8 run.precision=bfloat16"
    parts = run_loop(make_loop("rainbow-100k", f"{switches} memory.capacity=99 memory.warmup=25"), 32).parts
    batch, _ = parts.memory.sample(torch.rand(4, dtype=torch.float64))
    arguments = (batch.observation, torch.randn(parts.network.noise_size), torch.bfloat16)
    assert torch.equal(parts.learner.target.network(*arguments), parts.network(*arguments))


def test_a_hard_target_is_copied_on_its_own_interval():
    loop = make_loop("dqn-cartpole", "env.streams=1 learner.train_every=10 learner.target.every=501 memory.warmup=0")
    target, copies = biases(loop.parts.learner.target.network), 0
    previous = target.clone()
    for _, now in loop:
        copies += not torch.equal(previous, target)
        previous = target.clone()
        if now == 5010:
            break
    assert copies == 10
