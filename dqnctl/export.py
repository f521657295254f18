"""An agent as an ONNX graph."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dqnctl.agent import Agent
from dqnctl.core.files import replacing
from dqnctl.core.spaces import Input
from dqnctl.core.tensors import RecurrentInput, best_legal
from dqnctl.errors import InputError, RunError, missing_extra

TOLERANCE = 1e-4  # as a share of the largest value


def write_onnx(agent: Agent, out: Path) -> None:
    try:
        import onnxruntime
        import onnxscript  # noqa: F401  (torch exports through it)
    except ImportError:
        raise missing_extra("ONNX", "onnx") from None

    graph = _Graph(agent).eval()
    examples, batch = graph.examples(2), torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it tells of optional packages that it lacks
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            (list(examples.values()),),
            input_names=list(examples),
            output_names=["values", "action", *(["next_state"] if agent.network.lstm_units else [])],
            dynamic_shapes=([{0: batch}] * len(examples),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths in them
    content = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for size in (1, 3):
        inputs = graph.examples(size)
        with torch.no_grad():
            expected = graph(list(inputs.values()))[0].numpy()
        (values,) = session.run(["values"], {name: tensor.numpy() for name, tensor in inputs.items()})
        if not (gap := np.abs(values - expected).max()) <= TOLERANCE * np.abs(expected).max():
            raise RunError(f"The ONNX graph's values differ from the agent's by {gap:.2g}, so {out} was not written.")
    with replacing(out) as partial:
        partial.write_bytes(content)


class _Graph(nn.Module):
    """One step of acting, with the whole history among its inputs."""

    actions: Tensor

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        spaces = agent.spaces
        self.network, self._config, self._spaces = agent.network, agent.config, spaces
        if agent.scaling.has_inner_normalizer:
            raise InputError("ONNX can hold NormalizeObservation only as the last wrapper that changes observations.")
        self._scaling = [torch.tensor(x) for x in agent.scaling.offset_and_factor()]
        self._reward_unit = agent.scaling.reward_unit
        self.register_buffer("actions", torch.from_numpy(spaces.action_table()))

    def examples(self, batch: int) -> dict[str, Tensor]:
        """Random inputs by name, in the order that `forward` takes them."""
        generator, frames = np.random.default_rng(batch), self._config.env.frame_stack
        stack, actions, lstm = (batch, frames) if frames > 1 else (batch,), len(self.actions), self._config.network.lstm
        inputs = {
            ".".join(["observation", *map(str, part.path)]): _example(part, stack, generator)
            for part in self._spaces.inputs
        }
        if self._spaces.masked:
            inputs["mask"] = generator.random((batch, actions)) < 0.7
        if lstm:
            inputs["state"] = generator.random((batch, 2, lstm.units), np.float32)
        if lstm and lstm.action_reward:
            inputs["previous_action"] = generator.integers(-1, actions, batch)
            inputs["reward"] = generator.random(batch, np.float32)
        return {name: torch.from_numpy(values) for name, values in inputs.items()}

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        env, count = self._config.env, len(self._spaces.inputs)
        observation, rest = (
            [x[:, None] if env.frame_stack > 1 else x[:, None, None] for x in inputs[:count]],
            inputs[count:],
        )
        if self._scaling:
            offset, factor = self._scaling
            observation = [(observation[0] - offset) * factor]
        mask = rest.pop(0) if self._spaces.masked else None
        recurrent = None
        if rest:
            state, *fed = rest
            action, reward = (x[:, None] for x in fed) if fed else (state, state)  # which are then not read
            reward = reward / self._reward_unit
            recurrent = RecurrentInput(state, action, reward.clamp(-1, 1) if env.reward_clip else reward)
        outputs, state_after = self.network.unroll(observation, recurrent, None, torch.float32)
        values = self.network.head(outputs).squeeze(1) * self._reward_unit
        return values, self.actions[best_legal(values, mask)], *([] if state_after is None else [state_after])


def _example(part: Input, stack: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    shape, dtype = (*stack, *part.shape), part.given_dtype or part.dtype
    if part.kind == "categories":
        starts, counts = np.array(part.ranges).T.reshape(2, *part.shape)
        return generator.integers(starts, starts + counts, shape).astype(dtype)
    return (generator.random(shape) * (255 if part.dtype == "uint8" else 2)).astype(dtype)
