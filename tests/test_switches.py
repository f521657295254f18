"""Every DQN improvement alone, and every pair of them together."""

import random
from collections import defaultdict
from itertools import chain, combinations, product

import numpy as np
import pytest
import torch
from helpers import last_agent, make_loop, replay_traces, run_loop, schedule

CATEGORICAL = "network.head.type=categorical network.head.v_min=0 network.head.v_max=12 network.head.atoms=13"
QUANTILE = "network.head.type=quantile network.head.quantiles=5"
SEQUENCES = "memory.sequence.length=3 memory.sequence.overlap=1"
LSTM = "network.lstm.units=8 memory.sequence.burn_in=2"
SWITCHES = [
    ["", "learner.double=true", "learner.munchausen=true"],
    ["", "learner.n_step=3"],
    ["", "learner.rescale=true"],
    ["", *(f"network.dueling={kind}" for kind in ("average", "max", "naive"))],
    ["", "network.noisy=true"],
    ["", CATEGORICAL, QUANTILE],
    ["", "network.layer_norm=true"],
    ["", SEQUENCES, f"{SEQUENCES} {LSTM}", f"{SEQUENCES} {LSTM} network.lstm.state=zero"],
    [
        "",
        "memory.type=proportional",
        "memory.type=proportional memory.importance_sampling=false",
        "memory.type=rank memory.sort_every=20",
        "memory.type=rank memory.sort_every=20 memory.law=linear",
        "memory.type=greedy",
    ],
]
IMAGES = "env.id=Cue-v0 env.kwargs.form=channels_last env.image.size=[28,28]"
TASKS = ["", "env.id=Masked-v0", f"{IMAGES} network.torso=impala", f"{IMAGES} network.torso=efficient"]


def values_learned(train, overrides):
    task = "run.steps=2000 env.max_episode_steps=5 policy.epsilon=1 " + schedule("learner.optimizer.lr", 0.02, 0, 2000)
    return last_agent(train("OneState-v0", f"{task} {overrides}")).q_values(np.ones(1))


@pytest.mark.parametrize("switch", [option for options in SWITCHES for option in options[1:] if "n_step" not in option])
def test_each_switch_learns_its_fixed_point(train, switch):
    assert values_learned(train, switch) == pytest.approx([10, 8.1 if "munchausen" in switch else 9], abs=0.15)


OTHER_SWITCHES = [
    *(f"network.activation={name}" for name in ("leaky_relu", "elu", "gelu", "silu", "tanh")),
    *("network.normalize=true", "learner.normalize_rewards=true", "policy.max_repeat=5"),
    *("network.head=hl_gauss", "network.head=ensemble", "network.head=ensemble policy=bootstrapped"),
    *("learner.optimizer.weight_decay=0.1", "learner.optimizer.lr.shape=cosine", "learner.grad_clip=0.01"),
    *(f"learner.optimizer={name}" for name in ("muon", "rmsprop", "sgd")),
    f"{SEQUENCES} learner.td_lambda=0.5",
]


def test_every_switch_changes_what_is_learned():
    """So none is ignored, and no two are the same thing."""
    small = "network.hidden=[8,8] memory.warmup=40 learner.batch_size=8 learner.target.every=200 run.steps=400"
    small += " learner.optimizer.lr.start=0.1"  # so that the network and its target soon disagree
    outcomes = defaultdict(list)
    for switch in dict.fromkeys([*chain(*SWITCHES), *OTHER_SWITCHES]):
        weights = run_loop(make_loop("dqn-cartpole", f"{small} run.eager=true {switch}"), 240).parts.weights
        outcomes[weights.numpy().tobytes()].append(switch)
    assert [switches for switches in outcomes.values() if len(switches) > 1] == []


def test_n_step_learns_its_fixed_point(train):
    # Its returns follow the actions that were taken, so the policy has to become greedy.
    switch = "learner.n_step=3 " + schedule("policy.epsilon", 1, 0, 100)
    assert values_learned(train, switch)[0] == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize("head", ["", "network.head.type=categorical network.head.v_max=150", QUANTILE])
def test_rescaled_values_are_scaled_back(train, head):
    values = values_learned(train, f"env.kwargs.rewards=[10] learner.rescale=true {head}")
    assert values == pytest.approx([100], rel=0.02)


@pytest.mark.parametrize("head", [CATEGORICAL, QUANTILE])
def test_munchausen_has_the_same_fixed_point_with_a_distribution(train, head):
    assert values_learned(train, f"learner.munchausen=true {head}") == pytest.approx([10, 8.1], abs=0.15)


def covering_every_pair(factors):
    def pairs(choice):
        return set(combinations(enumerate(choice), 2))

    generator, chosen = random.Random(0), []
    candidates = generator.sample(list(product(*factors)), 3000)
    missing = {
        ((i, a), (j, b)) for i, j in combinations(range(len(factors)), 2) for a in factors[i] for b in factors[j]
    }
    while missing:
        chosen.append(max(candidates, key=lambda choice: len(pairs(choice) & missing)))
        missing -= pairs(chosen[-1])
    return [" ".join(filter(None, choice)) for choice in chosen]


@pytest.mark.parametrize("switches", covering_every_pair([*SWITCHES, TASKS]))
def test_switches_combine_train_and_trace(switches, monkeypatch):
    small = "network.hidden=[8,8] memory.capacity=60 memory.warmup=20 learner.batch_size=4 learner.updates=1"
    overrides = f"{small} env.streams=2 learner.train_every=4 learner.target.every=20 run.steps=100 {switches}"
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", LSTM not in switches)  # its fused LSTM cannot be traced
    eager = make_loop("dqn-cartpole", f"{overrides} run.eager=true")
    before = [weights.clone() for weights in eager.parts.network.parameters()]
    replay_traces(monkeypatch)
    replayed = make_loop("dqn-cartpole", f"{overrides} run.compile=true")
    torch.testing.assert_close(run_loop(eager, 100).state(), run_loop(replayed, 100).state(), rtol=0, atol=0)
    assert not all(map(torch.equal, before, eager.parts.network.parameters()))
