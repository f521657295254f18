"""RL Zoo's files, read as data."""

import re
from pathlib import Path

import pytest
from helpers import ROOT

import dqnctl
from dqnctl.config import atari, defaults, sb3
from dqnctl.config.fields import flat, walk
from dqnctl.config.presets import load_preset
from dqnctl.config.schema import Config
from dqnctl.planning.plan import plan_run


def entry(*lines, file="dqn.yml", name="CartPole-v1"):
    Path(file).write_text("\n  ".join([f"{name}:", "n_timesteps: !!float 1e5", *lines]))
    return file


def settings(file, *overrides):
    return dict(flat(plan_run(file, overrides).values()))


def test_what_an_entry_leaves_out_is_as_sb3_has_it():
    expected = {
        **{"env.streams": 1, "run.steps": 100_000, "memory.capacity": 1_000_000, "memory.warmup": 100},
        **{"network.hidden": [64, 64], "network.dueling": "none", "network.normalize": False},
        **{"learner.loss": "huber", "learner.grad_clip": 10, "learner.optimizer.lr": 1e-4, "learner.batch_size": 32},
        **{"learner.train_every": 4, "learner.updates": 1, "learner.target.every": 10_000, "learner.double": False},
        **{"policy.epsilon.start": 1, "policy.epsilon.end": 0.05, "policy.epsilon.steps": "10%"},
    }
    assert expected.items() <= settings(entry()).items()
    quantile = {"network.head.quantiles": 200, "learner.optimizer.lr": 5e-5, "learner.optimizer.eps": 0.01 / 32}
    quantile |= {"learner.grad_clip": None, "policy.epsilon.end": 0.01, "policy.epsilon.steps": "0.5%"}
    assert quantile.items() <= settings(entry(file="qrdqn.yml")).items()
    assert settings(entry("policy_kwargs: dict(n_quantiles=7)"))["network.head.quantiles"] == 7


def test_none_of_our_own_defaults_is_left_in_place():
    stated = dict(flat(sb3.Dqn(n_timesteps=1).settings(has_quantiles=False)))
    ours = [key for recipe in (defaults.RECIPE, atari.DEFAULTS) for key, _ in flat(recipe)]
    assert [key for key in ours if key not in stated and key.rpartition(".")[0] not in stated] == []


def test_intervals_count_as_in_sb3_and_overrides_win():
    file = entry(
        *("n_envs: 4", "train_freq: [8, step]", "gradient_steps: -1", "target_update_interval: 250", "frame_stack: 2"),
        *("learning_rate: lin_1.5e-3", 'policy_kwargs: "dict(net_arch=[8, 9], activation_fn=nn.Tanh)"'),
        "env_wrapper: [gymnasium.wrappers.TimeLimit: {max_episode_steps: 9}]",
    )
    expected = {"learner.train_every": 32, "learner.updates": 32, "learner.target.every": 248, "env.frame_stack": 2}
    expected |= {"learner.optimizer.lr.start": 1.5e-3, "learner.optimizer.lr.end": 0, "learner.gamma": 0.5}
    expected |= {"network.hidden": [8, 9], "network.activation": "tanh"}
    expected |= {"env.wrappers": [{"type": "TimeLimit", "kwargs": {"max_episode_steps": 9}}]}
    assert expected.items() <= settings(file, "learner.gamma=0.5").items()
    assert dqnctl.train(file, ["run.steps=128", "memory.capacity=200", "eval.episodes=1"]).updates == 32


def test_the_atari_entry_serves_every_game():
    wrapper = "env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]"
    file = entry(wrapper, "frame_stack: 4", "policy: CnnPolicy", "optimize_memory_usage: True", name="atari")
    expected = {"env.atari.noop_max": 30, "env.atari.life_loss_terminal": True, "env.atari.sticky": 0}
    expected |= {"env.action_repeat": 4, "env.reward_clip": True, "env.image.size": [84, 84], "env.streams": 1}
    expected |= {"network.torso": "nature", "network.hidden": [512], "learner.n_step": 1}
    assert expected.items() <= settings(file, "env.id=PongNoFrameskip-v4").items()
    with pytest.raises(dqnctl.InputError, match="Name the env with --env"):
        load_preset(file)
    with pytest.raises(dqnctl.InputError, match="no entry for CartPole-v1, only for atari"):
        load_preset(file, ["env.id=CartPole-v1"])


def test_it_says_what_it_cannot_carry_over():
    file = entry(
        *("callback: my.Callback", "normalize: \"{'norm_obs': True, 'norm_reward': False}\"", "tau: 0.19"),
        *("target_update_interval: 8", "policy_kwargs: dict(optimizer_class=th.optim.RMSprop, normalize_images=False)"),
        name="CartPole-v0",
    )
    with pytest.warns(dqnctl.RunWarning) as heard:
        found = settings(file, "env.id=CartPole-v1")
    named = ("callback", "normalize uses", "tau", "RMSprop", "normalize_images", "written for CartPole-v0")
    assert all(name in str(heard[0].message) for name in named)
    assert (found["network.normalize"], found["learner.normalize_rewards"]) == (True, False)
    assert found["learner.target.tau"] == 0.1  # two updates leave 0.81 of the target, as SB3's one move does


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("policy_kwargs: dict(net_arch=open('ran', 'w'))", "dqn.yml:3: policy_kwargs is not plain data"),
        ("normalize: open('ran', 'w')", "normalize is not plain data"),
        ("env_wrapper: mine.Wrapper", "env.wrappers=[mine:Wrapper]"),
        ("train_freq: [1, episode]", "counts episodes"),
        ("learning_rate: lin_fast", "learning_rate cannot hold 'lin_fast'"),
        ("gama: 0.9", "Did you mean gamma?"),
        ("gamma: 7", "dqn.yml:3 (gamma): learner.gamma must be"),
        ("policy_kwargs: [1]", "policy_kwargs cannot hold"),
    ],
)
def test_what_is_not_data_is_refused_and_never_run(line, message):
    Path("mine.py").write_text("open('ran', 'w')")
    with pytest.raises(dqnctl.InputError, match=re.escape(message)):
        plan_run(entry(line))
    assert not Path("ran").exists()


def test_sb3s_names_lead_to_our_settings_in_errors_and_in_the_docs():
    known, page = {".".join(key) for key, _, _ in walk(Config)}, (ROOT / "docs/from-sb3.md").read_text()
    for name, key in sb3.SETTINGS.items():
        assert key in known or key.rpartition(".")[0] == "policy.epsilon"
        assert any(f"`{name}`" in line and f"`{key}`" in line for line in page.splitlines()), name
    for override in ("learner.gradient_steps=4", "gradient_steps=4"):
        with pytest.raises(dqnctl.InputError, match=r"Did you mean learner\.updates"):
            load_preset("cartpole", [override])
