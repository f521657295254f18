import json
from itertools import islice
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from helpers import cli
from PIL import Image, ImageSequence
from shop import Board, Shop, Unrepeatable
from test_agent import LSTM, PONG

import dqnctl
from dqnctl import InputError, RunError
from dqnctl.envs import register_env
from dqnctl.training.evaluation import new_episodes
from dqnctl.viz.explain import Explainer
from dqnctl.viz.gif import write_gif
from dqnctl.viz.playback import video_steps
from dqnctl.viz.tiles import Tile

EVERY_PANEL = ["q", "gradcam", "saliency", "features"]


def frames_of(path):
    with Image.open(path) as gif:
        return [(np.asarray(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]


@pytest.mark.parametrize(("per_second", "kept", "milliseconds"), [(15, 30, 2000), (100, 15, 300)])
def test_a_gif_keeps_its_pixels_and_its_pace(per_second, kept, milliseconds):
    generator = np.random.default_rng(0)
    colours, frames = generator.integers(256, size=(200, 3), dtype=np.uint8), [np.zeros((40, 50, 3), np.uint8)]
    for index in range(29):
        frames.append(frames[-1].copy())
        frames[-1][index : index + 9, index : index + 20] = colours[generator.integers(200, size=20)]
    with Path("test.gif").open("wb") as file:
        write_gif(file, map(Image.fromarray, frames), per_second)
    decoded, durations = zip(*frames_of("test.gif"), strict=True)
    assert (len(decoded), sum(durations)) == (kept, milliseconds)
    assert {frame.tobytes() for frame in decoded} <= {frame.tobytes() for frame in frames}


@pytest.fixture
def texts(monkeypatch):
    """Every text that is drawn."""
    drawn, text = [], Tile.text
    monkeypatch.setattr(
        Tile, "text", lambda tile, x, y, words, *a, **k: drawn.append(words) or text(tile, x, y, words, *a, **k)
    )
    return drawn


def test_an_atari_video_is_the_evaluated_episode_in_colour_with_its_score(train, texts):
    agent = dqnctl.load(train("ALE/MsPacman-v5", f"{PONG} eval.epsilon=0.5 env.atari.sticky=0.25").run)
    recorded = dqnctl.animate(agent, "play.gif", episodes=2, seed=4)
    assert recorded.returns == dqnctl.evaluate(agent, 2, seed=4).returns and min(recorded.returns) > 0
    assert [texts[150], texts[-1]] == [f"Step 150     Score {score:g}" for score in recorded.returns]
    frames, durations = zip(*frames_of("play.gif"), strict=True)
    assert len(frames) == 302 and frames[0].shape == (470, 352, 3) and frames[0].std(-1).any()
    assert sum(durations) == pytest.approx(302 / 15 * 1000, abs=10)


def test_a_video_that_cannot_be_made_leaves_no_file(train, tmp_path):
    agent = dqnctl.load(train("CartPole-v1").run, env=lambda: Faulty(gymnasium.make("CartPole-v1")))
    with pytest.raises(RunError, match="reward of nan"):
        dqnctl.animate(agent, "videos/play.gif")
    assert not list((tmp_path / "videos").iterdir())


class Faulty(gymnasium.RewardWrapper):
    def reward(self, reward):
        return np.nan


def test_an_env_that_cannot_repeat_itself_is_recorded_as_it_plays(train, texts):
    recorded = dqnctl.animate(dqnctl.load(train(register_env(Unrepeatable)).run), "play.gif")
    assert texts[-1] == f"Step 6     Score {recorded.mean:,.6g}" and {"demand", "stock"} <= set(texts)


def explained(agent, show, episodes=1, layer=None):
    factory, played = agent.factory(agent.config.env), new_episodes(episodes, 0)
    steps = iter([*video_steps(agent, factory, played, 0, Explainer(agent, show, layer))])
    return [(episode, [*islice(steps, episode.length + 1)]) for episode in played]


@pytest.mark.parametrize("history", ["env.frame_stack=3 network.noisy=true network.head=quantile", LSTM])
def test_the_bars_are_the_agents_q_values(train, history, monkeypatch):
    agent, shown = dqnctl.load(train("CartPole-v1", history).run), []
    monkeypatch.setattr(
        Tile, "bars", lambda tile, top, bottom, names, numbers, *_, **__: shown.append((names, numbers))
    )
    (episode,) = dqnctl.animate(agent, "play.gif", show="q").episodes
    env, reward = agent.make_env(), 0.0
    observation, _ = env.reset(seed=episode.seed)
    for action, (names, numbers) in zip(episode.actions, shown, strict=False):
        assert (names, numbers) == (["left", "right"], pytest.approx(agent.q_values(observation, reward), abs=1e-4))
        agent.act(observation, reward)
        observation, reward, *_ = env.step(action)
    assert len(shown) == episode.length + 1


def test_gradcam_and_saliency_peak_on_the_patch_that_decides_and_move_with_it(train):
    network = "network.torso=[[8,4,2],[8,3,1]] network.contrast=true env.image.size=null env.streams=8"
    schedule = "run.steps=3000 learner.train_every=4 learner.optimizer.lr=2e-3 policy.epsilon=1 run.threads=1"
    agent, peaks = dqnctl.load(train("Patch-v0", f"{network} {schedule} run.precision=float32").run), set()
    for episode, (step, _) in explained(agent, ["gradcam", "saliency"], episodes=12):
        assert episode.score == 1
        middle = np.argwhere(step.rendering.rows["input0"][0, ..., 0]).mean(0)
        for weights in step.insight.weights.values():
            assert np.abs(np.unravel_index(weights.argmax(), weights.shape) - middle).max() <= 5.5  # on it, or its rim
        peaks.add(weights.argmax())
    assert len(peaks) >= 4


def test_the_saliency_of_a_linear_agent_is_its_weights_times_each_values_reach(train):
    agent = dqnctl.load(train("CartPole-v1", "network.hidden=[]").run)
    ((_, steps),) = explained(agent, ["saliency", "gradcam"])
    step, reach = steps[0], np.ptp([x.rendering.rows["input0"][0] for x in steps], 0) / 2
    weights = agent.network.output.weight[step.action].detach().numpy()
    assert step.insight.weights["saliency"] == pytest.approx(abs(weights) * reach)
    assert step.insight.weights["gradcam"] == pytest.approx(weights * step.rendering.rows["input0"][0])


@pytest.mark.parametrize("normalize", [False, True])
def test_saliency_does_not_depend_on_a_features_units(train, normalize):
    run = train(register_env(Shop), f"network.normalize={normalize}").run
    plain, scaled = dqnctl.load(run), dqnctl.load(run, ["env.kwargs.unit=1024"])
    with torch.no_grad():  # the same agent, in the other units
        if scaler := scaled.network.encoders[0].scaler:
            scaler.center[0] *= 1024
            scaler.factor[0] /= 1024
        else:
            next(scaled.network.hidden[0].parameters())[:, 0] /= 1024
    first, second = (explained(agent, ["saliency"])[0][1][2].insight.weights["saliency"] for agent in (plain, scaled))
    assert first[0] > 0 and second == pytest.approx(first, rel=1e-4)


@pytest.mark.parametrize("more", ["network.head=ensemble", "network.head=hl_gauss env.frame_stack=2"])
def test_a_board_gets_heat_over_its_cells(train, more):
    agent = dqnctl.load(train(register_env(Board), more).run)
    dqnctl.animate(agent, "play.gif", show=EVERY_PANEL)
    weights = explained(agent, ["saliency", "gradcam"])[0][1][0].insight.weights
    assert all(heat.shape == (4, 5) and heat.std() > 0 for heat in weights.values())


def test_the_panels_have_the_presets_names_and_the_envs_units(train, texts):
    run = train("CartPole-v1", "", "env.wrappers=[{type: NormalizeReward}]").run
    agent = dqnctl.load(run, {"env.feature_names": [*"abcd"], "env.action_names": ["west", "east"]})
    dqnctl.animate(agent, "play.gif", show=["q", "saliency"])
    step = explained(agent, ["q"])[0][1][0]
    assert {*"abcd", "west", "east"} <= set(texts) and agent.scaling.reward_unit != 1
    assert step.insight.values == pytest.approx(agent.q_values(step.rendering.rows["input0"][0]), rel=1e-4)
    with pytest.raises(InputError, match="needs 4 names, one for each feature, and has 2"):
        dqnctl.load(run, ["env.feature_names=[a,b]"])


@pytest.mark.parametrize(
    ("env", "overrides", "show"),
    [
        ("ALE/Pong-v5", f"{PONG} network.dueling=max network.noisy=true network.head=categorical", EVERY_PANEL),
        (
            "ALE/Pong-v5",
            f"{PONG} {LSTM} network.torso=impala env.image.crop=[30,200,0,160] learner.batch_size=2",
            EVERY_PANEL,
        ),
        ("Cue-v0", "env.kwargs.form=mixed run.steps=60", EVERY_PANEL),
        ("Cue-v0", "env.kwargs.form=channels_last network.torso=mlp env.image.gray=false", EVERY_PANEL[:3]),
        ("Cue-v0", "env.kwargs.form=dict env.frame_stack=2", EVERY_PANEL[:3]),
        ("Taxi-v4", "", EVERY_PANEL[:3]),
        ("Pendulum-v1", "env.action_bins=41", EVERY_PANEL[:3]),
        ("dqnctl/Bandit-v0", "", ["q"]),
    ],
)
def test_the_panels_work_with_each_kind_of_network_and_env(train, env, overrides, show, texts):
    agent = dqnctl.load(train(env, f"{overrides} eval.max_steps=3").run)
    dqnctl.animate(agent, "play.gif", show=show)
    assert len(frames_of("play.gif")) >= 2 and ("Saliency" in texts) == ("saliency" in show)


def test_a_layer_is_chosen_by_name_and_mistakes_are_named(train):
    agent = dqnctl.load(train("Cue-v0", "env.kwargs.form=channels_last run.steps=60").run)
    shapes = [explained(agent, ["features"], layer=layer)[0][1][0].insight.maps.shape for layer in (None, "2", "conv3")]
    assert shapes == [(32, 20, 20), (64, 9, 9), (64, 7, 7)]
    for options, message in [
        ({"show": "features", "layer": "conv9"}, "conv1, conv2, conv3"),
        ({"show": "salency"}, "Did you mean saliency"),
        ({"layer": "conv1"}, "--layer is for"),
        ({"fps": 0}, "--fps must be"),
    ]:
        with pytest.raises(InputError, match=message):
            dqnctl.animate(agent, "play.gif", **options)
    with pytest.raises(InputError, match="no convolutions"):
        dqnctl.animate(dqnctl.load(train("CartPole-v1").run), "play.gif", show="features")


def test_an_env_that_draws_nothing_is_shown_through_its_observation(train, texts):
    dqnctl.animate(dqnctl.load(train("Corridor-v0").run), "play.gif")
    assert "obs" in texts and "2.000" in texts


def test_speed_size_length_and_mp4_from_the_command_line(train):
    run = train("CartPole-v1").run
    options = ["--fps", 10, "--scale", 0.5, "--max-steps", 5, "--json"]
    assert json.loads(cli("animate", run, "--out", "play.mp4", *options).stdout)["lengths"] == [5]
    reader = imageio_ffmpeg.read_frames("play.mp4")
    facts = next(reader)
    assert (facts["size"], facts["fps"], len([*reader])) == ((332, 250), 10, 6)


def test_the_mazes_values_are_recorded_as_they_change_also_across_a_resume():
    dqnctl.train("maze-q-learning", ["run.steps=300"], "run")
    dqnctl.resume("run", ["run.steps=600"])
    cli("animate", "run", "--training")
    frames = [frame for frame, _ in frames_of("run/training.gif")]
    assert len(frames) == 6 and (frames[0][40:] != frames[-1][40:]).any()
    final = np.loadtxt("run/values.csv", delimiter=",", skiprows=1)[-1]
    assert final == pytest.approx([600, *dqnctl.load("run/last.safetensors").all_values().flat], abs=1e-5)
