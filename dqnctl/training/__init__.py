"""Planning, running, evaluating and recording a run."""
