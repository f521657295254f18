"""Files that released versions wrote, which every later one must open. Never regenerate them."""

import numpy as np
import pytest
from helpers import ROOT

import dqnctl


def test_format_1_gives_the_values_that_it_gave():
    agent = dqnctl.load(ROOT / "tests/stored/format-1.safetensors")
    picture = (np.arange(84 * 84) % 251).astype(np.uint8).reshape(84, 84, 1)
    agent.act(picture[::-1])
    expected = [1.65638, 1.97496, 1.65086, 1.51487, 1.84766, 1.36922]
    assert agent.q_values(picture) == pytest.approx(expected, abs=1e-3)
    assert (agent.step, agent.make_env().action_space.n) == (400, 6)
