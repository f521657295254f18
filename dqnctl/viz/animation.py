"""Puts panels side by side, and records episodes with them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from PIL import Image

from dqnctl.agent import Agent
from dqnctl.config.schema import Config
from dqnctl.core.evaluation import Evaluation
from dqnctl.envs import EnvFactory
from dqnctl.errors import InputError, did_you_mean
from dqnctl.tasks import MAZE
from dqnctl.training.evaluation import new_episodes
from dqnctl.viz import maze, panels
from dqnctl.viz.explain import Explainer
from dqnctl.viz.playback import VideoStep, video_steps
from dqnctl.viz.tiles import Tile, scaled
from dqnctl.viz.video import require_writer, write_video

PANELS = ("q", "gradcam", "saliency", "features")
MARGIN, TITLE = 16, 34
LOWEST, WIDEST = 420, 1500  # a panel's height, and a row's width
TRAINING_FPS = 5


@dataclass(frozen=True)
class VideoOptions:
    show: Sequence[str] = ()
    layer: str | None = None
    fps: float | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        for name in self.show:
            if name not in PANELS:
                raise InputError(
                    f"There is no panel {name}.{did_you_mean(name, PANELS)} Choose from {','.join(PANELS)}."
                )
        if self.layer and not {"features", "gradcam"} & {*self.show}:
            raise InputError("--layer is for --show features or gradcam.")
        for name, value, low, high in [("fps", self.fps, 0.1, 1000), ("scale", self.scale, 0.1, 16)]:
            if value is not None and not low <= value <= high:
                raise InputError(f"--{name} must be from {low} to {high}, not {value}.")


class VideoRecorder:
    """Checks what is asked for as it is made, before any episode is played."""

    def __init__(self, agent: Agent, factory: EnvFactory, out: Path, look: VideoOptions) -> None:
        require_writer(out)
        self._agent, self._factory, self._out, self._look = agent, factory, out, look
        self._explainer = Explainer(agent, look.show, look.layer) if look.show else None
        table = agent.all_values() if agent.config.env.id == MAZE else None
        game: panels.Panel = panels.Game(agent.spaces, factory.feature_names(), agent.scaling, look.scale)
        if table is not None:
            game = maze.MazeGame(agent.config, table, look.scale)
        self._panels: list[panels.Panel] = [game, *map(self._panel, dict.fromkeys(look.show))]

    def record(self, count: int, seed: int) -> Evaluation:
        episodes = new_episodes(count, seed)
        with closing(video_steps(self._agent, self._factory, episodes, seed, self._explainer)) as steps:
            write_video(self._out, map(self._frame, steps), self._look.fps or self._factory.steps_per_second())
        return Evaluation(episodes)

    def _frame(self, step: VideoStep) -> Image.Image:
        game, *others = self._panels
        images = [game.draw(step, 0)]
        images += [panel.draw(step, max(LOWEST, images[0].height)) for panel in others]
        return sheet([panel.title(step) for panel in self._panels], images)

    def _panel(self, name: str) -> panels.Panel:
        spaces, explainer = self._agent.spaces, self._explainer
        assert explainer
        if name == "q":
            head, unit = self._agent.network.head, self._agent.scaling.reward_unit
            return panels.Values(self._factory.action_names(), head, unit, spaces.masked)
        if name == "features":
            return panels.Features(explainer.feature_layer)
        gradcam = f"Grad-CAM at {explainer.gradcam_layer}" if explainer.layers else "Gradient times input"
        title, names = gradcam if name == "gradcam" else "Saliency", self._factory.feature_names()
        return panels.Weights(name, title, spaces, names, explainer.grid, self._factory.seen_part)


def record_training(folder: Path, config: Config, out: Path, look: VideoOptions) -> None:
    require_writer(out)
    frames = (sheet([title], [scaled(grid, look.scale or 1)]) for title, grid in maze.history(folder, config))
    write_video(out, frames, look.fps or TRAINING_FPS)


def sheet(titles: Sequence[str], images: Sequence[Image.Image]) -> Image.Image:
    """In one row or, if that would be too wide, in two."""
    widths = [max(image.width, 280) + 2 * MARGIN for image in images]
    per_row = len(images) if sum(widths) <= WIDEST else (len(images) + 1) // 2
    rows = [range(start, min(start + per_row, len(images))) for start in range(0, len(images), per_row)]
    heights = [TITLE + max(images[index].height for index in row) + MARGIN for row in rows]
    width = max(sum(widths[index] for index in row) for row in rows)
    tile = Tile(width + width % 2, sum(heights) + sum(heights) % 2)  # even, as video has to be
    for row, top in zip(rows, accumulate([0, *heights]), strict=False):
        for index, left in zip(row, accumulate([MARGIN, *(widths[index] for index in row)]), strict=False):
            tile.text(left, top + TITLE / 2 + 1, titles[index], 17)
            tile.image.paste(images[index], (left, top + TITLE))
    return tile.image
