"""What a run's settings come to, worked out without building anything."""

from dqnctl.config import schema
from dqnctl.core.spaces import Spaces


def memory_bytes(config: schema.Config, spaces: Spaces) -> int:
    memory, lstm = config.memory, config.network.lstm
    per_row: float = spaces.row.itemsize + memory.bytes_per_row
    if memory.sequence and lstm and lstm.state == "stored":
        per_row += 8 * lstm.units / (memory.sequence.length - memory.sequence.overlap)
    return round(memory.capacity * per_row)


def updates(config: schema.Config) -> int:
    if not isinstance(config.learner, schema.QLearning) or not config.memory.replays:
        return config.run.steps // config.learner.batch_size
    rounds = config.run.steps // config.learner.train_every - config.memory.warmup // config.learner.train_every
    return rounds * config.learner.updates
