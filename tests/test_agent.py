"""Loading, evaluating, animating and acting from Python."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import dqnctl
from dqnctl import InputError, RunError
from dqnctl.views.gif import write_gif

PONG = "env.streams=2 env.atari.noop_max=30 network.torso=nips run.steps=60 eval.max_steps=150"


def test_episode_i_is_the_same_however_many_are_played(train):
    agent = dqnctl.load(train("CartPole-v1", "eval.epsilon=0.5 eval.max_steps=500 env.frame_stack=2").run)
    few, many = dqnctl.evaluate(agent, 3), dqnctl.evaluate(agent, 40)
    assert few.episodes == many.episodes[:3] and many.returns == many.lengths
    assert dqnctl.evaluate(agent, 40, seed=1).returns != many.returns


def test_an_endless_episode_is_cut_short(train):
    evaluation = dqnctl.evaluate(dqnctl.load(train("OneState-v0").run), 18)
    assert (evaluation.lengths, evaluation.cut_short) == ([20] * 18, 18)


@pytest.mark.parametrize(("env", "overrides"), [("CartPole-v1", "env.frame_stack=3"), ("ALE/Pong-v5", PONG)])
def test_acting_by_hand_plays_the_evaluators_episode(train, env, overrides):
    agent = dqnctl.load(train(env, f"{overrides} eval.epsilon=0 learner.optimizer.lr=1e-4").run)
    (episode,) = dqnctl.evaluate(agent, 1).episodes
    env = agent.make_env()
    for _ in range(2):
        observation, _ = env.reset(seed=episode.seed)
        agent.reset()
        for expected in episode.actions:
            values = agent.q_values(observation)
            assert np.array_equal(values, agent.q_values(observation))
            assert agent.act(observation) == values.argmax() == expected
            observation, *_ = env.step(expected)
    with pytest.raises(InputError, match="shaped"):
        agent.act(np.stack([observation] * 2))


def test_overrides_may_change_play_but_not_the_agent(train):
    run = train("CartPole-v1").run
    assert dqnctl.evaluate(dqnctl.load(run, ["env.max_episode_steps=3"]), 2).returns == [3, 3]
    with pytest.raises(InputError, match="cannot change after training"):
        dqnctl.load(run, ["network.hidden=[8]"])
    with pytest.raises(InputError, match="other observations or actions"):
        dqnctl.evaluate(dqnctl.load(run, ["env.id=Acrobot-v1"]))


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


def test_a_pickle_or_a_cut_file_is_refused(train):
    torch.save(Bomb(), "pickle.safetensors")
    Path("cut.safetensors").write_bytes((train("CartPole-v1").run / "last.safetensors").read_bytes()[:-9])
    save_file({"x": torch.zeros(1)}, "foreign.safetensors")
    for name in ("pickle", "cut", "foreign"):
        with pytest.raises(InputError, match="not a whole dqnctl weights file"):
            dqnctl.load(f"{name}.safetensors")
    assert not Path("exploded").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"CartPole-v1"', '"this:s"', "must be a registered Gymnasium id"),
        ('"format": 1', '"format": 99', "newer dqnctl"),
        ('"hidden": [16]', '"hidden": [17]', "do not fit"),
    ],
)
def test_an_altered_header_is_refused_and_imports_nothing(train, old, new, message):
    path = train("CartPole-v1").run / "last.safetensors"
    with safe_open(path, "pt") as file:
        header = json.dumps(json.loads(file.metadata()["dqnctl"]))
    save_file(load_file(path), "altered.safetensors", {"dqnctl": header.replace(old, new)})
    with pytest.raises(InputError, match=message):
        dqnctl.load("altered.safetensors")
    assert "this" not in sys.modules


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
        write_gif(file, frames, per_second)
    decoded, durations = zip(*frames_of("test.gif"), strict=True)
    assert (len(decoded), sum(durations)) == (kept, milliseconds)
    assert {frame.tobytes() for frame in decoded} <= {frame.tobytes() for frame in frames}


def test_an_atari_film_is_the_evaluated_episode_in_colour(train):
    agent = dqnctl.load(train("ALE/MsPacman-v5", f"{PONG} eval.epsilon=0.5").run)
    filmed = dqnctl.animate(agent, "play.gif", episodes=2, seed=4)  # which checks the replay's score
    assert filmed.returns == dqnctl.evaluate(agent, 2, seed=4).returns and min(filmed.returns) > 0
    frames = [frame for frame, _ in frames_of("play.gif")]
    assert len(frames) == 302 and frames[0].shape == (210, 160, 3) and frames[0].std(-1).any()


def test_a_film_that_cannot_be_made_leaves_no_file(train, tmp_path):
    with pytest.raises(InputError, match="no rgb_array render mode"):
        dqnctl.animate(dqnctl.load(train("OneState-v0").run), "films/play.gif")
    with pytest.raises(RunError, match="when played again"):
        dqnctl.animate(dqnctl.load(train("GlobalDice-v0").run), "films/play.gif")
    assert not list((tmp_path / "films").iterdir())
