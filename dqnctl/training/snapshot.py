"""Takes a loop's whole state out between two steps, and puts it back into a new one."""

from itertools import accumulate, pairwise

import numpy as np
import torch

from dqnctl.checkpointing.header import TrainState
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.seeds import global_state, set_global_state
from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import State, nested
from dqnctl.training.loop import Loop


def edits(loop: Loop) -> dict[str, int]:
    return nested(memory=nested(ring=loop.parts.memory.storage.edits()))


def snapshot(loop: Loop, train_state: TrainState) -> State:
    """Gives the tensors, and notes the rest in `standing`. The run is not changed."""
    streams = loop.envs
    train_state.previous_step, train_state.updates, train_state.global_generators = (
        loop.before,
        loop.updates,
        global_state(),
    )
    train_state.reset_states = list(streams.reset_states) if streams.replayable and not loop.busy else None
    train_state.scores = list(streams.scores)
    arrays = {
        "rows": streams.rows.view(np.uint8),
        "trails": np.concatenate(streams.action_histories, dtype=np.int16),
        "trail_lengths": np.array([len(action_history) for action_history in streams.action_histories]),
    }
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


def _restore_envs(loop: Loop, stored: CheckpointReader, rows: Rows) -> list[int]:
    train_state, streams = stored.header.train_state, loop.envs
    assert train_state
    if train_state.reset_states and streams.replayable and loop.config.env.restore == "replay":
        actions, lengths = (stored.tensor(f"streams.{name}").tolist() for name in ("trails", "trail_lengths"))
        action_histories = [actions[start:end] for start, end in pairwise([0, *accumulate(lengths)])]
        try:
            streams.restore(train_state.reset_states, action_histories)
        except Exception:  # on another course than before, an old action may be one that the env refuses
            pass
        else:
            streams.rows["action"] = rows["action"]
            same = (streams.rows == rows) & np.equal(streams.scores, train_state.scores)
            return np.flatnonzero(~same).tolist()
    loop.reset_streams(stored.header.statistics)
    return list(range(len(rows)))
