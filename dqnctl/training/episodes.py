"""Saves the episodes in progress, and brings envs back to them."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from dqnctl.checkpointing.header import TrainState
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.progress import RunWarning
from dqnctl.core.tensors import State
from dqnctl.envs.states import decode, encode
from dqnctl.envs.vector import VectorEnv
from dqnctl.errors import InputError

# Without a time limit, an episode that is longer than both of these may have no end, and is not replayed.
MAX_REPLAY_STEPS, MAX_REPLAY_EPISODES = 10_000, 10


def save_episodes(envs: VectorEnv, train_state: TrainState) -> State:
    """The envs' states if they offer them, and otherwise what it takes to replay their episodes."""
    arrays: dict[str, np.ndarray] = {"rows": envs.rows.view(np.uint8)}
    train_state.scores = envs.scores
    if (states := _states(envs)) is not None:
        arrays["states"] = states
    else:
        train_state.reset_states = list(envs.reset_states)
        arrays |= {"trails": envs.history.concatenated(), "trail_lengths": envs.history.lengths()}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def restore_episodes(envs: VectorEnv, stored: CheckpointReader, reset: Callable[[], None]) -> list[int] | None:
    """Gives the streams that ended up elsewhere than they were, or None if the envs are in no usable state."""
    train_state = stored.header.train_state
    if not train_state or "streams.rows" not in stored.names:
        return None
    rows = stored.tensor("streams.rows").numpy().view(envs.rows.dtype)
    # The env's code or settings may have changed, so that it refuses an old state or action in any way.
    if "streams.states" in stored.names and envs.saves_state:
        states = decode(stored.tensor("streams.states").numpy())
        with suppress(Exception):
            reset()
            envs.load_states(states, rows, train_state.scores)
            envs.rows["action"] = rows["action"]
            return []
    elif train_state.reset_states:
        histories = _action_histories(stored, envs.time_limited)
        with suppress(Exception):
            envs.restore(train_state.reset_states, histories)
            envs.rows["action"] = rows["action"]
            return np.flatnonzero(~((envs.rows == rows) & np.equal(envs.scores, train_state.scores))).tolist()
    return None


def _states(envs: VectorEnv) -> np.ndarray | None:
    try:
        return encode(envs.states()) if envs.saves_state else None
    except InputError as error:  # no reason to lose the checkpoint
        warnings.warn(f"{error} Until then, `load` replays the episodes in progress.", RunWarning, stacklevel=2)
        return None


def _action_histories(stored: CheckpointReader, time_limited: bool) -> list[Any]:
    """One for each stream. That of an episode which may have no end is left empty."""
    actions, lengths = (stored.tensor(f"streams.{name}").numpy() for name in ("trails", "trail_lengths"))
    assert stored.header.train_state
    mean_length = (stored.header.step - lengths.sum()) / max(1, stored.header.train_state.episodes)
    limit = math.inf if time_limited else max(MAX_REPLAY_STEPS, MAX_REPLAY_EPISODES * mean_length)
    return [history if len(history) <= limit else [] for history in np.split(actions, lengths.cumsum()[:-1])]
