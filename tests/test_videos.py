import json
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from helpers import cli
from PIL import Image, ImageSequence
from test_agent import LSTM, PONG

import dqnctl
from dqnctl import InputError, RunError
from dqnctl.viz import panels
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
    with pytest.raises(RunError, match="when played again"):
        dqnctl.animate(dqnctl.load(train("GlobalDice-v0").run), "videos/play.gif")
    assert not list((tmp_path / "videos").iterdir())


def explained(agent, show, episodes=1, layer=None):
    factory, explainer = agent.factory(agent.config.env), Explainer(agent, show, layer)
    return [
        (episode, [*video_steps(agent, factory, episode, explainer)])
        for episode in dqnctl.evaluate(agent, episodes).episodes
    ]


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


def test_the_saliency_of_a_linear_agent_is_its_weights(train):
    agent = dqnctl.load(train("CartPole-v1", "network.hidden=[]").run)
    ((_, (step, *_)),) = explained(agent, ["saliency", "gradcam"])
    weights = agent.network.output.weight[step.action].detach().numpy()
    assert step.insight.weights["saliency"] == pytest.approx(abs(weights))
    assert step.insight.weights["gradcam"] == pytest.approx(weights * step.rendering.rows["input0"][0])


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
    assert panels.value_names(dqnctl.load("run0").spaces) == ["obs"] and "obs" in texts and "2.000" in texts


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
