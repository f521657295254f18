"""Wall time and peak memory of `animate` on Pong, and of `plot` on a million episodes. Needs Linux."""

import tempfile
from pathlib import Path

import numpy as np
from common import dqnctl, hardware

ALL = ["--show", "q,gradcam,saliency,features"]


def measure(name, *arguments):
    done = dqnctl(*arguments)
    print(f"{name:44}{done['wall']:6.1f} s{done['peak'] / 2**20:6.0f} MiB", flush=True)


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "pong")
        dqnctl("train", "dqn-paper", "run.steps=1100", "memory.warmup=1000", "eval.episodes=0", "--out", run)
        # An agent that has not learned loses in about 800 steps, so the length is made up of several episodes.
        for steps, panels in [(2000, []), (20_000, []), (2000, ALL)]:
            video_frames = [
                "--episodes",
                -(-steps // 667),
                "--max-steps",
                667,
                "--overwrite",
                "eval.streams=1",
                *panels,
            ]
            measure(f"animate, {steps:,} steps{', all panels' * bool(panels)}", "animate", run, *video_frames)

        lengths = np.random.default_rng(0).integers(10, 500, 1_000_000)
        rows = np.stack([lengths.cumsum(), 0 * lengths, lengths, lengths, lengths.cumsum() / 1e4], 1)
        np.savetxt(
            run / "episodes.csv", rows, "%d,%d,%.1f,%d,%.3f", header="step,stream,return,length,seconds", comments=""
        )
        measure("plot, a million episodes", "plot", run, "--out", run / "plot.png")
