import re
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from dqnctl import InputError
from dqnctl.config.presets import load_preset, run_name
from dqnctl.config.reference import reference
from dqnctl.planning.plan import plan_run, settled

BARE = "env: {id: CartPole-v1}\n"


def plan(text, *overrides):
    Path("my.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return plan_run("my.yaml", overrides)


def test_later_layers_win():
    Path("base").mkdir()
    Path("base/first.yaml").write_text("extends: cartpole\nlearner: {gamma: 0.5, batch_size: 7, updates: 2}")
    Path("base/second.yaml").write_text("extends: first.yaml\nlearner: {batch_size: 8, updates: 3}")
    config = plan("extends: base/second.yaml\nlearner: {updates: 4, n_step: 9}", "learner.n_step=2").config
    learner = config.learner
    assert (learner.gamma, learner.batch_size, learner.updates, learner.n_step) == (0.5, 8, 4, 2)
    assert (config.env.id, config.description) == ("CartPole-v1", "")


def test_a_new_type_drops_only_the_keys_that_it_lacks():
    values = plan("extends: keras-rl-cartpole", "learner.optimizer.lr=0.5", "learner.optimizer.type=sgd").values()
    assert values["learner"]["optimizer"] == {"type": "sgd", "lr": 0.5, "weight_decay": 0}
    assert plan(BARE, "learner.target=none").values()["learner"]["target"] == {"type": "none"}
    assert plan(BARE, "learner.optimizer.type=rmsprop").config.learner.optimizer.eps == 1e-5


def test_a_schedule_can_be_changed_in_part_and_its_share_becomes_steps():
    planned = plan("extends: dqn-cartpole", "policy.epsilon.end=0.2", "policy.epsilon.steps=25%", "run.steps=8000")
    epsilon = settled(planned.config, planned.factory.traits).policy.epsilon
    assert (epsilon.start, epsilon.end, epsilon.steps) == (1.0, 0.2, 2000)


@pytest.mark.parametrize("million", ["1e6", "1_000_000", "1.0e+6", "'1000000'", "01000000"])
def test_numbers_as_people_write_them(million):
    in_file = plan(f"{BARE}run: {{steps: {million}}}\nlearner: {{optimizer: {{lr: 1e-4}}}}").config
    assert in_file == plan(BARE, f"run.steps={million}", "learner.optimizer.lr=1e-4").config
    assert (in_file.run.steps, type(in_file.run.steps), in_file.learner.optimizer.lr) == (1_000_000, int, 0.0001)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    text = f"{BARE}network:\nlearner:\n  double: yes  # café\n  optimizer: {{type: Adam}}\nrun: {{time_limit: 90m}}\n"
    clean = plan(BARE, "learner.double=true", "run.time_limit=5400")
    assert plan(text.replace("\n", "\r\n").encode(encoding)).config == clean.config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learner:\n  gama: 0.9", "my.yaml:3: learner.gama is not a setting. Did you mean learner.gamma?"),
        ("learner:\n  lr: 0.1", "my.yaml:3: learner.lr is not a setting. Did you mean learner.optimizer.lr?"),
        ("learner:\n  gamma: 0.9\n  gamma: 0.8", "my.yaml:4: learner.gamma is given twice (first at my.yaml:3)"),
        (
            "learner: {gamma: 1.5}",
            "my.yaml:2: learner.gamma must be a number from 0 to 1 or {start, end, steps, shape}, not 1.5",
        ),
        ("learner: {gamma: .nan}", "learner.gamma must be a number from 0 to 1"),
        (
            "learner: {loss: hubert}",
            "learner.loss must be huber, mse, file.py:Name or module:Name, not 'hubert'. Did you mean huber?",
        ),
        ("learner: {target: null}", "learner.target must be a section"),
        ("learner.gamma: 0.9", "nest each part"),
        ("run: {steps: yes}", "run.steps must be a whole number from 1, not True"),
        ("run: {steps: 1.5}", "run.steps must be a whole number"),
        ("run: {time_limit: 1:30}", "run.time_limit must be a time"),
        ("policy: {type: softmx}", "Did you mean softmax?"),
        ("policy: {type: softmax, epsilon: 0.1}", "my.yaml:2: policy.epsilon has no effect with type softmax"),
        ("policy: {type: softmax, temperature: {start: 1}}", "policy.temperature also needs end and steps"),
        ("eval: {episodes: 0, every: 5}", "my.yaml:2: eval.every has no effect"),
        ("extends: dqn-cartpole\nlearner: {double: true, target: none}", "learner.double has no effect"),
        ("extends: dqn-cartpole\nlearner: {double: true, munchausen: true}", "Munchausen averages"),
        ("learner: {munchausen: {alpha: 2}}", "learner.munchausen.alpha must be a number from 0 to 1"),
        ("network: {noisy: 0.5}", "network.noisy must be false, true or {sigma}"),
        ("policy: {type: greedy}", "my.yaml:2: this agent would never explore"),
        ("policy: {epsilon: {start: 0, end: 0}}", "would never explore"),
        ("network: {head: {type: categorical, v_min: 200}}", "v_min must be below v_max"),
        ("network: {head: {atoms: 11}}", "network.head.atoms has no effect with type scalar"),
        ("network: {head: quantile}\nlearner: {loss: huber}", "the head quantile has a loss of its own"),
        ("extends: dqn-cartpole\nnetwork: {hidden: [], layer_norm: true}", "there are no hidden layers"),
        ("memory: {alpha: 0.3}", "memory.alpha has no effect with type uniform"),
        ("memory: {type: rank, law: linear, alpha: 0.3}", "the linear law has no exponent"),
        ("memory: {type: proportional, importance_sampling: no, beta: 1}", "importance sampling is off"),
        ("network: {torso: nature}", "gives them no images"),
        ("run: {steps: 1000}\nmemory: {warmup: 5000}", "run.steps is 1,000, memory.warmup 5,000"),
        ("memory: {capacity: 2}", "memory.capacity must be at least"),
        ("extends: my.yaml", "my.yaml:2: extends leads back"),
        ("extends: cartpol", "Did you mean cartpole?"),
        ("run:\n\tsteps: 5", "my.yaml:3: not valid YAML"),
        ("run: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "nested deeper"),
        ("a: " + "[" * 5000, "nested deeper"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)), "aliases expanded"),
        ("#" * 200_000, "at most 100,000 bytes"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_a_file_is_named(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(BARE + text)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("learner.gama=0.9", "override 'learner.gama=0.9': learner.gama is not a setting"),
        ("run.steps", "Write KEY=VALUE"),
        ("env.id=Cartpole-v1", "Did you mean CartPole-v1?"),
        ("env.id=os:getcwd", "must be a subclass of gymnasium.Env"),
        ("env.id=Pendulum-v1", "Cut them up with env.action_bins"),
        ("env.action_bins=3", "are not continuous"),
        ("env.kwargs.colour=red", "unexpected keyword argument 'colour'"),
        ("env.atari.sticky=0.1", "env.atari.sticky has no effect: CartPole-v1 is not an Atari game"),
        ("env.image.gray=false", "shows no images"),
    ],
)
def test_a_mistake_in_an_override_is_named(override, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(BARE, override)


def test_a_key_may_be_unused_if_it_keeps_its_value_or_a_later_layer_disables_it():
    assert "atari" not in plan(BARE, "env.atari.sticky=0.25").values()["env"]
    assert "every" not in plan(f"{BARE}eval: {{every: 5}}", "eval.episodes=0").values()["eval"]


def test_the_order_of_overrides_does_not_hide_an_unused_key():
    with pytest.raises(InputError, match="has no effect"):
        plan(BARE, "learner.loss=huber", "network.head.type=categorical")
    with pytest.raises(InputError, match="has no effect"):
        plan(BARE, "policy.epsilon=0.3", "policy.type=softmax")


def test_a_setting_may_come_before_its_type():
    assert plan(BARE, "memory.alpha=0.3", "memory.type=rank").config.memory.alpha == 0.3


def test_a_part_is_switched_on_by_true_or_by_its_settings():
    assert plan(BARE, "network.noisy=true").config.network.noisy.sigma == 0.5
    assert plan(BARE, "network.noisy.sigma=0.2").config.network.noisy.sigma == 0.2
    assert plan("extends: rainbow-100k", "network.noisy=true").config.network.noisy.sigma == 0.1
    assert plan("extends: rainbow", "network.noisy=no", "policy=softmax").config.network.noisy is False


def test_atari_games_have_defaults_of_their_own():
    env = plan("env: {id: ALE/Pong-v5}").config.env
    assert (env.action_repeat, env.frame_stack, env.reward_clip, env.atari.sticky) == (4, 4, True, 0.25)
    assert plan("env: {id: PongNoFrameskip-v4}").config.env.atari.sticky == 0


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == reference() + "\n"


def test_settings_may_be_a_mapping_or_nothing(tmp_path):
    given = {
        "extends": "dqn-cartpole",
        "learner.gamma": np.float64(0.9),
        "learner": {"batch_size": np.int64(8)},
        "network.hidden": (4, 4),
        "env.kwargs": {"table": tmp_path / "a.csv"},
    }
    overrides = ["learner.gamma=0.9", "learner.batch_size=8", "network.hidden=[4,4]"]
    expected = load_preset("dqn-cartpole", [*overrides, f"env.kwargs.table={tmp_path / 'a.csv'}"]).config
    assert load_preset(given).config == expected.model_copy(
        update={"description": load_preset(given).config.description}
    )
    assert "extends" in given
    assert load_preset(None, ["env.id=Acrobot-v1"]).config == load_preset({"env.id": "Acrobot-v1"}).config
    assert (run_name(None, "a/shop.py:Shop"), run_name({}, "ALE/Pong-v5")) == ("Shop", "ALE-Pong-v5")
    for key, value in {"learner.gamma": 7, "env.kwargs.rule": object(), "learner.gama": 0.9}.items():
        with pytest.raises(InputError, match=f"the settings: {key} "):
            load_preset({"env.id": "CartPole-v1", key: value})


def test_what_an_earlier_format_left_unused_does_not_come_from_the_recipe():
    stored = {"env": {"id": "CartPole-v1"}, "learner": {"target": {"type": "none"}}}
    learner = load_preset(None, ["learner.target=hard"], unset=stored).config.learner
    assert (learner.target.every, learner.double) == (250, False)
