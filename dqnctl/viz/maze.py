"""Values and the policy on the maze's grid."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from dqnctl.config.schema import Config
from dqnctl.core.folder import VALUES
from dqnctl.core.formatting import format_number
from dqnctl.errors import InputError
from dqnctl.loggers.csv_log import read_table
from dqnctl.tasks.drawing import BLUE, INK, Canvas
from dqnctl.tasks.maze import LAYOUT, MOVES, Maze
from dqnctl.viz.explain import Floats
from dqnctl.viz.panels import Game
from dqnctl.viz.playback import VideoStep
from dqnctl.viz.tiles import scaled

LARGEST_SIDE = 140


def draw_values(config: Config, values: Floats, agent_at: int | None) -> Image.Image:
    """Each cell shows its best value and an arrow for that action; with REINFORCE, each action's probability."""
    maze = Maze(cast(str, config.eval_env.kwargs.get("layout", LAYOUT)))
    legal = np.where(maze.open | (not config.env.action_mask), values, -1e30)
    if has_probabilities := not config.learner.learns_values:
        odds = np.exp(legal - legal.max(1, keepdims=True))
        lengths = odds / odds.sum(1, keepdims=True)
        numbers = shades = lengths.max(1)
    else:
        numbers = legal.max(1)
        best = legal == numbers[:, None]
        lengths = best / best.sum(1, keepdims=True)
        shades = numbers / max(1, numbers.max())

    def decorate(canvas: Canvas, cell: int, x: float, y: float, side: float) -> None:
        if not maze.open[cell].any():
            return
        shade = np.interp(shades[cell], [0, 1], [0, 0.45])
        canvas.box(x - side / 2, y - side / 2, x + side / 2, y + side / 2, _tint(shade))
        if cell == agent_at:
            canvas.disc(x, y, 0.21 * side, BLUE)
        if side >= 40:
            text = f"{numbers[cell]:.0%}" if has_probabilities else format_number(numbers[cell])
            canvas.text(x, y, text, round(side / 7), "white" if cell == agent_at else INK)
        for (down, right), length in zip(MOVES.values(), lengths[cell], strict=True):
            if length > 0.02:
                canvas.arrowhead(
                    x + 0.25 * side * right, y + 0.25 * side * down, right, down, 0.19 * side * length**0.5
                )

    return Image.fromarray(maze.draw(LARGEST_SIDE, decorate, agent_at if agent_at == maze.goal else None))


class MazeGame(Game):
    def __init__(self, config: Config, values: Floats, scale: float | None) -> None:
        self._config, self._table, self._scale = config, values, scale

    def draw(self, step: VideoStep, height: int) -> Image.Image:
        return scaled(draw_values(self._config, self._table, int(step.rendering.rows["input0"][0])), self._scale or 1)


def history(folder: Path, config: Config) -> Iterator[tuple[str, Image.Image]]:
    """The grid at each row of the run's metrics, with a title."""
    table = read_table(folder / VALUES)
    if not len(steps := table.pop("step", np.zeros(0))):
        raise InputError(f"--training needs the {VALUES} of a run in the maze, and {folder} has none.")
    for step, values in zip(steps, np.stack(list(table.values()), 1), strict=True):
        yield f"After {step:,.0f} steps", draw_values(config, values.reshape(-1, len(MOVES)), None)


def _tint(share: float) -> str:
    red, green, blue = (round(255 + share * (full - 255)) for full in bytes.fromhex(BLUE[1:]))
    return f"#{red:02x}{green:02x}{blue:02x}"
