import gymnasium
import numpy as np
import onnxruntime
import pytest
from helpers import cli

import dqnctl
from dqnctl import export

RAINBOW = "network.dueling=average network.noisy=true network.head=categorical"


def exported(result):
    dqnctl.save(result.run, "agent.onnx")
    return dqnctl.load(result.run), onnxruntime.InferenceSession("agent.onnx")


def names(ports):
    return [port.name for port in ports]


def test_byte_frames_in_batches_of_one_and_three(train):
    images = "env.kwargs.form=channels_first env.frame_stack=4 learner.optimizer.lr=1e-4 run.steps=60"
    agent, session = exported(train("Cue-v0", f"{RAINBOW} {images}"))
    stacks, expected = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84, 1), dtype=np.uint8), []
    for stack in stacks:
        agent.reset()
        for frame in stack[:-1]:
            agent.act(frame)
        expected.append(agent.q_values(stack[-1]))
    for size in (1, 3):
        values, actions = session.run(None, {"observation": stacks[:size]})
        assert values == pytest.approx(np.array(expected[:size]), abs=1e-4) and (actions == values.argmax(1)).all()


def test_a_dict_has_named_inputs_in_the_envs_own_types(train):
    agent, session = exported(train("Cue-v0", "env.kwargs.form=dict"))
    observation, _ = agent.make_env().reset(seed=0)
    (values,), _ = session.run(None, {f"observation.{name}": np.array([x]) for name, x in observation.items()})
    assert values == pytest.approx(agent.q_values(observation), abs=1e-4)


def test_the_mask_holds(train):
    _, session = exported(train("Masked-v0"))
    masks = np.eye(3, dtype=bool)
    assert session.run(["action"], {"observation": np.ones((3, 1), np.float32), "mask": masks})[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "scaling", ["env.scale_observations=true", "env.wrappers=[NormalizeObservation,NormalizeReward]"]
)
def test_a_recurrent_agent_plays_the_raw_env_as_it_does_from_python(train, scaling):
    sequences = "network.lstm.units=8 memory.sequence.length=4 memory.sequence.overlap=0 memory.sequence.burn_in=2"
    result = train("Pendulum-v1", f"{sequences} env.action_bins=3 {scaling} env.reward_clip=true")
    agent, session = exported(result)
    assert names(session.get_outputs()) == ["values", "action", "next_state"]
    env, reward = gymnasium.make("Pendulum-v1"), 0.0
    history = {"state": np.zeros((1, 2, 8), np.float32), "previous_action": np.array([-1])}
    observation, _ = env.reset(seed=0)
    for _ in range(20):
        inputs = {"observation": observation[None], "reward": np.float32([reward])}
        values, action, state = session.run(None, inputs | history)
        assert values[0] == pytest.approx(agent.q_values(observation, reward), rel=1e-4, abs=1e-4)
        assert action[0] == agent.act(observation, reward) and env.action_space.contains(action[0])
        history = {"state": state, "previous_action": values.argmax(1)}
        observation, reward, *_ = env.step(action[0])


def test_a_graph_that_disagrees_is_not_kept(train, monkeypatch, tmp_path):
    monkeypatch.setattr(export, "TOLERANCE", -1)
    with pytest.raises(dqnctl.RunError, match="was not written"):
        dqnctl.save(train("CartPole-v1").run, "agent.onnx")
    assert not (tmp_path / "agent.onnx").exists()


def test_a_missing_extra_is_named(train, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError")
    assert 'pip install ".[onnx]"' in cli("save", train("CartPole-v1").run, "--out", "agent.onnx", status=2).stderr
