"""What is said before a run, and during it."""

import json
import random
import re
import shutil
from collections import namedtuple
from pathlib import Path

import ale_py  # noqa: F401  (registers the games)
import gymnasium
import pytest
import yaml
from helpers import Notes, cli, make_loop, schedule

import dqnctl
from dqnctl.config.fields import walk
from dqnctl.config.presets import built_in
from dqnctl.config.schema import Config
from dqnctl.core.evaluation import EvalEpisode, Evaluation
from dqnctl.core.progress import Best
from dqnctl.planning.plan import plan_run
from dqnctl.planning.preflight import refuse_large_evaluation
from dqnctl.training.diagnosis import Diagnosis


def test_a_dry_run_tells_what_the_run_then_does():
    settings = ["dqn-cartpole", "run.steps=2000", "policy.epsilon.steps=4000", "eval.episodes=0"]
    told = json.loads(cli("train", *settings, "--dry-run", "--json").stdout)
    assert not list(Path().iterdir()) and told["weights"] == 5 * 128 + 129 * 128 + 129 * 2
    assert told["unfinished_schedules"] == [
        "policy.epsilon gets only to 0.525, not 0.05: its schedule takes 4,000 steps, and the run 2,000."
    ]
    done = cli("train", *settings, "--json", "--out", "run")
    assert json.loads(done.stdout)["updates"] == told["updates"] and told["unfinished_schedules"][0] in done.stderr
    assert told["config"] == yaml.safe_load(Path("run/config.yaml").read_text())


def test_a_disk_too_small_for_the_checkpoint_is_refused(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(2**28))
    settings = ["memory.capacity=100_000"]
    with pytest.raises(dqnctl.InputError, match=r"0\.7 GiB of disk.*capacity=2\d000 would fit"):
        dqnctl.preflight("dqn-paper", settings)
    assert dqnctl.preflight("dqn-paper", [*settings, "run.checkpoint_every=null"])["bytes"]["disk"]["needed"] < 2**26


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("learner.batch_size=65536 network.hidden=[8192]", r"A batch of 65,536 steps .* Lower learner\.batch_size"),
        ("memory.capacity=5e7", r"A replay buffer .* memory\.capacity=\d+ would fit"),
        ("eval.episodes=1e9", r"1,000,000,000 episodes .* eval\.episodes"),
        ("network.hidden=[65536,65536]", r"Shrink network\.hidden"),
    ],
)
def test_what_outgrows_the_memory_is_refused_and_named(overrides, message, monkeypatch):
    monkeypatch.setattr("dqnctl.planning.preflight.usable_memory", lambda: 2 * 2**30)
    with pytest.raises(dqnctl.InputError, match=message):
        dqnctl.train("cartpole", overrides.split())
    assert not Path("runs").exists()


def test_under_ulimit_the_mapped_checkpoint_counts_too(monkeypatch):
    monkeypatch.setattr("dqnctl.planning.preflight.usable_memory", lambda: 3 * 2**30)
    assert dqnctl.preflight("cartpole", ["memory.capacity=5e7"])
    monkeypatch.setattr("dqnctl.planning.preflight.address_limit", lambda: 4 * 2**30)
    with pytest.raises(dqnctl.InputError, match="would fit") as refusal:
        dqnctl.preflight("cartpole", ["memory.capacity=5e7"])
    assert dqnctl.preflight("cartpole", re.findall(r"memory\.capacity=\d+", str(refusal.value)))


def test_streams_and_sequences_count_too(monkeypatch):
    monkeypatch.setattr("dqnctl.planning.preflight.usable_memory", lambda: 2**30)
    with pytest.raises(dqnctl.InputError, match=r"Lower env\.streams"):
        dqnctl.preflight(
            "cartpole", ["env.streams=1024", "network.hidden=[65536,4,65536,4,65536,4,65536]", "learner.batch_size=1"]
        )
    with pytest.raises(dqnctl.InputError, match=r"memory\.sequence\.length"):
        dqnctl.preflight("r2d2", ["memory.capacity=50_000"])


def test_a_huge_evaluation_is_refused():
    refuse_large_evaluation(1000)
    with pytest.raises(dqnctl.InputError, match="Ask for fewer"):
        refuse_large_evaluation(10**12)


def warnings_of(preset, overrides):
    notes = Notes()
    dqnctl.train(preset, overrides.split(), watcher=notes)
    return [line for line in notes.text.splitlines() if line.startswith("Warning")]


def test_runaway_values_are_diagnosed_once():
    Path("greedy.py").write_text("import torch\nclass Up(torch.nn.Module):\n  def forward(self, v, t): return -v\n")
    (warning,) = warnings_of(
        "dqn-cartpole", "learner.loss=greedy.py:Up learner.gamma=0.5 run.steps=4000 eval.episodes=0"
    )
    assert "allow only 0.00 to 2.00" in warning and "learner.optimizer.lr" in warning


def test_the_optimism_of_random_priors_is_not_taken_for_runaway_values():
    Path("cheap.py").write_text(
        "import gymnasium\ndef make():\n"
        "  return gymnasium.wrappers.TransformReward(gymnasium.make('MountainCar-v0'), lambda reward: reward / 1e4)\n"
    )
    assert warnings_of("bootstrapped", "env.id=cheap.py:make run.steps=4000 eval.episodes=0") == []


def test_returns_beyond_the_support_are_diagnosed_and_a_sound_run_is_left_in_peace():
    settings = "run.steps=4000 eval.episodes=0 network.head=categorical"
    (warning,) = warnings_of("cartpole", f"{settings} network.head.v_min=-10 network.head.v_max=10")
    assert "network.head.v_min and v_max" in warning
    assert warnings_of("cartpole", f"{settings} {schedule('policy.epsilon', 1, 0.1)}") == []


