"""What a network makes of an observation, and what in it the network goes by."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dqnctl.agent import Agent
from dqnctl.core.tensors import Observation, RecurrentInput
from dqnctl.errors import InputError
from dqnctl.networks.boards import Planes
from dqnctl.networks.custom import CustomTorso
from dqnctl.networks.encoders import Categories, Encoder, Images
from dqnctl.networks.q_network import QNetwork

Floats = NDArray[np.float32]


@dataclass
class Insight:
    """Of one observation, and of the action that was chosen there."""

    values: Floats  # [A], in the env's units
    distribution: Floats  # [Z], as the head has it
    # `saliency` and `gradcam`: [height, width] of the first image or board, or else one number for each value.
    weights: dict[str, Floats] = field(default_factory=dict)
    maps: Floats | None = None  # [channels, height, width] of the chosen convolution


class Explainer:
    def __init__(self, agent: Agent, show: Sequence[str], layer: str | None) -> None:
        self._agent, self._network, self._show = agent, agent.network, set(show)
        self._kinds = [kind for kind in ("saliency", "gradcam") if kind in show]
        self._encoders: list[Encoder] = []
        if isinstance(agent.network, QNetwork):
            self._encoders = [encoder for encoder in agent.network.encoders if isinstance(encoder, Encoder)]
        elif self._kinds:
            raise InputError(f"A table has no {self._kinds[0]}. Try --show q.")
        images = [index for index, part in enumerate(agent.spaces.inputs) if part.kind == "image"]
        boards = [index for index, encoder in enumerate(self._encoders) if isinstance(encoder, Planes)]
        self.grid = next(iter(images + boards), None)  # the input that heat is drawn over
        self._torso = nn.Module() if self.grid is None else self._encoders[self.grid]
        self._extremes: dict[Encoder, Tensor] = {}  # the lowest and the highest of each value so far
        convolutions = [module for module in self._torso.modules() if isinstance(module, nn.Conv2d)]
        self.layers = {f"conv{number}": module for number, module in enumerate(convolutions, 1)}
        if not self.layers and (layer or "features" in show):
            raise InputError("This network has no convolutions, and so no feature maps or --layer.")
        layer = f"conv{layer}" if layer and layer.isdigit() else layer
        if layer and layer not in self.layers:
            raise InputError(f"There is no layer {layer}. The convolutions are {', '.join(self.layers)}.")
        self.feature_layer, self.gradcam_layer = layer or "conv1", layer or f"conv{len(self.layers)}"

    def __call__(
        self, observation: Observation, recurrent: RecurrentInput | None, actions: Sequence[int]
    ) -> Iterator[Insight]:
        """For a batch of [B, 1, K, ...] observations."""
        seen: dict[nn.Module, Tensor] = {}
        inputs = [
            x if part.kind == "categories" else x.float().requires_grad_()
            for x, part in zip(observation, self._agent.spaces.inputs, strict=True)
        ]

        def keep(module: nn.Module, _: object, output: Tensor) -> None:
            seen[module] = output if output.requires_grad else output.requires_grad_()

        def keep_planes(module: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            seen[module] = arguments[0].detach().requires_grad_()
            return seen[module]

        with ExitStack() as hooks, torch.enable_grad():
            if isinstance(self._torso, Planes):
                hooks.enter_context(self._torso.torso.register_forward_pre_hook(keep_planes))
            for module in [*self._encoders, *self.layers.values()]:
                hooks.enter_context(module.register_forward_hook(keep))
            outputs = self._network.unroll(inputs, recurrent, None, torch.float32)[0].squeeze(1)
            values = self._network.head(outputs) * self._agent.scaling.reward_unit
            chosen = torch.arange(len(actions)), torch.tensor(actions)
            weights = self._weigh(values[chosen].sum(), inputs, seen) if self._kinds else {}
        columns = [values, self._network.head.distribution(outputs)[chosen], *(weights[kind] for kind in self._kinds)]
        if "features" in self._show:
            columns.append(seen[self.layers[self.feature_layer]].relu())
        for action_values, distribution, *rest in zip(*(x.detach().cpu().numpy() for x in columns), strict=True):
            maps = rest.pop() if "features" in self._show else None
            yield Insight(action_values, distribution, dict(zip(self._kinds, rest, strict=True)), maps)

    def _weigh(self, value: Tensor, inputs: Observation, seen: dict[nn.Module, Tensor]) -> dict[str, Tensor]:
        if self.grid is None:
            return self._weigh_values(value, seen)
        # A board's planes come after its one-hot coding and its scaler, and so have no units.
        is_board = isinstance(self._torso, Planes)
        pixels, axes = (seen[cast(Planes, self._torso).torso], (1,)) if is_board else (inputs[self.grid], (1, 2, 5))
        maps = seen[self.layers[self.gradcam_layer]] if self.layers else pixels
        by_pixel, by_map = torch.autograd.grad(value, [pixels, maps])
        saliency = by_pixel.abs().amax(axes)
        if not self.layers:  # the pixels are the only maps there are
            return {"saliency": saliency, "gradcam": (by_pixel * pixels).sum(axes).abs()}
        # Grad-CAM averages each map's gradient, which suits a classifier that pools its maps. Here each place has
        # weights of its own, so the gradient stays in place (HiResCAM). What lowers a value matters too.
        cells = (by_map * maps).sum(1).abs()
        rows, columns = (self._spread(cells.shape[axis], saliency.shape[axis]).to(cells.device) for axis in (1, 2))
        return {"saliency": saliency, "gradcam": rows @ cells @ columns.T}

    def _weigh_values(self, value: Tensor, seen: dict[nn.Module, Tensor]) -> dict[str, Tensor]:
        """Saliency is the effect of a typical change. Grad-CAM's counterpart is the gradient times the value."""
        frames, slopes, products = self._agent.config.env.frame_stack, [], []
        codes = [seen[encoder] for encoder in self._encoders]
        for encoder, code, slope in zip(self._encoders, codes, torch.autograd.grad(value, codes), strict=True):
            product = slope * code
            if isinstance(encoder, Categories):  # of the one entry that is on, for each element
                elements = product.new_zeros(len(code), int(encoder.element[-1]) + 1)
                slope = product = elements.index_add(1, encoder.element, product)
            else:
                slope = slope * self._typical_change(encoder, code.detach())
            slopes.append(slope.view(len(code), frames, -1).abs().amax(1))
            products.append(product.view(len(code), frames, -1).sum(1))
        return {"saliency": torch.cat(slopes, 1), "gradcam": torch.cat(products, 1)}

    def _typical_change(self, encoder: Encoder, code: Tensor) -> Tensor:
        """A scaler's output counts in standard deviations. Without one, half the range seen so far stands in."""
        if encoder.scaler:
            return (encoder.scaler.factor > 0).repeat(self._agent.config.env.frame_stack)
        codes = torch.cat([code, self._extremes.get(encoder, code)])
        low, high = self._extremes[encoder] = torch.stack(codes.aminmax(dim=0))
        return (high - low) / 2

    def _spread(self, cells: int, pixels: int) -> Tensor:
        """[pixels, cells]: shares each cell out around the middle of what it sees, which plain resizing would miss."""
        pitch = pixels / cells
        first = (pitch - 1) / 2
        if isinstance(self._torso, Images | Planes) and not isinstance(self._torso.torso, CustomTorso):
            first, pitch = 0, 1
            for module in self._torso.modules():
                if isinstance(module, nn.Conv2d | nn.MaxPool2d):
                    kernel, padding, stride = (
                        np.ravel(x)[0] for x in (module.kernel_size, module.padding, module.stride)
                    )
                    first, pitch = first + ((kernel - 1) / 2 - padding) * pitch, pitch * stride
                if module is self.layers[self.gradcam_layer]:
                    break
        distances = torch.arange(pixels).unsqueeze(1) - (float(first) + float(pitch) * torch.arange(cells))
        return (1 - distances.abs() / float(pitch)).clamp(min=0)
