"""Like run_sb3.py for SBX's DQN, which always has two hidden layers."""

import os
import sys

if __name__ == "__main__":
    workload, threads, steps, timed_from = sys.argv[1], *map(int, sys.argv[2:])
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])  # JAX sizes its pool by this, as it starts

    from run_sb3 import report, vectors
    from sbx import DQN

    report(vectors(workload, DQN), steps, timed_from)
