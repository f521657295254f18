"""The default recipe: units do not matter, boards are seen as boards, and what was stated or stored stays."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import CPU, ROOT, interrupted, last_agent, make_loop, run_loop, same_state, table
from toys import OneState, Recollection  # noqa: F401  (`bare` finds envs here)

import dqnctl
from dqnctl.config import defaults
from dqnctl.core.boards import grid_shape, is_board
from dqnctl.core.rescaling import Rescaling
from dqnctl.core.tensors import Target
from dqnctl.envs.spaces import inputs_of
from dqnctl.networks.heads import HLGauss
from dqnctl.networks.scaler import Scaler
from dqnctl.planning.plan import plan_run
from dqnctl.policies.persistent import EpsilonZGreedy
from dqnctl.policies.rules import EpsilonGreedy, Greedy

BARE = ROOT / "benchmarks/bare.yaml"
QUICK = "network.hidden=[32] learner.batch_size=32 learner.optimizer.lr.start=1e-2 eval.every=null eval.episodes=50"


class Threshold(gymnasium.Env):
    """Two steps. In each, saying whether a level is above its middle pays. The rest of what it shows is useless."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(2)

    def __init__(self, unit=1, pay=1, pays_after=0):
        self.unit, self.pay, self.unpaid = unit, pay, pays_after

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        self.level, glitch = self.np_random.choice([-1, -0.5, 0.5, 1]), self.np_random.random() < 0.01
        return np.float32([self.unit * (self.level + 100), 7e5, 1e9 if glitch else self.np_random.random()])

    def step(self, action):
        self.steps, self.unpaid = self.steps + 1, self.unpaid - 1
        reward = self.pay * (action == (self.level > 0)) * (self.unpaid < 0)
        return self.observe(), reward, self.steps == 2, False, {}


class Pair(gymnasium.Env):
    """One step. Two pieces lie side by side anywhere on a board, and the action tells which is on the left."""

    action_space = spaces.Discrete(2)

    def __init__(self, form):
        self.form = form
        self.observation_space = {
            "numbers": spaces.Box(0, 2, (6, 7), np.int64),
            "planes": spaces.Box(0, 1, (2, 6, 7), bool),
            "bytes": spaces.Box(0, 255, (6, 7, 2), np.uint8),
            "floats": spaces.Box(0, 1, (18, 21, 2), np.float32),
        }[form]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board, (self.swapped, row, column) = np.zeros((6, 7), int), self.np_random.integers([2, 6, 6])
        self.board[row, column : column + 2] = (2, 1) if self.swapped else (1, 2)
        return self.observe(), {}

    def observe(self):
        planes = np.stack([self.board == 1, self.board == 2], -1)
        forms = {"numbers": self.board, "planes": planes.transpose(2, 0, 1), "bytes": 200 * planes.astype(np.uint8)}
        return forms.get(self.form, planes.repeat(3, 0).repeat(3, 1).astype(np.float32))

    def step(self, action):
        return self.observe(), float(action == self.swapped), True, False, {}


