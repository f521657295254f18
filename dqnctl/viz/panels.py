"""The images that make up a video's frame. Each panel draws one from a step."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dqnctl.core.boards import channels_first, has_few_levels, is_board
from dqnctl.core.spaces import Input, Spaces
from dqnctl.envs.for_agents import Scaling
from dqnctl.networks.heads import Categorical, Ensemble, Head
from dqnctl.viz.explain import Floats
from dqnctl.viz.playback import VideoStep
from dqnctl.viz.tiles import BLUE, GRAY, ORANGE, PALE, ROW, SKY, WIDTH, Tile, fitted, heat, number, scaled

MAX_ROWS = 18  # of bars
HISTORY = 200  # steps
LEVELS = 16  # of heat, and of gray under it; together they fit a GIF's palette
MAX_MAPS = 64
BOARD_PIXELS = 400
TINY = 1e-30  # keeps a divisor from zero, in any units


class Panel(Protocol):
    def title(self, step: VideoStep) -> str: ...
    def draw(self, step: VideoStep, height: int) -> Image.Image: ...


class Game:
    """The env's own image or, if it draws none, its observation."""

    def __init__(self, spaces: Spaces, names: Sequence[str], scaling: Scaling, scale: float | None) -> None:
        self._spaces, self._names, self._scaling, self._scale = spaces, names[:MAX_ROWS], scaling, scale
        images = [index for index, part in enumerate(spaces.inputs) if part.kind == "image"]
        self._grid = next(iter(images + [index for index, part in enumerate(spaces.inputs) if is_board(part)]), None)
        self._reach = np.full(len(self._names), TINY)  # the largest size of each value so far

    def title(self, step: VideoStep) -> str:
        return f"Step {step.step:,}     Score {step.rendering.score:,.6g}"

    def draw(self, step: VideoStep, height: int) -> Image.Image:
        if step.rendering.frame is not None:
            image = Image.fromarray(step.rendering.frame)
        elif self._grid is not None:
            image = _observed_image(self._spaces, self._grid, step)
        else:
            image = self._values(step)
        return scaled(image, self._scale or max(1, 440 // max(image.height, image.width * 2 // 3)))

    def _values(self, step: VideoStep) -> Image.Image:
        rows, tile, names = step.rendering.rows, Tile(WIDTH, 300), self._names
        values = np.concatenate([self._scaling.unscale(rows[x]).ravel()[:MAX_ROWS] for x in self._spaces.input_fields])
        values = values[:MAX_ROWS].astype(float)
        self._reach = np.maximum(self._reach, np.abs(values))
        tile.bars(0, 300, names, values.tolist(), (values / self._reach).tolist(), [BLUE] * len(names), signed=True)
        return tile.image


class Values:
    """A bar for each action, the state's value over time, and the chosen action's distribution if it has one."""

    def __init__(self, names: Sequence[str], head: Head, unit: float, masked: bool) -> None:
        """`unit` takes the head's returns to the env's units."""
        self._names, self._head, self._unit, self._masked = names, head, unit, masked
        self._history: deque[float] = deque(maxlen=HISTORY)
        self._gaps: deque[float] = deque(maxlen=15)  # the longest bar keeps its scale for so many steps
        self._span = math.inf, -math.inf  # of the quantiles so far

    def title(self, step: VideoStep) -> str:
        return "Action values, around their mean"

    def draw(self, step: VideoStep, height: int) -> Image.Image:
        assert step.insight
        values, tile = step.insight.values, Tile(WIDTH, height)
        legal = step.rendering.rows["mask"][0] if self._masked else np.ones(len(values), bool)
        legal = legal if legal.any() else ~legal
        if not step.step:
            self._history.clear()
        self._history.append(values[legal].max())
        charts = 1 + (self._head.width > 1)
        bars_end = min(ROW * min(len(values), MAX_ROWS), height - 104 * charts)
        self._bars(tile, values, legal, step.action, bars_end)
        share = (height - bars_end) / charts
        self._trend(tile, bars_end, bars_end + share)
        if charts > 1:
            self._distribution(tile, step.insight.distribution, bars_end + share, height)
        return tile.image

    def _bars(self, tile: Tile, values: Floats, legal: NDArray[np.bool_], action: int | None, bottom: float) -> None:
        ranks = np.where(np.arange(len(values)) == action, np.inf, np.where(legal, values, -np.inf))
        shown = np.sort(np.argsort(-ranks)[:MAX_ROWS])
        gaps = np.where(legal, values - values[legal].mean(), 0)[shown]
        self._gaps.append(np.abs(gaps).max() + TINY)
        names = [self._names[index] for index in shown]
        colours = [ORANGE if index == action else SKY if legal[index] else PALE for index in shown]
        tile.bars(0, bottom, names, values[shown].tolist(), (gaps / max(self._gaps)).tolist(), colours, signed=True)

    def _trend(self, tile: Tile, top: float, bottom: float) -> None:
        tile.text(0, top + 20, f"Best value, over the last {HISTORY} steps", 14)
        top, bottom, history = top + 40, bottom - 8, np.array(self._history)
        low, high, left = history.min(), history.max(), 56
        for value, y in [(high, top), (low, bottom)]:
            tile.box(left, y, WIDTH, y, PALE)
            tile.text(left - 6, y, number(value), 12, GRAY, align=1)
        xs = left + (WIDTH - left - 4) * np.arange(len(history)) / max(len(history) - 1, 10)
        ys = bottom - (bottom - top) * (history - low) / (high - low + TINY)
        tile.pen.line(np.stack([xs, ys], 1).ravel().tolist(), BLUE, 2)
        tile.pen.ellipse([xs[-1] - 3, ys[-1] - 3, xs[-1] + 3, ys[-1] + 3], BLUE)

    def _distribution(self, tile: Tile, distribution: Floats, top: float, bottom: float) -> None:
        what = "Each member's value" if isinstance(self._head, Ensemble) else "Return"
        tile.text(0, top + 20, f"{what} of the chosen action", 14)
        if isinstance(self._head, Categorical):
            returns = self._head.returns.cpu().numpy().astype(float) * self._unit
            span, weights = (returns[0], returns[-1]), distribution
        else:
            returns, weights = distribution.astype(float) * self._unit, None
            span = self._span = min(self._span[0], returns.min()), max(self._span[1], returns.max())
        probabilities, _ = np.histogram(returns, min(len(returns), 64), span, weights=weights)
        top, bottom, pitch = top + 34, bottom - 20, WIDTH / len(probabilities)
        for index, probability in enumerate(probabilities / probabilities.max()):
            tile.box(index * pitch, bottom - probability * (bottom - top), (index + 1) * pitch - 2, bottom, ORANGE)
        tile.box(0, bottom, WIDTH, bottom, GRAY)
        for align in (0, 0.5, 1):
            tile.text(align * WIDTH, bottom + 11, f"{span[0] + align * (span[1] - span[0]):.3g}", 12, GRAY, align)


class Weights:
    """Saliency or Grad-CAM: heat over the image or the board, or a bar for each value."""

    def __init__(
        self,
        kind: str,
        title: str,
        spaces: Spaces,
        names: Sequence[str],
        grid: int | None,
        seen: tuple[slice, slice] | None,
    ) -> None:
        """`grid` is the input to draw heat over. `seen` is the part of the env's own image that it shows, if any."""
        self._kind, self._title, self._spaces, self._names = kind, title, spaces, names
        self._grid, self._seen = grid, seen
        shares = np.linspace(0, 1, LEVELS)[:, None, None]
        mixed = heat(0.3 + 0.7 * shares[..., 0]) * shares**0.7 + shares.reshape(1, -1, 1) * 170 * (1 - shares**0.7)
        self._palette = mixed.astype(np.uint8).tobytes()

    def title(self, step: VideoStep) -> str:
        return self._title

    def draw(self, step: VideoStep, height: int) -> Image.Image:
        assert step.insight
        weights = step.insight.weights[self._kind]
        shares = weights / (np.abs(weights).max() + TINY)
        if self._grid is None:
            shown = np.sort(np.argsort(-np.abs(weights))[:MAX_ROWS])
            tile = Tile(WIDTH, height := min(height, ROW * len(shown) + 1))
            names = [self._names[index] for index in shown]
            signed = self._kind == "gradcam"
            tile.bars(0, height, names, weights[shown].tolist(), shares[shown].tolist(), [BLUE] * len(shown), signed)
            return tile.image
        if self._seen and step.rendering.frame is not None:
            image = Image.fromarray(step.rendering.frame[self._seen])
        else:
            image = _observed_image(self._spaces, self._grid, step)
        if self._spaces.inputs[self._grid].kind == "image":
            heat = np.asarray(Image.fromarray(shares).resize(image.size, Image.Resampling.BILINEAR))
        else:  # each cell's heat is a frame around it, which leaves the piece to be seen
            heat = np.kron(shares, ~_cell_middle(shares.shape))
        levels = (heat * (LEVELS - 1) + 0.25).astype(np.uint8)
        overlay = Image.fromarray(levels * LEVELS + np.asarray(image.convert("L")) // (256 // LEVELS))
        overlay.putpalette(self._palette)
        return fitted(overlay.convert("RGB"), round(1.4 * WIDTH), height)


class Features:
    def __init__(self, layer: str) -> None:
        self._layer, self._palette = layer, heat(np.linspace(0, 1, LEVELS)).tobytes() + bytes([255] * 3)

    def title(self, step: VideoStep) -> str:
        assert step.insight and step.insight.maps is not None
        count = len(step.insight.maps)
        return f"{self._layer}: {f'{MAX_MAPS} of ' * (count > MAX_MAPS)}{count} feature maps"

    def draw(self, step: VideoStep, height: int) -> Image.Image:
        assert step.insight and step.insight.maps is not None
        maps = step.insight.maps[:MAX_MAPS]
        levels = (maps / (maps.max((1, 2), keepdims=True) + TINY) * (LEVELS - 1)).round().astype(np.uint8)
        columns = math.ceil(math.sqrt(len(maps)))
        levels = np.pad(levels, [(0, -len(maps) % columns), (0, 1), (0, 1)], constant_values=LEVELS)
        grid = levels.reshape(-1, columns, *levels.shape[1:]).transpose(0, 2, 1, 3)
        image = Image.fromarray(grid.reshape(-1, columns * levels.shape[2])[:-1, :-1])
        image.putpalette(self._palette)
        factor = min(1.4 * WIDTH / image.width, height / image.height)
        return scaled(image.convert("RGB"), int(factor) or factor)


def _observed_image(spaces: Spaces, index: int, step: VideoStep) -> Image.Image:
    part, pixels = spaces.inputs[index], step.rendering.rows[spaces.input_fields[index]][0]
    if part.kind != "image":
        return _board_image(part, pixels)
    return Image.fromarray(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]).convert("RGB")


def _board_image(part: Input, values: NDArray[Any]) -> Image.Image:
    """A square for each cell, the lighter the higher its value. Channels weigh differently, to tell them apart."""
    cells = np.moveaxis(values, 0, -1) if channels_first(part) else np.atleast_3d(values)
    codes = cells.astype(float) @ np.arange(1, cells.shape[-1] + 1)
    has_fixed_shades = part.levels and has_few_levels(part) and cells.shape[-1] == 1
    low, high = part.levels if part.levels and has_fixed_shades else (codes.min(), codes.max())
    shades = 48 + 207 * ((codes - low) / (high - low + TINY)).clip(0, 1)
    return Image.fromarray(np.kron(shades, _cell_middle(codes.shape)).astype(np.uint8)).convert("RGB")


def _cell_middle(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    side = max(4, BOARD_PIXELS // max(shape))
    return np.pad(np.ones((side - 2 * (side // 4),) * 2, bool), side // 4)
