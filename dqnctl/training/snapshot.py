"""Takes a loop's whole state out between two steps, and puts it back into a new one."""

import torch

from dqnctl.checkpointing.header import TrainState
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.seeds import global_state, set_global_state
from dqnctl.core.tensors import State, nested
from dqnctl.training.loop import Loop

# A callback may be added to a run that goes on, and one that comes from remote actors has no state of acting.
MAY_BE_NEW = ("callbacks.", "metrics.", "acting.")


def edits(loop: Loop) -> dict[str, int]:
    return nested(memory=nested(ring=loop.parts.memory.storage.edits()))


def snapshot(loop: Loop, train_state: TrainState) -> State:
    """Gives the tensors, and notes the rest in `train_state`. The run is not changed."""
    train_state.previous_step, train_state.updates = loop.before, loop.updates
    train_state.global_generators, train_state.reset_states = global_state(), None
    episodes = {} if loop.busy else loop.collector.save_episodes(train_state)
    return loop.state() | nested(streams=episodes) | _generators(loop.parts.actor.device)


def restore(loop: Loop, stored: CheckpointReader) -> list[int]:
    """Gives the streams whose episodes could not be brought back, and so begin new ones."""
    train_state = stored.header.train_state
    assert train_state
    live = {name: x for name, x in loop.state().items() if name in stored.names or not name.startswith(MAY_BE_NEW)}
    stored.copy_into(live, edits(loop))
    loop.parts.restored()
    loop.before, loop.now, loop.updates = train_state.previous_step, stored.header.step, train_state.updates
    lost = loop.collector.restore_episodes(
        stored if loop.config.env.restore == "replay" else None, loop.now, stored.header.statistics
    )
    for stream in lost:
        loop.parts.memory.break_off(stream)
    loop.busy = "envs" if lost else None  # until the next step, they are not where the buffer has them
    set_global_state(train_state.global_generators)
    torch.set_rng_state(stored.tensor("generator").clone())
    if (device := loop.parts.actor.device).type == "cuda" and "cuda_generator" in stored.names:
        torch.cuda.set_rng_state(stored.tensor("cuda_generator").clone(), device)
    loop.go_on()
    return lost


def _generators(device: torch.device) -> State:
    """Those that the user's modules draw from."""
    on_gpu = {"cuda_generator": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    return {"generator": torch.get_rng_state(), **on_gpu}