class Shaped(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.shape = shape

    def forward(self, values):
        assert values.shape[1:] == self.shape
        return values


class Lock(OneState):
    """Twelve right actions in a row pay 1, and a wrong one ends the episode. Which is right differs by the step."""

    observation_space = spaces.Discrete(13)

    def observe(self):
        return self.age

    def step(self, action):
        is_right = action == (0b101100111010 >> self.age) % 2
        self.age += is_right
        return self.age, float(self.age == 12), not is_right or self.age == 12, False, {}


def bare(env, overrides, out=None):
    return dqnctl.train(BARE, [f"env.id=test_defaults:{env}", *QUICK.split(), *overrides.split()], out)


@pytest.mark.parametrize(
    ("unit", "pay", "more"),
    [
        (1e-4, 1e6, ""),
        (1e4, 1e-6, ""),
        (1, 1e6, "env.kwargs.pays_after=150 eval.env_kwargs.pays_after=0"),
        (1, 1e-6, "network.head=hl_gauss"),
        (1, 1e6, "network.head=categorical"),
        (1, 1e6, "network.head=quantile learner.target=soft"),
    ],
)
def test_units_do_not_matter_and_values_stay_in_the_envs(unit, pay, more):
    task = f"env.kwargs.unit={unit} env.kwargs.pay={pay} learner.gamma=0 learner.train_every=8 memory.capacity=2000"
    agent = last_agent(bare("Threshold", f"{task} run.steps=6000 policy.epsilon=0.5 {more}"))
    assert dqnctl.evaluate(agent).mean / pay > 1.95
    assert agent.q_values(np.float32([unit * 101, 7e5, 0.5])) / pay == pytest.approx([0, 1], abs=0.06)


@pytest.mark.parametrize("head", ["scalar", "hl_gauss"])
def test_true_values_are_learned_far_beyond_the_returns_of_the_play_that_they_come_from(head):
    task = "env.kwargs.rewards=[3000,1000] env.max_episode_steps=5 learner.gamma=0.9 learner.n_step=1 policy.epsilon=1"
    result = bare("OneState", f"{task} learner.target.every=100 run.steps=12000 network.head={head}")
    assert last_agent(result).q_values([1]) == pytest.approx([30_000, 28_000], rel=0.01)
    assert table(result, "metrics")[-1]["q_mean"] == pytest.approx(29_000, rel=0.02)


def test_the_logged_loss_is_in_the_envs_units():
    small, large = (table(bare("Threshold", f"run.steps=1200 env.kwargs.pay={pay}"), "metrics") for pay in (1, 1024))
    assert large[-1]["loss"] == pytest.approx(1024**2 * small[-1]["loss"], rel=1e-3)


def test_new_units_leave_the_values_as_they_were():
    parts = run_loop(make_loop(BARE, "memory.warmup=100"), 300).parts
    observation, units = [torch.randn(5, 1, 1, 4)], parts.network.head.rescaling
    networks = (parts.network, parts.learner.target.network)
    before, scale = [network.head(network(observation)) for network in networks], units.scale.item()
    parts.memory.storage.column("reward").mul_(50)
    parts.normalizer._fit_returns(rate=1)
    assert units.scale > 10 * scale
    torch.testing.assert_close([network.head(network(observation)) for network in networks], before, atol=0.01, rtol=0)


def test_the_scaler_ignores_outliers_and_constants_and_keeps_rare_and_drifting_features():
    scaler, normal = Scaler(3), torch.randn(2000, generator=torch.Generator().manual_seed(0))
    samples = torch.stack([5 + 0.01 * normal, torch.full([2000], 0.1), torch.zeros(2000)], 1)
    samples[:20, 0], samples[:2, 2] = -9999, 1e-7
    scaler.fit(samples, rate=0.5)
    usual, constant, rare = scaler(torch.tensor([5.01, 0.1, 1e-7])).tolist()
    assert (usual, constant, rare) == (pytest.approx(0.9, abs=0.1), 0, pytest.approx(3.3, abs=0.1))
    assert scaler(torch.tensor([3e38, -3e38, 3e38])).abs().max() < 10
    scaler.fit(samples + torch.tensor([2, 0, 0]), rate=0.5)
    assert scaler.center[0] == pytest.approx(6, abs=0.01)


def test_hl_gauss_spreads_the_target_around_its_value():
    head, certain = HLGauss(5, -2, 2, Rescaling()), torch.eye(5)[[4, 4]]
    inside, beyond = head.wanted(Target(torch.tensor([-1.0, 99]), torch.tensor([0.5, 0.5]), certain))
    # The bins' edges lie 2/3, 2 and 10/3 standard deviations from the value 0.
    assert inside.tolist() == pytest.approx([0.0223, 0.2299, 0.4954, 0.2299, 0.0223], abs=1e-4)
    assert beyond.sum() == pytest.approx(1) and beyond.argmax() == 4


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Box(0, 3, (15, 15), np.int64), (1, 15, 15)),
        (spaces.Box(-1, 1, (3, 3), np.int8), (1, 3, 3)),
        (spaces.MultiBinary([12, 8, 8]), (12, 8, 8)),
        (spaces.Box(0, 1, (8, 8, 12), bool), (12, 8, 8)),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), (3, 7, 7)),
        (spaces.Box(0, 1, (3, 40, 50)), (3, 40, 50)),
        (spaces.Box(-np.inf, np.inf, (30, 5)), None),  # a window of prices
        (spaces.Box(0, 100_000, (30, 5), np.int64), None),  # in cents
        (spaces.Box(0, 1, (10, 50, 4)), None),  # for several assets
        (spaces.Box(0, 1, (2, 9), bool), None),
    ],
)
def test_what_is_a_board(space, shape):
    (part,) = inputs_of(space, images=True)
    assert (grid_shape(part) if is_board(part) else None) == shape


@pytest.mark.parametrize(
    ("form", "more"),
    [
        ("numbers", ""),
        ("planes", "env.frame_stack=2"),
        ("bytes", ""),
        ("floats", ""),
        ("numbers", "network.torso=[[16,3,1]]"),
    ],
)
def test_a_board_is_learned_through_convolutions_and_exported(form, more):
    agent = last_agent(result := bare("Pair", f"env.kwargs.form={form} run.steps=5000 run.threads=1 {more}"))
    assert any(isinstance(module, torch.nn.Conv2d) for module in agent.network.modules()) and result.eval.mean == 1
    if form == "bytes":
        dqnctl.save(result.run, "agent.onnx")  # which checks the graph against the agent


