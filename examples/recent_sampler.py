"""A sampler that favours recent steps: dqnctl train examples/recent_sampler.yaml"""

import torch

from dqnctl.parts import Sampler


class Recent(Sampler):
    """Takes the newer of two uniform draws, so that a step's probability falls in a straight line with its age."""

    hot = True
    metrics = ("sample_age",)

    def setup(self, sizes):
        self.register_buffer("arrival", torch.zeros(sizes.positions, dtype=torch.int64))
        self.register_buffer("arrivals", torch.tensor(0))

    def track(self, closed, opened):
        self.arrival[opened] = self.arrivals + torch.arange(len(opened), device=opened.device)
        self.arrivals += len(opened)

    def forward(self, uniforms):
        first = uniforms * self.valid.count
        second = first.frac() * self.valid.count  # the digits after the point are another uniform number
        first, second = self.valid.positions[first.long()], self.valid.positions[second.long()]
        positions = torch.where(self.arrival[first] > self.arrival[second], first, second)
        self.log("sample_age", self.arrivals - self.arrival[positions])
        return positions, torch.ones_like(uniforms, dtype=torch.float32)
