"""Loading, evaluating, animating and acting from Python."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import dqnctl
from dqnctl import InputError, RunError
from dqnctl.views.gif import write_gif

LSTM = "network.lstm.units=8 memory.sequence.length=4 memory.sequence.overlap=2 memory.sequence.burn_in=2"
PONG = "env.streams=2 env.atari.noop_max=30 network.torso=nips run.steps=60 eval.max_steps=150"


def evaluated_alone(count):
    return dqnctl.evaluate(dqnctl.load("run0", ["eval.streams=1"]), count).episodes


@pytest.mark.parametrize("history", ["env.frame_stack=2", LSTM])
def test_episode_i_is_the_same_however_many_are_played(train, history):
    agent = dqnctl.load(train("CartPole-v1", f"eval.epsilon=0.5 eval.max_steps=500 {history}").run)
    few, many = dqnctl.evaluate(agent, 3), dqnctl.evaluate(agent, 40)
    assert many.episodes == evaluated_alone(40)
    assert few.episodes == many.episodes[:3] and many.returns == many.lengths
    assert dqnctl.evaluate(agent, 40, seed=1).returns != many.returns


def test_an_endless_episode_is_cut_short(train):
    evaluation = dqnctl.evaluate(dqnctl.load(train("OneState-v0").run), 18)
    assert (evaluation.lengths, evaluation.cut_short) == ([20] * 18, 18)


@pytest.mark.parametrize(
    ("env", "overrides"), [("CartPole-v1", "env.frame_stack=3"), ("CartPole-v1", LSTM), ("ALE/Pong-v5", PONG)]
)
def test_acting_by_hand_plays_the_evaluators_episode(train, env, overrides):
    agent = dqnctl.load(train(env, f"{overrides} eval.epsilon=0 learner.optimizer.lr=1e-4").run)
    (episode,) = dqnctl.evaluate(agent, 1).episodes
    env = agent.make_env()
    for _ in range(2):
        observation, _ = env.reset(seed=episode.seed)
        agent.reset()
        reward = 0.0
        for expected in episode.actions:
            values = agent.q_values(observation, reward)
            assert np.array_equal(values, agent.q_values(observation, reward))
            assert agent.act(observation, reward) == values.argmax() == expected
            observation, reward, *_ = env.step(expected)
    with pytest.raises(InputError, match="shaped"):
        agent.act(np.stack([observation] * 2))


def test_overrides_may_change_play_but_not_the_agent(train):
    run = train("CartPole-v1").run
    assert dqnctl.evaluate(dqnctl.load(run, ["env.max_episode_steps=3"]), 2).returns == [3, 3]
    with pytest.raises(InputError, match="cannot change after training"):
        dqnctl.load(run, ["network.hidden=[8]"])
    with pytest.raises(InputError, match="other observations or actions"):
        dqnctl.evaluate(dqnctl.load(run, ["env.id=Acrobot-v1"]))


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
