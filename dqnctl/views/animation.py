"""Films evaluation episodes by playing their actions again."""

from collections.abc import Iterator
from pathlib import Path

from dqnctl.core.evaluation import Evaluation
from dqnctl.envs import Source
from dqnctl.envs.streams import Frame
from dqnctl.errors import RunError
from dqnctl.storage.files import replacing
from dqnctl.views.gif import write_gif


def record(source: Source, evaluation: Evaluation, out: Path) -> None:
    with replacing(out) as partial, partial.open("wb") as file:
        write_gif(file, _frames(source, evaluation), source.steps_per_second())


def _frames(source: Source, evaluation: Evaluation) -> Iterator[Frame]:
    for episode in evaluation.episodes:
        score = 0.0
        for frame, score in source.film(episode.seed, episode.actions):  # noqa: B007  (the final score is checked)
            yield frame
        if score != episode.score:
            raise RunError(
                f"The episode scored {episode.score}, but {score} when played again for the film. "
                "The env must draw all of its randomness from self.np_random."
            )
