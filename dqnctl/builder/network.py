"""Builds the network."""

import torch

from dqnctl.builder.shared import custom_module, custom_part, rescaling_of, sizes_of
from dqnctl.config import schema
from dqnctl.config.kinds import is_code
from dqnctl.config.rules import support
from dqnctl.config.schema import Config
from dqnctl.core.boards import has_grid, is_board
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Input, Spaces
from dqnctl.core.states import StateIndex
from dqnctl.errors import InputError
from dqnctl.networks import encoders, heads
from dqnctl.networks.boards import BoardTorso, Planes
from dqnctl.networks.custom import CustomImages, CustomTorso
from dqnctl.networks.dense import ACTIVATIONS
from dqnctl.networks.network import Network
from dqnctl.networks.q_network import QNetwork
from dqnctl.networks.table import QTable
from dqnctl.networks.torsos import build_torso


def build_network(config: Config, spaces: Spaces) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.run.seed, "weights"))
        network: Network
        if config.network.is_table:
            network = QTable(StateIndex(spaces), _head(config), len(spaces.actions))
        else:
            network = _q_network(config, spaces)
        network.head.setup(sizes_of(config, spaces, network))
        return network


def _q_network(config: Config, spaces: Spaces) -> QNetwork:
    network, parts = config.network, [_encoder(config, part) for part in spaces.inputs]
    if (
        network.torso != "mlp"
        and not is_code(network.torso)
        and all(isinstance(x, encoders.Values | encoders.Categories) for x in parts)
    ):
        raise InputError("No observation reaches network.torso. Set network.flatten=false, or network.torso=mlp.")
    takes_all = is_code(network.torso) and not any(isinstance(part, CustomImages | Planes) for part in parts)
    return QNetwork(
        parts,
        network.hidden,
        _head(config),
        len(spaces.actions),
        dueling=network.dueling,
        sigma=network.noisy.sigma if network.noisy else None,
        layer_norm=network.layer_norm,
        activation=ACTIVATIONS[network.activation],
        lstm_units=network.lstm.units if network.lstm else 0,
        action_reward=bool(network.lstm and network.lstm.action_reward),
        torso=_custom_torso(config, (sum(part.width for part in parts),)) if takes_all else None,
    )


def _encoder(config: Config, part: Input) -> encoders.Encoder:
    frames = config.env.frame_stack
    match part.kind:
        case "values" if _keeps_shape(config.network, part):
            return _planes(config, part)
        case "values":
            return encoders.Values(part, frames, config.network.normalize)
        case "categories":
            return encoders.Categories(part, frames)
        case "image":
            height, width, channels = part.shape
            shape = (frames * channels, height, width)
            if is_code(config.network.torso):
                return CustomImages(_custom_torso(config, shape))
            network = config.network
            if network.torso == "board":
                return encoders.Images(board := BoardTorso(shape, ACTIVATIONS[network.activation]), board.width)
            return encoders.Images(
                *build_torso(network.torso, shape, network.contrast, ACTIVATIONS[network.activation])
            )


def _keeps_shape(network: schema.Network, part: Input) -> bool:
    if network.torso == "mlp" or network.flatten is True:
        return False
    # Built-in convolutions that were asked for by name apply to any grid.
    is_asked_for = network.flatten is False or not (network.torso == "board" or is_code(network.torso))
    return has_grid(part) if is_asked_for else is_board(part)


def _planes(config: Config, part: Input) -> Planes:
    network, activation = config.network, ACTIVATIONS[config.network.activation]
    planes = Planes(part, config.env.frame_stack, network.normalize, one_hot=not is_code(network.torso))
    if is_code(network.torso):
        return planes.attach(custom := _custom_torso(config, planes.shape), custom.width)
    if network.torso == "board":
        return planes.attach(board := BoardTorso(planes.shape, activation), board.width)
    return planes.attach(*build_torso(network.torso, planes.shape, network.contrast, activation, blocks=False)[:2])


def _custom_torso(config: Config, shape: tuple[int, ...]) -> CustomTorso:
    return CustomTorso(custom_module(str(config.network.torso), shape, **config.network.torso_kwargs), shape)


def _head(config: Config) -> heads.Head:
    rescaling = rescaling_of(config)
    match config.network.head:
        case schema.Scalar():
            return heads.Scalar(rescaling)
        case schema.Quantile(quantiles=quantiles):
            return heads.Quantile(quantiles, rescaling)
        case schema.HLGauss(atoms=atoms):
            return heads.HLGauss(atoms, *support(config), rescaling)
        case schema.Categorical(atoms=atoms):
            return heads.Categorical(atoms, *support(config), rescaling)
        case schema.Ensemble(members=members, prior=prior):
            return heads.Ensemble(members, prior, rescaling)
        case schema.CustomHead() as head:
            return custom_part(head, heads.Head)
