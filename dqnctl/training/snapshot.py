"""Takes a loop's whole state out between two steps, and puts it back into a new one."""

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from dqnctl.checkpointing.header import TrainState
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.progress import RunWarning
from dqnctl.core.seeds import global_state, set_global_state
from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import State, nested
from dqnctl.envs.states import decode, encode
from dqnctl.errors import InputError
from dqnctl.training.loop import Loop

# Without a time limit, an episode that is longer than both of these may have no end, and is not replayed.
MAX_REPLAY_STEPS, MAX_REPLAY_EPISODES = 10_000, 10


def edits(loop: Loop) -> dict[str, int]:
    return nested(memory=nested(ring=loop.parts.memory.storage.edits()))


def snapshot(loop: Loop, train_state: TrainState) -> State:
    """Gives the tensors, and notes the rest in `train_state`. The run is not changed."""
    streams = loop.envs
    train_state.previous_step, train_state.updates = loop.before, loop.updates
    train_state.global_generators, train_state.scores = global_state(), streams.scores
    is_whole = streams.replayable and not loop.busy
    arrays: dict[str, np.ndarray] = {"rows": streams.rows.view(np.uint8)}
    if is_whole and (states := _env_states(loop)) is not None:
        train_state.reset_states = None
        arrays["states"] = states
    else:
        train_state.reset_states = list(streams.reset_states) if is_whole else None
        arrays |= {"trails": streams.history.concatenated(), "trail_lengths": streams.history.lengths()}
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return loop.state() | nested(streams=tensors) | {"generator": torch.get_rng_state()}


def restore(loop: Loop, stored: CheckpointReader) -> list[int]:
    """Gives the streams whose episodes could not be brought back, and so begin new ones."""
    train_state, streams = stored.header.train_state, loop.envs
    assert train_state
    stored.copy_into(loop.state(), edits(loop))
    loop.parts.restored()
    loop.before, loop.now, loop.updates = train_state.previous_step, stored.header.step, train_state.updates

    rows = stored.tensor("streams.rows").numpy().view(streams.rows.dtype)
    lost = _restore_envs(loop, stored, rows)
    streams.rows["action"], streams.steps = rows["action"], loop.now
    streams.finished.clear()
    for stream in lost:
        loop.parts.memory.break_off(stream)
        streams.break_off(stream, loop.seed_for(stream))
    loop.busy = "envs" if lost else None  # until the next step, they are not where the memory has them
    set_global_state(train_state.global_generators)
    torch.set_rng_state(stored.tensor("generator").clone())
    loop.go_on()
    return lost


def _env_states(loop: Loop) -> np.ndarray | None:
    try:
        return encode(loop.envs.states()) if loop.envs.saves_state else None
    except InputError as error:  # no reason to lose the checkpoint
        warnings.warn(f"{error} Until then, `load` replays the episodes in progress.", RunWarning, stacklevel=2)
        return None


def _restore_envs(loop: Loop, stored: CheckpointReader, rows: Rows) -> list[int]:
    train_state, streams = stored.header.train_state, loop.envs
    assert train_state
    if streams.replayable and loop.config.env.restore == "replay":
        # The env's code or settings may have changed, so that it refuses an old state or action in any way.
        if "streams.states" in stored.names and streams.saves_state:
            states = decode(stored.tensor("streams.states").numpy())
            with suppress(Exception):
                loop.reset_streams(stored.header.statistics)
                streams.load_states(states, rows, train_state.scores)
                return []
        elif train_state.reset_states:
            histories = _action_histories(stored, streams.time_limited)
            with suppress(Exception):
                streams.restore(train_state.reset_states, histories)
                streams.rows["action"] = rows["action"]
                same = (streams.rows == rows) & np.equal(streams.scores, train_state.scores)
                return np.flatnonzero(~same).tolist()
    loop.reset_streams(stored.header.statistics)
    return list(range(len(rows)))


def _action_histories(stored: CheckpointReader, time_limited: bool) -> list[Any]:
    """One for each stream. That of an episode which may have no end is left empty."""
    actions, lengths = (stored.tensor(f"streams.{name}").numpy() for name in ("trails", "trail_lengths"))
    assert stored.header.train_state
    mean_length = (stored.header.step - lengths.sum()) / max(1, stored.header.train_state.episodes)
    limit = math.inf if time_limited else max(MAX_REPLAY_STEPS, MAX_REPLAY_EPISODES * mean_length)
    return [history if len(history) <= limit else [] for history in np.split(actions, lengths.cumsum()[:-1])]
