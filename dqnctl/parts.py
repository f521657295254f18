"""What a loss term, target rule, head, sampler, transform or callback of your own is built from."""

from dqnctl.core.component import Sizes
from dqnctl.core.tensors import Batch, Losses, Target, best_legal
from dqnctl.learners.callback import Callback
from dqnctl.learners.outputs import QOutputs, mix, select
from dqnctl.learners.terms import LossTerm, TargetRule, Transform
from dqnctl.memory.samplers import Sampler
from dqnctl.networks.heads import Head

__all__ = [
    "Batch",
    "Callback",
    "Head",
    "LossTerm",
    "Losses",
    "QOutputs",
    "Sampler",
    "Sizes",
    "Target",
    "TargetRule",
    "Transform",
    "best_legal",
    "mix",
    "select",
]
