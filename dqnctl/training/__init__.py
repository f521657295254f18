"""The training loop, and what follows it: evaluation, logging and checkpoints."""
