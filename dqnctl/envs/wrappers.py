"""Preprocessing for Gymnasium envs. Atari games get theirs from ale-py."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from PIL import Image

from dqnctl.config import schema
from dqnctl.core.spaces import require_fit
from dqnctl.envs.spaces import channels_last, crop_of, is_image
from dqnctl.errors import RunError


class RawRewards(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Below the user's wrappers, it keeps count of the rewards as they were."""

    _sum = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._sum = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self._sum += float(outcome[1])
        return outcome

    def take(self) -> float:
        """Those since the last time."""
        taken, self._sum = self._sum, 0.0
        return taken


class ActionRepeat(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], times: int) -> None:
        super().__init__(env)
        self._times = times

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._times):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class PrepareImages(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Brings every image in an observation to [height, width, channels], cropped, resized and gray as configured."""

    def __init__(self, env: gymnasium.Env[Any, Any], config: schema.Image) -> None:
        super().__init__(env)
        self._config = config
        self._images: set[int] = set()  # by the identity of their spaces
        self.observation_space = self._prepared_space(env.observation_space)

    def observation(self, observation: Any) -> Any:
        return self._prepared(self.env.observation_space, observation)

    def _prepared_space(self, space: Space[Any]) -> Space[Any]:
        if isinstance(space, spaces.Dict):
            return spaces.Dict({name: self._prepared_space(inner) for name, inner in space.items()})
        if isinstance(space, spaces.Tuple):
            return spaces.Tuple(map(self._prepared_space, space))
        if isinstance(space, spaces.Box) and is_image(space):
            self._images.add(id(space))
            return spaces.Box(0, 255, self._image(space.low).shape, np.uint8)
        return space

    def _prepared(self, space: Space[Any], value: Any) -> Any:
        if isinstance(space, spaces.Dict):
            return {name: self._prepared(inner, value[name]) for name, inner in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(map(self._prepared, space, value))
        return self._image(value) if id(space) in self._images else value

    def _image(self, pixels: np.ndarray) -> np.ndarray:
        try:
            pixels = channels_last(require_fit(np.asarray(pixels), np.dtype(np.uint8)))
        except ValueError as error:
            raise RunError(f"An image does not fit observation_space: {error}") from None
        top, bottom, left, right = crop_of(self._config, *pixels.shape[:2])
        pixels = pixels[top:bottom, left:right]
        if self._config.gray and pixels.shape[-1] == 3:
            planes = [Image.fromarray(pixels).convert("L")]
        else:
            planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0)]
        if self._config.size:
            planes = [plane.resize(self._config.size[::-1], Image.Resampling.BOX) for plane in planes]
        return np.stack([np.asarray(plane) for plane in planes], -1)
