"""Parts as researchers write them, sound and faulty."""

import torch

from dqnctl.parts import Callback, Head, Losses, LossTerm, Sampler, Target, TargetRule, Transform, select


class Twins(Head):
    """The mean of two estimates, times a learned gain."""

    hot, width, metrics = True, 2, ("twin_gap",)

    def setup(self, sizes):
        self.gain = torch.nn.Parameter(torch.ones(sizes.features))

    def outputs(self, features, layers):
        return layers(features * self.gain)

    def loss(self, outputs, target):
        self.log("twin_gap", outputs.diff().abs())
        errors = target.returns().mean(-1, keepdim=True) - outputs
        return Losses(errors.square().mean(-1), errors.detach().abs().mean(-1))


class Jitter(Transform):
    hot, uniforms = True, 1

    def __init__(self, bonus):
        super().__init__()
        self.bonus = bonus

    def forward(self, batch, uniforms):
        return batch._replace(reward=batch.reward + 2 * self.bonus * uniforms)


class Recorder(Callback):
    every, heard = 100, []

    def on_start(self, folder, settings):
        self.heard.append(("start", folder.name, settings["run.steps"]))

    def on_step(self, step, network, target):
        self.heard.append(("step", step))

    def on_log(self, step, metrics):
        self.heard.append(("log", step, "loss" in metrics))

    def on_evaluation(self, step, evaluation):
        self.heard.append(("evaluation", step, evaluation.lengths))

    def on_end(self):
        self.heard.append(("end",))


class Peeking(LossTerm):
    def forward(self, batch, online, target):
        return online.values.square().mean(-1) / max(1, batch.reward.max().item())


class Averaging(LossTerm):
    def forward(self, batch, online, target):
        return online.values.mean()


class Undeclared(LossTerm):
    def forward(self, batch, online, target):
        self.log("surprise", 1)


class Clashing(Callback):
    metrics = ("loss",)


class Flat(TargetRule):
    def forward(self, batch, online, target):
        return Target(batch.reward.flatten(), batch.discount, select(target.next_distributions, batch.action))


class Straying(Sampler):
    def forward(self, uniforms):
        return torch.full_like(uniforms, 299).long(), torch.ones(len(uniforms))
