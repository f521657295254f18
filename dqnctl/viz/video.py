"""Frames to a GIF or an MP4 file, one at a time."""

from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from PIL import Image

from dqnctl.core.files import replacing
from dqnctl.errors import missing_extra
from dqnctl.viz.gif import write_gif


def require_writer(out: Path) -> None:
    if out.suffix.lower() == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise missing_extra("MP4", "video")


def write_video(out: Path, frames: Iterator[Image.Image], per_second: float) -> None:
    with replacing(out) as partial:
        if out.suffix.lower() == ".mp4":
            _write_mp4(partial, frames, per_second)
        else:
            with partial.open("wb") as file:
                write_gif(file, frames, per_second)


def _write_mp4(path: Path, frames: Iterator[Image.Image], per_second: float) -> None:
    from imageio_ffmpeg import write_frames

    first = next(frames)
    options = {"fps": per_second, "quality": 7, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    with closing(write_frames(path, first.size, output_params=["-f", "mp4"], **options)) as writer:
        writer.send(None)
        for frame in chain([first], frames):
            writer.send(frame.tobytes())
