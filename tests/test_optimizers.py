import pytest
import torch

from dqnctl.learners.optimizers import SGD, Adam, RMSProp


def test_sgd():
    weights = torch.tensor([1.0, 2.0])
    SGD(weights, torch.tensor(0.5)).step(torch.tensor([1.0, -4.0]))
    assert weights.tolist() == [0.5, 4.0]


def test_rmsprop_is_centred_with_eps_under_the_root():
    weights = torch.zeros(1)
    RMSProp(weights, torch.tensor(1.0), decay=0.95, eps=0.06).step(torch.tensor([2.0]))
    assert weights.item() == pytest.approx(-4)  # means 0.1 and 0.2; 2 / sqrt(0.2 - 0.01 + 0.06)


def test_adam_matches_torchs():
    ours, theirs = torch.zeros(5), torch.zeros(5)
    adam = Adam(ours, torch.tensor(0.01), 0.9, 0.999, 1e-3)
    reference = torch.optim.Adam([theirs], 0.01, eps=1e-3)
    for gradient in torch.randn(3000, 5, generator=torch.Generator().manual_seed(0)) * torch.logspace(-4, 1, 5):
        theirs.grad = gradient.clone()
        reference.step()
        adam.step(gradient)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


def test_adam_with_a_learning_rate_of_zero_stands_still():
    weights = torch.ones(2)
    Adam(weights, torch.tensor(0.0), 0.9, 0.999, 1e-8).step(torch.tensor([0.0, 3.0]))
    assert weights.tolist() == [1, 1]
