"""How large a plan's network is, and what passing steps through it takes."""

import torch
from torch import Tensor

from dqnctl.actor import Actor
from dqnctl.builder import build_network
from dqnctl.config.kinds import is_code
from dqnctl.networks.network import Network
from dqnctl.planning.plan import Plan
from dqnctl.policies.rules import Greedy

COPIES_OF_ACTIVATIONS = 3  # those kept for the backward pass, their gradients, and the pass over the next steps
BYTES_PER_ENV, BYTES_PER_EMULATOR = 2**13, 2**19  # at least


def weights_by_layer(plan: Plan) -> dict[str, int]:
    """Counted without being allocated, unless the user's code is part of the network."""
    network = _build(plan, "cpu" if is_code(plan.config.network.torso) else "meta")
    layers = {name: list(module.parameters(recurse=False)) for name, module in network.named_modules()}
    return {
        f"{name or 'table'} {list(weights[0].shape)}": sum(tensor.numel() for tensor in weights)
        for name, weights in layers.items()
        if weights
    }


def bytes_per_sample_and_stream(plan: Plan) -> tuple[int, int]:
    """What each step in a batch takes during an update, and what each stream takes while acting."""
    network = _build(plan, "cpu")
    activations = _saved_bytes(plan, network, 2) - _saved_bytes(plan, network, 1)  # in which the weights cancel out
    activations //= 2 if plan.config.run.precision == "bfloat16" else 1
    stack = plan.config.env.frame_stack * plan.spaces.row.itemsize
    env = BYTES_PER_EMULATOR if plan.factory.traits.atari else BYTES_PER_ENV
    return COPIES_OF_ACTIVATIONS * activations + 2 * stack, activations + 2 * stack + env


def _build(plan: Plan, device: str) -> Network:
    with torch.device(device), torch.random.fork_rng([]):
        return build_network(plan.config, plan.spaces)


def _saved_bytes(plan: Plan, network: Network, batch: int) -> int:
    """Of the tensors that a forward pass keeps for the backward pass."""
    saved: list[Tensor] = []
    inputs = Actor(network, Greedy(), plan.spaces, batch, plan.config.env.frame_stack).inputs()
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.detach()), lambda x: x):
        network.head(network.unroll(*inputs, None, torch.float32)[0])
    return sum({tensor.data_ptr(): tensor.nbytes for tensor in saved}.values())
