import pytest
import torch
from helpers import make_loop

from dqnctl.core.spaces import Input
from dqnctl.networks.encoders import Categories, Pictures


@pytest.mark.parametrize(("preset", "weights"), [("dqn-paper", 1_687_206), ("dqn-2013", 677_686)])
def test_the_papers_networks_have_their_sizes(preset, weights):
    network = make_loop(preset, "memory.capacity=100").parts.network
    assert sum(tensor.numel() for tensor in network.parameters()) == weights


@pytest.mark.parametrize(("frames", "channels"), [(4, 1), (3, 1), (4, 3), (1, 3)])
def test_frames_become_channels_oldest_first(frames, channels):
    pixels = torch.randint(256, (2, frames, 5, 6, channels), dtype=torch.uint8)
    expected = pixels.permute(0, 2, 3, 1, 4).flatten(1) / 255
    torch.testing.assert_close(Pictures(torch.nn.Identity(), 0)(pixels, torch.float32), expected)


def test_categories_are_one_hot_from_their_own_start():
    encoder = Categories(Input((), "categories", (2,), "int64", ((-1, 3), (5, 2))), frames=1)
    assert encoder(torch.tensor([[[-1, 6]]]), torch.float32).tolist() == [[1, 0, 0, 0, 1]]
