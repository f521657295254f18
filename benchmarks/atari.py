"""Time to a good Atari agent: the whole `train` command from an empty compiler cache, then 30 fresh episodes."""

import argparse
import os
import tempfile
from statistics import median

from common import DEVICE, dqnctl, hardware, steady_rate

import dqnctl as library

PRESET = "atari-fast" if DEVICE.type == "cuda" else "atari-cpu"


def measure(game, seeds, settings):
    scores, seconds, rates = [], [], []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/cache"
            run = dqnctl("train", *settings, "--env", f"ALE/{game}-v5", "--seed", seed, "--out", f"{folder}/run")
            scores.append(dqnctl("eval", run["run"], "--episodes", 30)["mean"])
            seconds.append(run["wall"])
            rates.append(steady_rate(run["run"], 2 * library.info(run["run"])["config"]["memory"]["warmup"]))
        print(f"  {game}, seed {seed}: {scores[-1]:,.1f} after {seconds[-1]:.0f} s", flush=True)
    print(f"{game}: median {median(scores):,.1f} after {median(seconds):.0f} s, at {median(rates):,.0f} steps/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=["Pong", "Boxing", "Krull", "RoadRunner"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--settings", nargs="+", default=[PRESET], help="a preset and overrides")
    arguments = parser.parse_args()
    print(f"{hardware()}; {' '.join(arguments.settings)}")
    for game in arguments.games:
        measure(game, arguments.seeds, arguments.settings)
