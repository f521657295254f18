"""Loading, evaluating, animating and acting from Python."""

import numpy as np
import pytest

import dqnctl
from dqnctl import InputError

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
