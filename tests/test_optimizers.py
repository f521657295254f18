import pytest
import torch
from helpers import make_loop, run_loop

from dqnctl.learners.optimizers import SGD, Adam, Muon, RMSProp, WeightDecay, orthogonalized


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


def test_weight_decay_matches_adamw():
    ours, theirs, lr = torch.ones(3), torch.ones(3), torch.tensor(0.01)
    decaying = WeightDecay(Adam(ours, lr, 0.9, 0.999, 1e-8), ours, lr, torch.full([3], 0.5))
    reference = torch.optim.AdamW([theirs], 0.01, weight_decay=0.5)
    for gradient in torch.randn(100, 3, generator=torch.Generator().manual_seed(0)):
        theirs.grad = gradient.clone()
        reference.step()
        decaying.step(gradient)
    torch.testing.assert_close(ours, theirs)


def test_adam_with_a_learning_rate_of_zero_stands_still():
    weights = torch.ones(2)
    Adam(weights, torch.tensor(0.0), 0.9, 0.999, 1e-8).step(torch.tensor([0.0, 3.0]))
    assert weights.tolist() == [1, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_out_their_values(shape, dtype):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    result = orthogonalized(1e-6 * left * torch.logspace(0, -2, 8) @ right, dtype).float()
    inner = left.T @ result @ right.T
    assert ((inner.diag() - 1).abs() < 0.35).all() and (inner - inner.diag().diag()).abs().max() < 0.1
    assert not orthogonalized(torch.zeros(shape), dtype).any()


def test_muon_steps_a_matrix_evenly_and_the_rest_as_adam():
    weights = torch.zeros(10)
    muon = Muon(weights, torch.tensor(0.5), 0.9, 0.999, 1e-8, layout=[(8, 2), (2, None)], dtype=torch.float32)
    muon.step(torch.tensor([4.0, 0, 0, 0, 0, -3, 0, 0, 7, -1]))
    # Five rounds take the singular values 0.8 and 0.6 to 1.119 and 0.723; the step is 0.5 x 0.2 x sqrt(4) of those.
    assert weights.tolist() == pytest.approx([-0.2238, 0, 0, 0, 0, 0.1446, 0, 0, -0.5, 0.5], abs=1e-3)


def test_muon_takes_the_convolutions_and_hidden_layers_but_no_output_or_bias():
    loop = make_loop("atari-cpu", "env.streams=2 memory.capacity=200 memory.warmup=30 learner.train_every=40")
    before = {name: weights.clone() for name, weights in loop.parts.network.named_parameters()}
    run_loop(loop, 40)
    lr = loop.parts.schedules["lr"].value
    for name, weights in loop.parts.network.named_parameters():
        moved_by_sign = ((weights - before[name]).abs().max() / lr - 1).abs() < 0.01  # as in Adam's first step
        assert moved_by_sign == (weights.ndim == 1 or "output" in name), name
