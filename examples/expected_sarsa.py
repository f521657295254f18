"""Expected Sarsa (van Seijen et al. 2009) as a target rule: dqnctl train examples/expected_sarsa.yaml"""

import torch

from dqnctl.parts import Target, TargetRule, best_legal, mix


class ExpectedSarsa(TargetRule):
    """Bootstraps from the mean over an epsilon-greedy policy, where Q-learning takes the best action alone."""

    hot = True
    metrics = ("next_value",)

    def __init__(self, epsilon):
        super().__init__()
        self.epsilon = epsilon

    def forward(self, batch, online, target):
        values = target.next_values  # [batch, length, actions]
        legal = torch.ones_like(values) if batch.next_mask is None else batch.next_mask.float()
        probabilities = self.epsilon * legal / legal.sum(-1, keepdim=True).clamp(min=1)
        best = best_legal(values, batch.next_mask).unsqueeze(-1)
        probabilities = probabilities.scatter_add(-1, best, torch.full_like(values, 1 - self.epsilon))
        self.log("next_value", (probabilities * values).sum(-1))
        return Target(batch.reward, batch.discount, mix(target.next_distributions, probabilities))
