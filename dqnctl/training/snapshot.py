"""Takes a loop's whole state out between two steps, and puts it back into a new one."""

from itertools import accumulate, pairwise

import numpy as np
import torch

from dqnctl.core.seeds import global_state, set_global_state
from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import State, nested
from dqnctl.storage.header import Standing
from dqnctl.storage.tensors import Stored
from dqnctl.training.loop import Loop


def edits(loop: Loop) -> dict[str, int]:
    return nested(memory=nested(ring=loop.parts.memory.ring.edits()))


def snapshot(loop: Loop, standing: Standing) -> State:
    """Gives the tensors, and notes the rest in `standing`. The run is not changed."""
    streams = loop.streams
    standing.previous_step, standing.updates, standing.global_generators = loop.before, loop.updates, global_state()
    standing.origins = list(streams.origins) if streams.replayable and not loop.busy else None
    standing.scores = list(streams.scores)
    arrays = {
        "rows": streams.rows.view(np.uint8),
        "trails": np.concatenate(streams.trails, dtype=np.int16),
        "trail_lengths": np.array([len(trail) for trail in streams.trails]),
    }
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return loop.state() | nested(streams=tensors) | {"generator": torch.get_rng_state()}


def restore(loop: Loop, stored: Stored) -> list[int]:
    """Gives the streams whose episodes could not be brought back, and so begin new ones."""
    standing, streams = stored.header.standing, loop.streams
    assert standing
    stored.copy_into(loop.state(), edits(loop))
    loop.parts.restored()
    loop.before, loop.now, loop.updates = standing.previous_step, stored.header.step, standing.updates

    rows = stored.tensor("streams.rows").numpy().view(streams.rows.dtype)
    lost = _retrace(loop, stored, rows)
    streams.rows["action"], streams.steps = rows["action"], loop.now
    streams.finished.clear()
    for stream in lost:
        loop.parts.memory.break_off(stream)
        streams.break_off(stream, loop.seed_for(stream))
    loop.busy = "envs" if lost else None  # until the next step, they are not where the memory has them
    set_global_state(standing.global_generators)
    torch.set_rng_state(stored.tensor("generator").clone())
    loop.go_on()
    return lost


def _retrace(loop: Loop, stored: Stored, rows: Rows) -> list[int]:
    standing, streams = stored.header.standing, loop.streams
    assert standing
    if standing.origins and streams.replayable and loop.config.env.restore == "replay":
        actions, lengths = (stored.tensor(f"streams.{name}").tolist() for name in ("trails", "trail_lengths"))
        trails = [actions[start:end] for start, end in pairwise([0, *accumulate(lengths)])]
        try:
            streams.retrace(standing.origins, trails)
        except Exception:  # on another course than before, an old action may be one that the env refuses
            pass
        else:
            streams.rows["action"] = rows["action"]
            same = (streams.rows == rows) & np.equal(streams.scores, standing.scores)
            return np.flatnonzero(~same).tolist()
    loop.reset_streams(stored.header.statistics)
    return list(range(len(rows)))
