"""An auxiliary loss as a loss term: dqnctl train examples/reward_prediction.yaml"""

import torch

from dqnctl.parts import LossTerm


class RewardPrediction(LossTerm):
    """Predicts each action's reward from the network's features, which so learn from a second signal."""

    hot = True
    metrics = ("reward_loss",)

    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def setup(self, sizes):
        self.predictor = torch.nn.Linear(sizes.features, sizes.actions)  # trained and checkpointed with the network

    def forward(self, batch, online, target):
        predicted = self.predictor(online.features).gather(-1, batch.action.unsqueeze(-1)).squeeze(-1)
        losses = (predicted - batch.reward).square()  # one for each transition
        self.log("reward_loss", losses)
        return self.weight * losses
