import pytest
import torch
from helpers import make_loop, run_loop

import dqnctl
from dqnctl.core.spaces import Input
from dqnctl.networks.dense import Dense, noise_factors
from dqnctl.networks.encoders import Categories, Images
from dqnctl.networks.torsos import build_torso


@pytest.mark.parametrize(("preset", "weights"), [("dqn-paper", 1_687_206), ("dqn-2013", 677_686)])
def test_the_papers_networks_have_their_sizes(preset, weights):
    network = make_loop(preset, "memory.capacity=100").parts.network
    assert sum(tensor.numel() for tensor in network.parameters()) == weights


@pytest.mark.parametrize(("frames", "channels"), [(4, 1), (3, 1), (4, 3), (1, 3)])
def test_frames_become_channels_oldest_first(frames, channels):
    pixels = torch.randint(256, (2, frames, 5, 6, channels), dtype=torch.uint8)
    expected = pixels.permute(0, 2, 3, 1, 4).flatten(1) / 255
    torch.testing.assert_close(Images(torch.nn.Identity(), 0)(pixels, torch.float32), expected)


def test_categories_are_one_hot_from_their_own_start():
    encoder = Categories(Input((), "categories", (2,), "int64", ((-1, 3), (5, 2))), frames=1)
    assert encoder(torch.tensor([[[-1, 6]]]), torch.float32).tolist() == [[1, 0, 0, 0, 1]]


def test_rainbows_torsos_have_their_sizes():
    for torso, width in {"efficient": 576, "impala": 11 * 11 * 32}.items():
        network = make_loop("rainbow", f"memory.capacity=100 network.torso={torso}").parts.network
        assert network.encoders[0].width == width
        assert network([torch.zeros(2, 1, 4, 84, 84, 1, dtype=torch.uint8)]).shape == (2, 1, 6, 51)


@pytest.mark.parametrize(("kind", "expected"), [("average", [9, 11]), ("max", [8, 10]), ("naive", [11, 13])])
def test_dueling(kind, expected):
    network = make_loop("dqn-cartpole", f"network.hidden=[] network.dueling={kind}").parts.network.requires_grad_(False)
    network.output.bias.copy_(torch.tensor([1, 3]))
    network.value_output.bias.fill_(10)
    assert network([torch.zeros(1, 1, 1, 4)]).flatten().tolist() == expected


def test_a_noisy_layer_adds_factorised_noise():
    layer = Dense(4, 2, sigma=0.5).requires_grad_(False)
    assert layer.weight_sigma.unique().tolist() == layer.bias_sigma.unique().tolist() == [0.25]
    features = torch.tensor([[1.0, 2.0, 0.0, 0.0]])
    noisy = layer(features, noise_factors(torch.tensor([4.0, -9.0, 1.0, 1.0, 1.0, -4.0]), [4, 2]))
    # Factors (2, -3, 1, 1) and (1, -2): 0.25 * (1 * 2 - 2 * 3 + 1) for the weights and the bias, times each output's.
    assert (noisy - layer(features)).flatten().tolist() == pytest.approx([-0.75, 1.5])


def test_noise_is_on_in_training_and_off_in_evaluation(train):
    loop = make_loop(
        "dqn-cartpole",
        "env.id=OneState-v0 network.noisy=true policy=greedy memory.warmup=0 run.eager=true learner.n_step=5",
    )
    seen = []
    loop.parts.actor._policy.chose = lambda _, values, mask: seen.append(values[0, 0].item())
    assert run_loop(loop, 16).updates == 0 and len(set(seen)) == len(seen) == 3
    agent = dqnctl.load(train("OneState-v0", "network.noisy=true").run)
    assert agent.q_values([1]).tolist() == agent.q_values([1]).tolist()


@pytest.mark.parametrize("layers", [[(5, 8, 4)], [(5, 5, 5)], [(5, 3, 2)], [(5, 4, 2)]])
@pytest.mark.parametrize(("frames", "channels"), [(4, 1), (2, 3)])
def test_blocks_as_channels_give_the_plain_convolution(layers, frames, channels):
    encoder = Images(*build_torso(layers, (frames * channels, 23, 28)))
    pixels = torch.randint(256, (2, frames, 23, 28, channels), dtype=torch.uint8)
    plain = torch.nn.Conv2d.forward(encoder.torso[0], pixels.permute(0, 1, 4, 2, 3).flatten(1, 2) / 255).relu()
    torch.testing.assert_close(encoder(pixels, torch.float32), plain.permute(0, 2, 3, 1).flatten(1))


def test_contrast_is_blind_to_the_backgrounds_brightness():
    encoder = Images(*build_torso("nature", (4, 84, 84), contrast=True))
    pixels = torch.zeros(1, 4, 84, 84, 1, dtype=torch.uint8)
    pixels[:, :, 40:42, 40:42] = 150
    dark, bright = (encoder(pixels + background, torch.float32) for background in (0, 100))
    assert dark.max() > 0.1 and torch.allclose(dark, bright, atol=1e-4)
