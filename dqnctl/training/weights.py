"""Weights files: safetensors, with the config and the spaces as JSON in the metadata."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import TypeAdapter

from dqnctl.agent import Agent
from dqnctl.builder import build_network
from dqnctl.config.layer import Layer, read_overrides
from dqnctl.config.merge import Settings
from dqnctl.config.presets import stack
from dqnctl.core.spaces import Spaces
from dqnctl.errors import InputError
from dqnctl.training.files import FORMAT_VERSION, replacing
from dqnctl.training.hardware import choose_device
from dqnctl.training.plan import fit_to_env

_SPACES = TypeAdapter(Spaces)
_PLAY_SETTINGS = (
    *("eval.episodes", "eval.epsilon", "eval.max_steps", "run.device", "run.threads"),
    *("env.id", "env.kwargs", "env.max_episode_steps", "env.action_repeat"),
    *("env.atari.sticky", "env.atari.noop_max", "env.atari.fire_reset"),
)


def save_weights(path: Path, network: torch.nn.Module, config: dict[str, Any], spaces: Spaces, step: int) -> None:
    tensors = {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }
    header = {"format": FORMAT_VERSION, "step": step, "config": config, "spaces": _SPACES.dump_python(spaces)}
    with replacing(path) as file:
        file.write(safetensors.torch.save(tensors, {"dqnctl": json.dumps(header)}))


def load_agent(path: Path, overrides: Iterable[str] = ()) -> Agent:
    """The overrides may change how the agent plays, but not what it is."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["dqnctl"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
        if header["format"] > FORMAT_VERSION:
            raise InputError(f"{path} has format {header['format']}, from a newer dqnctl. Upgrade to open it.")
        values, spaces, step = dict(header["config"]), _SPACES.validate_python(header["spaces"]), int(header["step"])
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole dqnctl weights file ({error}).") from None

    this_machine = Layer("the defaults", {"run": {"device": "auto", "threads": "auto"}}, own=False)
    settings = stack([Layer(str(path), values, own=False), this_machine, read_overrides(overrides)])
    _refuse_training_overrides(settings)
    network = build_network(settings.config, spaces)
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(f"The weights in {path} do not fit the network that its config describes.") from None
    return Agent(settings.config, spaces, network.to(choose_device(settings.config.run.device)), step)


def _refuse_training_overrides(settings: Settings) -> None:
    chosen = [key for key, origin in settings.origins.items() if origin.chosen]
    for key in chosen:
        if key not in _PLAY_SETTINGS:
            raise settings.error(f"{key} cannot change after training. These can: {', '.join(_PLAY_SETTINGS)}.", key)
    if any(key.startswith("env.") for key in chosen):
        fit_to_env(settings)
