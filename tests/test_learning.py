"""Whole runs on toy envs whose true values are known. Each ring wraps several times."""

import numpy as np
import pytest
from helpers import last_agent, schedule, table

import dqnctl

ONE = np.ones(1)


def settle(steps=1500):
    return f"run.steps={steps} policy.epsilon=1 " + schedule("learner.optimizer.lr", 0.02, 0, steps)


@pytest.mark.parametrize("streams", [1, 3])
class TestTrueValues:
    def test_a_time_limit_is_not_an_ending(self, train, streams):
        result = train("OneState-v0", f"{settle()} env.streams={streams} env.max_episode_steps=5")
        assert last_agent(result).q_values(ONE) == pytest.approx([10, 9], abs=0.1)

    def test_a_termination_is(self, train, streams):
        task = "env.kwargs.rewards=[1] env.kwargs.ends_after=5 learner.loss=mse learner.batch_size=256"
        result = train("OneState-v0", f"{settle()} env.streams={streams} {task}")
        assert last_agent(result).q_values(ONE) == pytest.approx([3.57], abs=0.08)

    def test_a_corridor(self, train, streams):
        agent = last_agent(train("Corridor-v0", f"{settle(1000)} env.streams={streams} env.max_episode_steps=6"))
        values = np.array([agent.q_values(cell) for cell in range(3)])
        assert values == pytest.approx(np.array([[0.729, 0.81], [0.729, 0.9], [0.81, 1]]), abs=0.01)


@pytest.mark.parametrize(
    "variant",
    [
        "learner.target.type=soft learner.target.tau=0.1",
        "learner.target=none",
        "learner.optimizer.type=rmsprop learner.optimizer.lr.start=0.002",
        "learner.optimizer.type=sgd learner.loss=mse",
        "learner.double=true",
        "env.frame_stack=3",
    ],
)
def test_each_variant_finds_the_same_values(train, variant):
    agent = last_agent(train("OneState-v0", f"{settle()} env.max_episode_steps=5 {variant}"))
    assert agent.q_values(ONE) == pytest.approx([10, 9], abs=0.15)


def test_a_softmax_policy_finds_them_too(train):
    agent = last_agent(
        train("OneState-v0", "run.steps=1500 env.max_episode_steps=5 policy=softmax policy.temperature=2")
    )
    assert agent.q_values(ONE) == pytest.approx([10, 9], abs=0.15)


def test_n_step_returns_bootstrap_across_a_truncation(train):
    result = train("OneState-v0", f"{settle(800)} env.kwargs.rewards=[1] env.max_episode_steps=5 learner.n_step=3")
    assert last_agent(result).q_values(ONE) == pytest.approx([10], abs=0.1)


def test_rewards_are_clipped_for_learning_only(train):
    result = train(
        "OneState-v0", f"{settle(500)} env.kwargs.rewards=[7,-0.5] env.kwargs.ends_after=1 env.reward_clip=true"
    )
    assert last_agent(result).q_values(ONE) == pytest.approx([1, -0.5], abs=0.02)
    assert {row["return"] for row in table(result, "episodes")} == {7, -0.5}
    assert result.eval.returns == [7]


def test_the_mask_holds_in_warm_up_exploration_targets_and_evaluation(train):
    result = train("Masked-v0", f"{settle()} eval.epsilon=1")  # the env asserts on an illegal action
    assert last_agent(result).q_values(ONE)[1] == pytest.approx(10, abs=0.1)


def test_actions_keep_their_offset(train):
    agent = last_agent(train("OneState-v0", "env.kwargs.rewards=[3,0,1] env.kwargs.start=-1 env.kwargs.ends_after=1"))
    assert (agent.act(ONE), agent.act(ONE, mask=[0, 1, 1])) == (-1, 1)


@pytest.mark.parametrize(
    ("form", "overrides"),
    [
        ("dict", ""),
        ("mixed", "network.torso=nips env.image.size=null learner.optimizer.lr=3e-3"),
        ("channels_first", "network.torso=nips env.image.size=[24,24] learner.optimizer.lr=1e-3"),
        ("channels_last", "env.image.size=[36,36] env.frame_stack=4 run.precision=bfloat16 learner.optimizer.lr=1e-3"),
    ],
)
def test_structured_and_image_observations_are_learned(train, form, overrides):
    result = train("Cue-v0", f"env.kwargs.form={form} {overrides}")
    assert dqnctl.evaluate(last_agent(result), episodes=20).mean == 1


def test_the_cartpole_preset_solves_cartpole():
    result = dqnctl.train("cartpole")
    assert dqnctl.evaluate(dqnctl.load(result.run), episodes=100).mean >= 475
