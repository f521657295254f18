"""A maze."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from dqnctl.tasks.drawing import BLUE, GRAY, INK, PALE_ORANGE, Canvas

LAYOUT = (
    "#######",
    "#.....#",
    "#.###.#",
    "#...#.#",
    "#.#.###",
    "#.#...#",
    "#######",
)
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}


class Maze(gymnasium.Env[int, int]):
    """From the top left to the bottom right, which pays 1. The observation is the cell's number, row by row.

    In `layout`, cells stand at every second character of every second line, with `#` for a wall between them.
    `info["action_mask"]` tells which ways are open; walking into a wall stays put.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3, "log_values": True}

    def __init__(self, layout: str | Sequence[str] = LAYOUT, render_mode: str | None = None) -> None:
        lines = [line.strip() for line in (layout.strip().splitlines() if isinstance(layout, str) else layout)]
        widths = {len(line) for line in lines}
        if len(widths) != 1 or not all(size % 2 and size >= 3 for size in (len(lines), *widths)):
            raise ValueError("a layout has an odd number of lines, all of one odd length, with the outer wall")
        walls = np.array([[character == "#" for character in line] for line in lines])
        walls[[0, -1], :] = walls[:, [0, -1]] = True
        self.rows, self.columns, self.render_mode = len(lines) // 2, len(lines[0]) // 2, render_mode
        cells = [(2 * row + 1, 2 * column + 1) for row in range(self.rows) for column in range(self.columns)]
        self.open = np.array([[not walls[y + dy, x + dx] for dy, dx in MOVES.values()] for y, x in cells], np.int8)
        self.goal = len(cells) - 1
        if not self.goal or self.goal not in self._reachable():
            raise ValueError("the layout has no way from its top left cell to another at its bottom right")
        self.observation_space, self.action_space = Discrete(len(cells)), Discrete(4)  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {"action_mask": self.open[self.cell].copy()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.cell = self.after(self.cell, int(action))
        arrived = self.cell == self.goal
        return self.cell, float(arrived), arrived, False, {"action_mask": self.open[self.cell].copy()}

    def after(self, cell: int, action: int) -> int:
        down, right = list(MOVES.values())[action]
        return cell + down * self.columns + right if self.open[cell, action] else cell

    def get_action_meanings(self) -> list[str]:
        return list(MOVES)

    def render(self) -> Any:
        return self.draw(96, lambda *_: None, self.cell)

    def draw(
        self, largest_side: int, decorate: Callable[[Canvas, int, float, float, float], None], agent: int | None
    ) -> Any:
        """`decorate` draws in each cell but the goal, given its number, its middle and its side."""
        side = max(8, min(largest_side, 640 // max(self.rows, self.columns)))
        margin, half, wall = side / 8, side / 2, max(1, side / 32)
        canvas = Canvas(round(side * self.columns + 2 * margin), round(side * self.rows + 2 * margin))
        middles = [(margin + half + side * x, margin + half + side * y) for y, x in np.ndindex(self.rows, self.columns)]
        for cell, middle in enumerate(middles[: self.goal]):
            decorate(canvas, cell, *middle, side)
        x, y = middles[self.goal]
        canvas.box(x - half, y - half, x + half, y + half, PALE_ORANGE)
        canvas.text(x, y, "+1", side // 3, INK)
        for is_open, colour, width in [(1, GRAY, wall / 6), (0, INK, wall)]:
            for (x, y), ways in zip(middles, self.open, strict=True):
                for down, right in (move for move, way in zip(MOVES.values(), ways, strict=True) if way == is_open):
                    across, along = half * abs(down) + width, half * abs(right) + width
                    edge_x, edge_y = x + half * right, y + half * down
                    canvas.box(edge_x - across, edge_y - along, edge_x + across, edge_y + along, colour)
        if agent is not None:
            canvas.disc(*middles[agent], side / 4, BLUE)
        return canvas.pixels()

    def _reachable(self) -> set[int]:
        seen, frontier = {0}, {0}
        while frontier:
            frontier = {self.after(cell, action) for cell in frontier for action in range(4)} - seen
            seen |= frontier
        return seen
