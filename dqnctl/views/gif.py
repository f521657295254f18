"""Writes a GIF frame by frame. Pillow's `save_all` would hold the whole film in memory."""

from collections.abc import Iterable
from typing import BinaryIO

from PIL import GifImagePlugin, Image, ImageChops

from dqnctl.envs.streams import Frame

TICK = 10  # a GIF counts time in hundredths of a second
SHORTEST_DELAY = 20  # browsers slow anything shorter down


def write_gif(file: BinaryIO, frames: Iterable[Frame], per_second: float) -> int:
    """Plays at the given rate, leaving frames out where a GIF cannot go that fast. Returns how many it wrote."""
    shown: Image.Image | None = None
    written = elapsed = 0
    for index, frame in enumerate(frames, 1):
        delay = round((index * 1000 / per_second - elapsed) / TICK) * TICK
        if shown and delay < SHORTEST_DELAY:
            continue
        image = Image.fromarray(frame)
        if shown is None:
            header, _ = GifImagePlugin.getheader(_paletted(image), info={"loop": 0})
            file.writelines(header)
        # Only the rectangle that changed is stored, with a palette of its own.
        box = (ImageChops.difference(image, shown).getbbox() or (0, 0, 1, 1)) if shown else (0, 0, *image.size)
        delay = max(delay, SHORTEST_DELAY)
        patch = _paletted(image.crop(box))
        file.writelines(GifImagePlugin.getdata(patch, box[:2], duration=delay, disposal=1, include_color_table=True))
        shown, written, elapsed = image, written + 1, elapsed + delay
    file.write(b";")
    return written


def _paletted(image: Image.Image) -> Image.Image:
    # Exact for up to 256 colours, so that patches leave no seams.
    return image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
