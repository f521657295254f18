"""Loading, evaluating, animating and acting from Python."""

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces
from helpers import last_agent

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
    with pytest.raises(InputError, match="not a batch"):
        agent.q_values(np.stack([observation] * 2))


def test_overrides_may_change_play_but_not_the_agent(train):
    run = train("CartPole-v1").run
    assert dqnctl.evaluate(dqnctl.load(run, ["env.max_episode_steps=3"]), 2).returns == [3, 3]
    with pytest.raises(InputError, match="cannot change after training"):
        dqnctl.load(run, ["network.hidden=[8]"])
    with pytest.raises(InputError, match="other observations or actions"):
        dqnctl.evaluate(dqnctl.load(run, ["env.id=Acrobot-v1"]))


class MaskedByMethod(toys.Masked):
    def info(self):
        return {}

    def action_masks(self):
        return [False, True, False]


class MaskedInObservation(toys.Masked):
    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3))

    def observe(self):
        return super().info()

    def info(self):
        return {}


for toy in (MaskedByMethod, MaskedInObservation):
    gymnasium.register(f"{toy.__name__}-v0", toy)


@pytest.mark.parametrize("name", ["Masked", "MaskedByMethod", "MaskedInObservation"])
def test_the_documented_loop_plays_legal_actions(train, name):
    agent = dqnctl.load(train(f"{name}-v0", "run.steps=60").run)
    env = agent.make_env()
    observation, info = env.reset(seed=0)
    for _ in range(2):
        assert info["action_mask"].tolist() == [0, 1, 0]
        observation, *_, info = env.step(agent.act(observation, reward=0.0, mask=info.get("action_mask")))
    if name == "MaskedInObservation":
        assert [agent.act({"action_mask": mask}) for mask in np.eye(3)] == [0, 1, 2]
    else:
        with pytest.raises(InputError, match="trained with action masks"):
            agent.act(observation)
    with pytest.raises(InputError, match="A mask has 3 entries"):
        agent.act(observation, mask=[np.nan, 1, 0])


def test_what_the_env_cannot_have_given_is_refused(train):
    agent = dqnctl.load(train("Cue-v0", "env.kwargs.form=dict run.steps=60").run)
    for observation, reward, message in [
        ({"noise": [0, np.nan], "coin": 5}, 0, "NaN"),
        ({"noise": [0, 0], "coin": np.nan}, 0, "NaN"),
        ({"noise": [0, 0], "coin": 5}, np.nan, "finite"),
        ({"noise": [0, 0], "coin": 7}, 0, "outside"),
        ({"noise": [0, 0]}, 0, "no .'coin'."),
    ]:
        for method in (agent.act, agent.q_values):
            with pytest.raises(InputError, match=message):
                method(observation, reward)


@pytest.mark.parametrize(
    ("env", "overrides"),
    [("Corridor-v0", ""), ("Cue-v0", "env.kwargs.form=dict"), ("MountainCar-v0", "env.scale_observations=true")],
)
def test_q_values_take_a_batch(train, env, overrides):
    agent = dqnctl.load(train(env, f"{overrides} run.steps=60").run)
    space = agent.make_env().observation_space
    for size in (1, 2, 5):
        batched = gymnasium.vector.utils.batch_space(space, size)
        batch = batched.sample()
        singly = np.array([agent.q_values(x) for x in gymnasium.vector.utils.iterate(batched, batch)])
        assert agent.q_values(batch) == pytest.approx(singly, abs=1e-5)


def test_values_are_in_the_envs_units_under_normalize_reward(train):
    task = "env.kwargs.rewards=[5000,0] env.kwargs.ends_after=1 env.wrappers=[NormalizeReward] run.steps=1000"
    agent = last_agent(train("OneState-v0", task, "policy.epsilon=1"))
    assert agent.q_values([1]) == pytest.approx([5000, 0], abs=500)
    env = agent.make_env()
    env.reset()
    assert env.step(0)[1] == pytest.approx(5000)


class Clipping(gymnasium.Wrapper):
    def reset(self, **options):
        observation, info = super().reset(**options)
        return observation.clip(-1, 1), info


@pytest.mark.parametrize("after", ["", ", RecordEpisodeStatistics", ", test_agent:Clipping"])
def test_a_normalised_agent_plays_by_hand_as_it_is_evaluated(train, after):
    agent = dqnctl.load(train("CartPole-v1", "eval.max_steps=500", f"env.wrappers=[NormalizeObservation{after}]").run)
    (episode,) = dqnctl.evaluate(agent, 1).episodes
    env = agent.make_env()
    observation, _ = env.reset(seed=episode.seed)
    is_raw = np.array_equal(observation, gymnasium.make("CartPole-v1").reset(seed=episode.seed)[0])
    assert is_raw != ("Clipping" in after)
    for expected in episode.actions:
        assert agent.act(observation) == expected
        observation, *_ = env.step(expected)
    if not is_raw:
        with pytest.raises(InputError, match="only as the last wrapper"):
            dqnctl.save("run0", "agent.onnx")
