"""A row of slot machines."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from dqnctl.tasks.drawing import BLUE, GRAY, INK, ORANGE, Canvas

ODDS = (0.1, 0.5, 0.2, 0.7, 0.4, 0.3, 0.8, 0.6, 0.2, 0.5)


class Bandit(gymnasium.Env[int, int]):
    """An episode is one pull. Arm i pays 1 with the probability `odds[i]`, and otherwise 0."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2, "action_column": "arm"}

    def __init__(self, odds: Sequence[float] = ODDS, render_mode: str | None = None) -> None:
        self.odds, self.render_mode = np.asarray(odds, float), render_mode
        if self.odds.ndim != 1 or not self.odds.size or not np.all((self.odds >= 0) & (self.odds <= 1)):
            raise ValueError(f"odds must be a list of probabilities from 0 to 1, not {odds}")
        self.observation_space, self.action_space = Discrete(1), Discrete(len(self.odds))  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._arm: int | None = None
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._arm, self._paid = int(action), self.np_random.random() < self.odds[action]
        return 0, float(self._paid), True, False, {}

    def render(self) -> Any:
        """A bar for each arm's odds. The one that was pulled stands out."""
        pitch = max(4, min(48, 960 // len(self.odds)))
        canvas = Canvas(max(320, pitch * len(self.odds) + 40), 280)
        left = (canvas.width - pitch * len(self.odds)) / 2
        for arm, probability in enumerate(self.odds):
            middle, top = left + pitch * (arm + 0.5), 240 - 170 * probability
            colour = GRAY if arm != self._arm else BLUE if self._paid else ORANGE
            canvas.box(middle - 0.38 * pitch, top - 1, middle + 0.38 * pitch, 240, colour)
            if pitch >= 32:
                canvas.text(middle, top - 12, f"{probability:.2g}", 13, INK)
                canvas.text(middle, 256, str(arm), 15, INK)
        title = "Each arm's probability of paying" if self._arm is None else f"Arm {self._arm} paid {self._paid:d}"
        canvas.text(canvas.width / 2, 24, title, 18, INK)
        return canvas.pixels()
