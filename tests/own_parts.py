"""Code as users write it, sound and faulty."""

import numpy as np
import torch
from gymnasium import spaces
from torch import nn
from toys import Masked, OneState


class Dense(nn.Module):
    def __init__(self, shape, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(shape[0], width), nn.BatchNorm1d(width), nn.Dropout(0.1))
        self.frozen = nn.Parameter(torch.ones(width), requires_grad=False)
        self.unused = nn.Linear(2, 2)

    def forward(self, values):
        return self.layers(values) * self.frozen


class Convolving(nn.Module):
    def __init__(self, shape, width):
        super().__init__()
        self.convolutions = nn.Sequential(nn.Conv2d(shape[0], 3, 4, 4), nn.ReLU(), nn.Conv2d(3, 2, 2))
        self.rest = Dense([18], width)

    def forward(self, images):
        return self.rest(self.convolutions(images).view(len(images), -1))


class Absolute(nn.Module):
    hot = True

    def __init__(self):
        super().__init__()

    def forward(self, value, target):
        return (value - target).abs()


class Peeking(nn.Module):
    def forward(self, value, target):
        return (value - target).abs() / max(1, target.max().item())


class Averaging(nn.MSELoss):
    pass


class Stubborn(nn.Module):
    def forward(self, values, mask, uniforms):
        return torch.zeros(len(values), dtype=torch.int64)


class Mute(OneState):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)


class Misshapen(OneState):
    def observe(self):
        return np.ones(2)


class Straying(OneState):
    observation_space = spaces.Discrete(9)

    def observe(self):
        return self.age


class Licensed(OneState):
    in_use = False

    def __init__(self):
        assert not Licensed.in_use
        Licensed.in_use = True
        super().__init__(rewards=[1], ends_after=5)

    def close(self):
        Licensed.in_use = False


class Fussy(Masked):
    def __init__(self, place):
        super().__init__()
        self.place = place
        if place == "method":
            self.action_masks = lambda: [False, True, False]
        else:
            self.observation_space = spaces.Dict(seen=self.observation_space, action_mask=spaces.MultiBinary(3))

    def observe(self):
        seen = super().observe()
        return seen if self.place == "method" else {"seen": seen, "action_mask": np.int8([0, 1, 0])}

    def info(self):
        return {}


class Nested(OneState):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = np.dtype(dtype)
        inner = spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 1, (2,), dtype), spaces.Discrete(3)])
        self.observation_space = spaces.Dict(camera=spaces.Box(0, 255, (3, 20, 30), np.uint8), rest=inner)

    def observe(self):
        return {"camera": np.zeros((3, 20, 30), np.uint8), "rest": (np.int8([1, 0]), np.ones(2, self.dtype), 2)}