@pytest.mark.parametrize(("scores", "warns"), [([20, 30, 25], True), ([400, 450, 380], False), ([9, 9, 500], False)])
def test_a_collapse_is_diagnosed_but_noise_is_not(scores, warns):
    said = []
    evaluation = Evaluation([EvalEpisode(0, score) for score in scores])
    Diagnosis(make_loop("cartpole"), said.append).after_evaluation(evaluation, Best(9000, 500), untrained=22)
    assert ["fallen from 500.00 at step 9,000" in message for message in said] == [True] * warns


FAMILIES = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "gymnasium.envs.box2d")
GAMES = [
    "Pong",
    "Breakout",
    "SpaceInvaders",
    "Seaquest",
    "Qbert",
    "MsPacman",
    "Enduro",
    "Asteroids",
    "Boxing",
    "Skiing",
]
CONTINUOUS = ("Pendulum", "Continuous", "BipedalWalker", "CarRacing")
ENVS = [
    name
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith(FAMILIES) and not any(word in name for word in CONTINUOUS)
]


@pytest.mark.parametrize("env", [*ENVS, "CarRacing-v3", *(f"ALE/{game}-v5" for game in GAMES)])
def test_a_bare_preset_trains_evaluates_and_animates(env):
    Path("bare.yaml").write_text(f"env: {{id: {env}}}")
    brief = "run.steps=64 memory.warmup=32 memory.capacity=500 env.streams=2 learner.batch_size=4 eval.episodes=1"
    discrete = ["env.kwargs.continuous=false"] * (env == "CarRacing-v3")
    result = dqnctl.train("bare.yaml", [*brief.split(), "eval.max_steps=4", *discrete])
    assert result.updates and dqnctl.animate(dqnctl.load(result.run), "play.gif").lengths[0] <= 4


KEYS = sorted({".".join(key) for key, _, _ in walk(Config)})
VALUES = [
    *(
        "0",
        "-1",
        "1",
        "2",
        "0.5",
        "1e-4",
        "1e6",
        "1e30",
        "1e999",
        ".nan",
        "yes",
        "false",
        "null",
        "'7'",
        "10%",
        "2h",
        "é",
    ),
    *("[]", "[1]", "[0, 0]", "[3, 2, 1, 0]", "[[1, 2, 3]]", "[a]", "[{}]", "[{type: 1}]", "{}", "{a: 1}", "{type: []}"),
    *(
        "{start: 1}",
        "{start: 1, end: 0, steps: 0}",
        "*x",
        "&x [*x]",
        "!!binary eA==",
        "!!set {a}",
        "a:b",
        "x.py:Y",
        "{1: 2}",
    ),
    *(
        "auto",
        "table",
        "latest",
        "sarsa",
        "reinforce",
        "ucb1",
        "apex",
        "rank",
        "none",
        "quantile",
        "Adam",
        "file.py:Name",
    ),
]


@pytest.mark.parametrize("seed", range(4))
def test_mutated_presets_and_overrides_are_accepted_or_refused_clearly(seed):
    generator, accepted = random.Random(seed), 0
    sources = [plan_run(name).yaml().encode() for name in ("cartpole", "r2d2-small", "bandit", "maze-reinforce")]
    sources += [built_in()[name].read_bytes() for name in ("pendulum", "drqn", "maze-sarsa")]
    for _ in range(300):
        lines = generator.choice(sources).splitlines(keepends=True)
        for _ in range(generator.randrange(3)):
            index = generator.randrange(len(lines))
            line, place = lines[index], generator.randrange(len(lines[index]) + 1)
            lines[index] = generator.choice(
                [
                    line.partition(b":")[0] + f": {generator.choice(VALUES)}\n".encode(),
                    line[:place] + bytes([generator.randrange(256)]) + line[place:],
                    *(b"\n", line * 2, b"  " + line, line.lstrip(), line[:place], generator.choice(lines)),
                ]
            )
        Path("mutated.yaml").write_bytes(b"".join(lines))
        overrides = [f"{generator.choice(KEYS)}={generator.choice(VALUES)}" for _ in range(generator.randrange(3))]
        try:
            accepted += bool(plan_run("mutated.yaml", overrides).yaml())
        except dqnctl.InputError as error:
            assert 10 < len(str(error)) < 1000
    assert 30 < accepted < 270


@pytest.mark.parametrize(
    ("preset", "precision", "threads"),
    [("atari-cpu", "bfloat16", 3), ("atari-cpu", "float32", 4), ("atari-fast", "bfloat16", 4), ("cartpole", "auto", 1)],
)
def test_a_light_learner_leaves_a_core_to_the_emulator(preset, precision, threads, monkeypatch):
    monkeypatch.setattr("dqnctl.planning.hardware.usable_cores", lambda: 4)
    settings = [f"run.precision={precision}", "run.device=cpu", "memory.capacity=10_000"]
    assert dqnctl.preflight(preset, settings)["config"]["run"]["threads"] == threads


def test_a_dry_run_checks_each_env_of_a_group():
    told = cli("train", "dqn-cartpole", "--env", "CartPole-v1,Acrobot-v1", "--dry-run").stdout
    assert "CartPole-v1" in told and "Acrobot-v1" in told
    assert "Acrobat" in cli("train", "dqn-cartpole", "--env", "CartPole-v1,Acrobat-v1", "--dry-run", status=2).stderr
