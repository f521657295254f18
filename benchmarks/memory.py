"""Peak memory of a process that fills 100,000 Atari steps of replay and then learns from them."""

import tempfile

from common import dqnctl, hardware, peer

if __name__ == "__main__":
    print(hardware())
    theirs = peer("sb3", "full-replay", 1, 100_200, 100_000)["peak"]
    with tempfile.TemporaryDirectory() as out:
        settings = "memory.capacity=100_000 memory.warmup=100_000 run.steps=100_200 run.compile=true eval.episodes=0"
        ours = dqnctl("train", "dqn-paper", *settings.split(), "--out", out)["peak"]
    print(f"dqnctl {ours / 2**30:.2f} GiB, SB3 {theirs / 2**30:.2f} GiB ({ours / theirs:.0%})")
