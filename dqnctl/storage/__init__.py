"""What lies on the disk: run folders, weights, checkpoints and logs."""
