"""The file format of weights and checkpoints."""
