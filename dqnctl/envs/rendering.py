"""Gets an image out of an env, however it draws."""

import importlib
import os
import sys
from contextlib import redirect_stdout
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from dqnctl.envs.adapter import takes
from dqnctl.envs.spaces import channels_last
from dqnctl.envs.vector import Frame

MODE = "rgb_array"


def can_render(env: gymnasium.Env[Any, Any]) -> bool:
    """An env that lists no modes is tried only if it lets us choose one. Otherwise it might open a window."""
    core = env.unwrapped
    if modes := env.metadata.get("render_modes") or env.metadata.get("render.modes"):
        return MODE in modes
    lets_choose = takes(core.render, "mode", by_kwargs=False) or takes(type(core), "render_mode", by_kwargs=False)
    return lets_choose and type(core).render is not gymnasium.Env.render


def draw_offscreen() -> None:
    """Lets pygame work without a display or a sound card. Under the `dummy` driver, highway-env draws nothing."""
    if os.environ.get("SDL_VIDEODRIVER", "dummy") == "dummy":
        os.environ["SDL_VIDEODRIVER"] = "offscreen"
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


class Renderer:
    """Gives frames of one size or, if the env's first rendering is no image, never any."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        core: Any = env.unwrapped
        self._render = (lambda: core.render(mode=MODE)) if takes(core.render, "mode", by_kwargs=False) else env.render
        self._latest: Frame | None = None
        self._draws = True

    def __call__(self) -> Frame | None:
        if not self._draws:
            return None
        try:
            with redirect_stdout(sys.stderr):
                frame = as_frame(self._render())
        except NotImplementedError:
            frame = None
        if self._latest is None:
            self._latest, self._draws = frame, frame is not None
        elif frame is not None and frame.shape != self._latest.shape:
            self._latest = np.array(Image.fromarray(frame).resize(self._latest.shape[1::-1]))
        elif frame is not None:
            self._latest = frame
        return self._latest


def as_frame(drawn: Any) -> Frame | None:
    """[height, width, 3] bytes from any usual form of an image, or None if it is none."""
    pixels = _as_array(drawn)
    if pixels.dtype.kind not in "biuf" or not pixels.size or pixels.ndim not in (2, 3, 4):
        return None
    pixels = channels_last(pixels[-1] if pixels.ndim == 4 else pixels)  # of several frames, the latest
    if pixels.shape[-1] > 4:
        return None
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        low, high = min(pixels.min(), 0), pixels.max()
        top = 1 if high <= 1.001 else max(high, 255)
        pixels = ((pixels - low) * (255 / (top - low))).round().clip(0, 255).astype(np.uint8)
    return np.array(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., :1].repeat(3, -1), order="C")


def _as_array(drawn: Any) -> np.ndarray:
    if isinstance(drawn, Image.Image):
        return np.asarray(drawn.convert("RGB"))
    if hasattr(drawn, "savefig"):  # a matplotlib figure
        pixels, size = (
            importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(drawn).print_to_buffer()
        )
        return np.frombuffer(pixels, np.uint8).reshape(*size[::-1], 4)
    if hasattr(drawn, "blit"):  # a pygame surface
        return importlib.import_module("pygame.surfarray").array3d(drawn).swapaxes(0, 1)
    try:
        return np.asarray(drawn.numpy(force=True) if hasattr(drawn, "detach") else drawn)
    except ValueError:  # rows of different lengths
        return np.empty(0)
