"""Builds the network."""

import torch

from dqnctl.builder.shared import CPU, custom_module, rescaling_of
from dqnctl.config import schema
from dqnctl.config.kinds import is_code
from dqnctl.config.schema import Config
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Input, Spaces
from dqnctl.core.states import StateIndex
from dqnctl.networks import encoders, heads
from dqnctl.networks.custom import CustomImages, CustomTorso
from dqnctl.networks.network import Network
from dqnctl.networks.q_network import QNetwork
from dqnctl.networks.table import QTable
from dqnctl.networks.torsos import build_torso


def build_network(config: Config, spaces: Spaces) -> Network:
    network = config.network
    if network.torso == "table":
        return QTable(StateIndex(spaces), _head(config), len(spaces.actions))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.run.seed, "weights"))
        parts = [_encoder(config, part) for part in spaces.inputs]
        takes_all = is_code(network.torso) and not spaces.has_image
        return QNetwork(
            parts,
            network.hidden,
            _head(config),
            len(spaces.actions),
            dueling=network.dueling,
            sigma=network.noisy.sigma if network.noisy else None,
            layer_norm=network.layer_norm,
            lstm_units=network.lstm.units if network.lstm else 0,
            action_reward=bool(network.lstm and network.lstm.action_reward),
            torso=_custom_torso(config, (sum(part.width for part in parts),)) if takes_all else None,
        )


def _encoder(config: Config, part: Input) -> encoders.Encoder:
    frames = config.env.frame_stack
    match part.kind:
        case "values":
            return encoders.Values(part, frames)
        case "categories":
            return encoders.Categories(part, frames)
        case "image":
            height, width, channels = part.shape
            shape = (frames * channels, height, width)
            if is_code(config.network.torso):
                return CustomImages(_custom_torso(config, shape))
            return encoders.Images(*build_torso(config.network.torso, shape, config.network.contrast))


def _custom_torso(config: Config, shape: tuple[int, ...]) -> CustomTorso:
    return CustomTorso(custom_module(str(config.network.torso), shape, **config.network.torso_kwargs), shape)


def _head(config: Config) -> heads.Head:
    rescaling = rescaling_of(config)
    match config.network.head:
        case schema.Scalar():
            return heads.Quantiles(1, rescaling)
        case schema.Quantile(quantiles=count):
            return heads.Quantiles(count, rescaling)
        case schema.Categorical(atoms=count, v_min=v_min, v_max=v_max):
            low, high = rescaling.squash(torch.tensor([v_min, v_max], device=CPU)).tolist()
            return heads.Categorical(rescaling.unsquash(torch.linspace(low, high, count)))