@pytest.mark.parametrize(("more", "shape"), [("", (2, 6, 7)), ("network.flatten=true", (84,))])
def test_a_torso_of_ones_own_gets_a_boards_shape(more, shape):
    loop = make_loop(
        BARE, f"env.id=test_defaults:Pair env.kwargs.form=planes network.torso=test_defaults:Shaped {more}"
    )
    assert [module.shape for module in loop.parts.network.modules() if type(module).__name__ == "Shaped"] == [shape]


def test_random_actions_last_k_steps_with_a_probability_of_one_over_k_and_stay_legal():
    streams, generator = 20_000, torch.Generator().manual_seed(0)
    policy, values = (
        EpsilonZGreedy(EpsilonGreedy(torch.tensor(0.5), Greedy()), 4, streams, CPU),
        torch.eye(99)[[0] * streams],
    )
    first, greedy = policy(values, None, torch.rand(streams, 100, generator=generator)), torch.ones(streams, 100)
    shares = [(first > 0).float().mean()] + [
        ((policy(values, None, greedy) == first) & (first > 0)).float().mean() for _ in range(4)
    ]
    assert shares == pytest.approx([0.5, 0.5 / 2, 0.5 / 3, 0.5 / 4, 0], abs=0.015)
    for interrupt in ({"mask": values.bool()}, {"running": torch.zeros(streams, dtype=torch.bool)}):
        policy(values, None, torch.rand(streams, 100, generator=generator))
        policy.observe([], values, interrupt.get("running", torch.ones(streams, dtype=torch.bool)), greedy)
        assert not policy(values, interrupt.get("mask"), greedy).any()


def test_bootstrapped_heads_open_a_lock_that_random_actions_do_not():
    task = ["env.id=test_defaults:Lock", "run.steps=12000", "memory.warmup=100", "eval.every=null", "eval.episodes=1"]
    fixed = [*task, "learner.batch_size=64", "network.hidden=[32]", "learner.target.every=100"]
    assert dqnctl.train("bootstrapped", fixed).eval.mean == 1 and dqnctl.train("dqn-cartpole", fixed).eval.mean == 0


@pytest.mark.parametrize("task", ["env.id=CartPole-v1", "env.id=test_defaults:Pair env.kwargs.form=bytes"])
def test_the_defaults_resume_exactly(task):
    settings = f"{task} run.steps=1600 memory.warmup=200 run.log_every=400 eval.episodes=1 run.threads=1".split()
    dqnctl.train(BARE, settings, "whole")
    interrupted(BARE, settings, "split", 800)
    assert same_state("whole", dqnctl.resume("split").run)


@pytest.mark.parametrize(
    "preset", ["dqn-2013", "dqn-paper", "rainbow", "rainbow-100k", "apex", "r2d2", "keras-rl-cartpole", "dqn-cartpole"]
)
def test_a_published_preset_takes_nothing_from_the_recipe_on_any_env(preset, monkeypatch):
    overrides = ["env.id=Acrobot-v1", "network.torso=auto", "env.reward_clip=false"]
    with_recipe = plan_run(preset, overrides).values()
    monkeypatch.setattr(defaults, "RECIPE", {})
    assert plan_run(preset, overrides).values() == with_recipe


@pytest.mark.parametrize("source", ["run", "run/best.safetensors", "run/config.yaml"])
def test_a_stored_run_takes_nothing_from_the_recipe(source):
    shutil.copytree(ROOT / "tests/stored/format-2-shares", "run")
    go_on = dqnctl.train if source.endswith("yaml") else dqnctl.resume
    config = last_agent(go_on(source, ["run.steps=300"], out="more")).config
    assert not (config.network.normalize or config.normalizes_rewards or config.policy.max_repeat > 1)


def test_what_the_user_sets_wins_over_the_recipe():
    Path("mine.yaml").write_text("env: {id: CartPole-v1}\nlearner: {munchausen: true}\neval: {episodes: 0}")
    config = plan_run("mine.yaml").config
    assert config.env.streams == 1 and not config.learner.double
    assert plan_run("mine.yaml", ["env.streams=3"]).config.env.streams == 3
    assert not plan_run(BARE, ["network.head=categorical", "network.head.v_max=500"]).config.normalizes_rewards


def test_the_advice_to_stack_frames_helps():
    forgetful, stacked = (
        bare("Recollection", f"env.kwargs.delay=2 run.steps=5000 env.frame_stack={frames}") for frames in (1, 4)
    )
    assert "env.frame_stack=4" in forgetful.verdict.sentences(forgetful.run, 5000)[-1] and stacked.eval.mean == 1
