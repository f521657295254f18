"""Picking parcels off a floor with spills, seen as planes of booleans."""

import gymnasium
import numpy as np

SIDE, PARCELS, SPILLS = 6, 2, 5
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
PARCEL_FEE, MOVE_COST = 4.2, 0.1  # euros


def moved(cell, action):
    row, column = cell[0] + MOVES[action][0], cell[1] + MOVES[action][1]
    return (row, column) if 0 <= row < SIDE and 0 <= column < SIDE else cell


class Picking(gymnasium.Env):
    """Steer a robot to every parcel. A spill ends its round, and each round has a new layout.

    The three planes show the robot, the parcels and the spills.
    """

    horizon = 40

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self.observation_space = gymnasium.spaces.Box(0, 1, (3, SIDE, SIDE), bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        places = self.np_random.permutation(SIDE * SIDE)[: 1 + PARCELS + SPILLS].tolist()
        robot, *others = (divmod(place, SIDE) for place in places)
        self.state, self.moves = (robot, frozenset(others[:PARCELS]), frozenset(others[PARCELS:])), 0
        return self.observe(), {}

    def step(self, action):
        self.state, profit, over = self.drive(self.state, action)
        self.moves += 1
        return self.observe(), profit, over, self.moves == self.horizon, {}

    def observe(self):
        planes, (robot, parcels, spills) = np.zeros((3, SIDE, SIDE), bool), self.state
        for plane, cells in enumerate(([robot], parcels, spills)):
            for row, column in cells:
                planes[plane, row, column] = True
        return planes

    def drive(self, state, action):
        robot, parcels, spills = state
        robot = moved(robot, action)
        left = parcels - {robot}
        return (robot, left, spills), PARCEL_FEE * (robot in parcels) - MOVE_COST, robot in spills or not left

    def outcomes(self, state, action):
        successor, profit, over = self.drive(state, action)
        yield 1.0, None if over else successor, profit

    def rule_of_thumb(self):
        """Head for the nearest parcel, whatever lies between."""
        robot, parcels, _ = self.state
        cells = [moved(robot, action) for action in range(len(MOVES))]
        distances = [min(abs(row - down) + abs(column - right) for down, right in parcels) for row, column in cells]
        return distances.index(min(distances))
