"""Routing on a grid, seen as a board of whole numbers."""

import gymnasium
import numpy as np

PLAN = (
    ".......",
    ".##.##.",
    ".#...#.",
    "...#...",
    ".#.#.#.",
    ".#...#.",
    "...#...",
)
FLOOR, WALL, CART, GOAL = range(4)
BOARD = np.array([[WALL if mark == "#" else FLOOR for mark in row] for row in PLAN])
FREE = [(row, column) for row, column in np.argwhere(BOARD == FLOOR).tolist()]
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
NEIGHBOURS = {
    (row, column): [cell if (cell := (row + down, column + right)) in FREE else (row, column) for down, right in MOVES]
    for row, column in FREE
}
SECONDS_PER_MOVE = 12.0


class Routing(gymnasium.Env):
    """Drive a cart between a warehouse's racks, from a random start to a random goal, in the least time."""

    horizon = 50

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self.observation_space = gymnasium.spaces.Box(FLOOR, GOAL, BOARD.shape, BOARD.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = tuple(FREE[index] for index in self.np_random.permutation(len(FREE))[:2])
        self.moves = 0
        return self.observe(), {}

    def step(self, action):
        cart, goal = self.state
        cart = NEIGHBOURS[cart][action]
        self.state, self.moves = (cart, goal), self.moves + 1
        return self.observe(), -SECONDS_PER_MOVE, cart == goal, self.moves == self.horizon, {}

    def observe(self):
        board, (cart, goal) = BOARD.copy(), self.state
        board[goal], board[cart] = GOAL, CART
        return board

    def outcomes(self, state, action):
        cart, goal = NEIGHBOURS[state[0]][action], state[1]
        yield 1.0, None if cart == goal else (cart, goal), -SECONDS_PER_MOVE

    def rule_of_thumb(self):
        """Move to the cell that is nearest to the goal as the crow flies."""
        cart, (row, column) = self.state
        distances = [(cell[0] - row) ** 2 + (cell[1] - column) ** 2 for cell in NEIGHBOURS[cart]]
        return distances.index(min(distances))
