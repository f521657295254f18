"""How a run went, in words."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqnctl.core.evaluation import Baseline
from dqnctl.core.folder import load_command
from dqnctl.core.formatting import format_number


@dataclass(frozen=True)
class Verdict:
    env: str
    random: Baseline | None  # on the final evaluation's episodes; None if there was none, or if it took too long
    rising: bool | None  # of the training returns; None if there were too few
    needs_exploration: bool  # all training episodes had the same return, under a policy that explores by chance

    @property
    def beats_random(self) -> bool | None:
        return self.random.is_beaten if self.random else None

    def summary(self) -> dict[str, Any]:
        return {
            "random": self.random and self.random.summary(),
            "beats_random": self.beats_random,
            "rising": self.rising,
        }

    def sentences(self, run: Path, steps: int) -> list[str]:
        said = []
        if self.random:
            ours, theirs = map(format_number, (self.random.mean + self.random.difference, self.random.mean))
            said.append(f"The last weights score {ours}, and random play scores {theirs} on the same episodes.")
        if self.random and not self.beats_random:
            doubt = f", as far as {len(self.random.episodes)} episodes can tell" * (self.random.difference > 0)
            said.append(f"That is no better than random play{doubt}.")
        if self.rising:
            said.append(f"The returns are still rising. To train on: {load_command(run)} run.steps={2 * steps}")
        elif self.needs_exploration and not self.beats_random:
            said.append(
                "Every training episode had the same return, so there was nothing to learn from. To search further: "
                f"dqnctl train bootstrapped --env {shlex.quote(self.env)}"
            )
        elif self.beats_random is False:
            said.append(
                "Check that the observation holds all that a good decision depends on. If that includes earlier "
                "observations, set env.frame_stack=4."
            )
        elif self.rising is False:
            said.append("The returns are no longer rising.")
        return said
