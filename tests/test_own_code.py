"""The user's own envs, wrappers and modules."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import ROOT, cli, interrupted, make_loop, run_loop, same_state, table

import dqnctl
from dqnctl import InputError, RunError
from dqnctl.envs.masks import mask_reader
from dqnctl.envs.normalizers import pooled
from dqnctl.planning.plan import plan_run

OWN = ROOT / "tests/own_parts.py"


def write_example(folder):
    Path(folder).mkdir()
    for name, text in re.findall(r"```\w+\n# ([\w.]+)\n(.*?)```", (ROOT / "docs/own-code.md").read_text(), re.DOTALL):
        Path(folder, name).write_text(text)
    return Path(folder, "walk.yaml")


def test_the_docs_example_learns_is_found_again_and_resumes_exactly():
    preset = write_example("my café")
    assert "2, masked" in cli("train", preset, "--dry-run").stdout and not Path("runs").exists()
    assert max(dqnctl.train(preset, out="whole").eval.lengths) <= 6
    interrupted(preset, [], "split", 3000)
    cli("load", "../split", "env.workers=1", cwd="my café")
    assert same_state("whole", "split")
    Path("my café").rename("moved")
    assert "There is no file" in cli("eval", "whole", status=2).stderr
    assert "Return 1.00" in cli("eval", "whole", "env.id=moved/walk.py:Walk").stdout


@pytest.mark.parametrize(
    ("task", "torso"),
    [
        ("env.id=Cue-v0 env.kwargs.form=channels_first env.image.size=[16,16]", "Convolving"),
        ("env.id=Cue-v0 env.kwargs.form=dict learner.target=soft", "Dense"),
    ],
)
def test_a_torso_with_dropout_batch_norm_and_frozen_weights_learns_and_resumes_exactly(task, torso):
    settings = f"{task} network.torso={OWN}:{torso} network.torso_kwargs.width=6 env.streams=2 learner.batch_size=16"
    settings += " learner.train_every=8"
    settings = [*settings.split(), "run.steps=1200", "memory.warmup=100", "run.log_every=200", "run.threads=1"]
    assert dqnctl.train("cartpole", settings, "whole").eval.mean == 1
    interrupted("cartpole", settings, "split", 600)
    dqnctl.resume("split")
    assert same_state("whole", "split")
    weights = dqnctl.load("whole").network.state_dict()
    assert all((tensor == 1).all() for name, tensor in weights.items() if name.endswith("frozen"))
    assert [tensor.item() for name, tensor in weights.items() if name.endswith("tracked")] == [138]  # once an update


def test_a_loss_runs_eagerly_unless_it_is_hot():
    loops = [make_loop("cartpole", f"learner.loss={OWN}:{name}") for name in ("Peeking", "Absolute")]
    assert [(loop.collector.decide.backends, loop.updater.fast.backends) for loop in loops] == [
        (["graph"], []),
        (["graph"], ["graph"]),
    ]


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        (f"learner.loss={OWN}:Averaging", RunError, "one number for each value"),
        (f"learner.loss={OWN}:Absolut", InputError, "Did you mean Absolute"),
        (f"learner.loss={OWN}:Absolute learner.loss_kwargs.x=1", InputError, "Cannot make Absolute"),
        ("learner.loss=os:abort", InputError, "subclass of torch's Module"),
        ("learner.loss_kwargs.x=1", InputError, "not one of your own"),
        (f"policy={OWN}:Stubborn env.id=Masked-v0", RunError, "not legal"),
        ("env.wrappers=[NormaliseObservation]", InputError, "Did you mean NormalizeObservation"),
        ("env.wrappers=[os:abort]", InputError, "subclass of gymnasium's Wrapper"),
        ("env.id=no_such_module:Env", InputError, "Cannot import no_such_module"),
        (f"env.id={OWN}:Mute", InputError, r"must return \(observation, info\)"),
        (f"env.id={OWN}:Misshapen", InputError, r"shaped \(2,\), and its observation_space \(1,\)"),
        (f"env.id={OWN}:Straying", RunError, "outside observation_space"),
        ("env.id=OneState-v0 eval.env_kwargs.rewards=[1,2,3]", InputError, "other observations or actions"),
        ("env.id=Cue-v0 env.kwargs.form=mixed env.image.crop=[0,99,0,9]", InputError, "no part of 40 x 50"),
    ],
)
def test_mistakes_are_named(train, overrides, error, message):
    with pytest.raises(error, match=message):
        train("CartPole-v1", overrides)


def test_an_exception_shows_the_users_traceback_alone_and_the_run_can_be_loaded():
    settings = [f"env.id={ROOT}/tests/toys.py:Faulty", "env.kwargs.fault=exception", "env.kwargs.at=140"]
    shown = cli(
        "train", "dqn-cartpole", *settings, "run.steps=1500", "eval.episodes=0", "--out", "run", status=1, theirs=True
    ).stderr
    assert re.findall(r'File ".*/(.*)", line', shown) == ["toys.py"] and "ZeroDivisionError: in the env" in shown
    assert "dqnctl load run" in shown and "from step 1,112" in cli("load", "run").stderr


def test_a_simulator_that_allows_one_instance_trains_and_evaluates(train):
    run = train(f"{OWN}:Licensed", "eval.episodes=0 env.restore=reset").run
    dqnctl.resume(run, ["run.steps=250"])
    assert dqnctl.evaluate(dqnctl.load(run), 3).returns == [5] * 3


def test_evaluation_can_be_on_a_held_out_variant(train):
    result = train("OneState-v0", "env.kwargs.ends_after=3 eval.env_kwargs.rewards=[7,7]")
    assert max(row["return"] for row in table(result, "episodes")) == 3
    assert result.eval.mean == dqnctl.evaluate(dqnctl.load(result.run)).mean == 21


def test_returns_are_the_envs_own_and_learning_gets_the_wrappers(train):
    result = train(
        "OneState-v0",
        "env.kwargs.rewards=[5] env.kwargs.ends_after=1",
        "env.wrappers=[{type: ClipReward, kwargs: {max_reward: 2}}]",
    )
    assert result.eval.mean == table(result, "episodes")[0]["return"] == 5
    assert dqnctl.load(result.run).q_values([1]) == pytest.approx([2], abs=0.05)


def test_normalising_wrappers_resume_exactly_and_are_frozen_in_evaluation_and_export():
    settings = ["env.wrappers=[NormalizeReward, NormalizeObservation]", "run.steps=3000", "env.streams=3"]
    result = dqnctl.train("cartpole", settings, "whole")
    interrupted("cartpole", settings, "split", 2000)
    dqnctl.resume("split", ["env.workers=2"])
    assert same_state("whole", "split") and result.eval.returns == result.eval.lengths

    agent = dqnctl.load("whole")
    env, statistics = agent.make_env(), agent.statistics[0]
    assert statistics["count"] > 1000 and env.reset(seed=1)[0].tolist() == env.reset(seed=1)[0].tolist()
    raw, _ = gymnasium.make("CartPole-v1").reset(seed=1)
    observation, _ = env.reset(seed=1)
    scaled, _ = agent.factory(agent.config.env).single().reset(seed=1)
    assert scaled == pytest.approx((raw - statistics["mean"]) / np.sqrt(statistics["var"]), abs=1e-4)
    dqnctl.save("whole", "agent.onnx")
    values = onnxruntime.InferenceSession("agent.onnx").run(["values"], {"observation": raw[None]})[0]
    assert values[0] == pytest.approx(agent.q_values(observation), abs=1e-4)


def test_statistics_are_pooled_over_streams():
    by_stream = [[{"mean": 0, "var": 1, "count": 30}], [{"mean": 4, "var": 5, "count": 10}]]
    assert pooled(by_stream) == [{"mean": 1, "var": 5, "count": 20}]


@pytest.mark.parametrize("place", ["observation", "method"])
def test_masks_hold_from_an_observation_or_a_method(train, place):
    assert train(f"{OWN}:Fussy", f"env.kwargs.place={place} env.wrappers=[RecordEpisodeStatistics]").eval.mean == 20


@pytest.mark.parametrize("given", [[1, 0, 0, 1, 1], ([1, 0], [0, 1, 1]), [0, 1, 1, 0, 0, 0], [[0, 1, 1], [0, 0, 0]]])
def test_a_mask_for_several_dimensions_is_by_dimension_or_joint(given):
    env = gymnasium.Env()
    env.action_space = gymnasium.spaces.MultiDiscrete([2, 3])
    assert mask_reader(env, 6)(None, {"action_mask": given}).astype(int).tolist() == [0, 1, 1, 0, 0, 0]
    with pytest.raises(RunError, match="has 4 entries"):
        mask_reader(env, 6)(None, {"action_mask": [1] * 4})


@pytest.mark.parametrize("env", ["Cue-v0 env.kwargs.form=channels_first", "ALE/Pong-v5"])
def test_a_crop_keeps_that_part_of_the_image(env):
    def first_image(crop, size="null"):
        settings = f"env.id={env} env.image.crop={crop} env.image.size={size}"
        return plan_run("cartpole", settings.split()).factory.single().reset(seed=0)[0]

    assert np.array_equal(first_image("[2,38,10,44]"), first_image("null")[2:38, 10:44])
    assert first_image("[2,38,10,44]", "[20,21]").shape == (20, 21, 1)


@pytest.mark.parametrize("dtype", ["float64", "float16", "int64", "uint16", "int8", "bool"])
def test_nested_observations_of_any_numeric_type(dtype):
    loop = run_loop(
        make_loop("cartpole", f"env.id={OWN}:Nested env.kwargs.dtype={dtype} memory.warmup=8 learner.n_step=1"), 24
    )
    batch, _ = loop.parts.memory.sample(torch.zeros(1, dtype=torch.float64))
    assert loop.updates == 2 and [part.flatten().tolist() for part in batch.observation[1:]] == [[1, 0], [1, 1], [2]]
