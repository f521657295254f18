"""Writes a GIF frame by frame. Pillow's `save_all` would hold the whole video in memory."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

TICK = 10  # a GIF counts time in hundredths of a second
SHORTEST_DELAY = 20  # browsers slow anything shorter down
UNCHANGED = 255  # the transparent colour


def write_gif(file: BinaryIO, frames: Iterable[Image.Image], per_second: float) -> int:
    """Plays at the given rate, leaving frames out where a GIF cannot go that fast. Returns how many it wrote."""
    shown: NDArray[np.uint32] | None = None
    written = elapsed = 0
    for index, frame in enumerate(frames, 1):
        delay = round((index * 1000 / per_second - elapsed) / TICK) * TICK
        if shown is not None and delay < SHORTEST_DELAY:
            continue
        pixels = np.frombuffer(frame.tobytes("raw", "RGBX"), np.uint32).reshape(frame.height, frame.width)
        if shown is None:
            file.writelines(GifImagePlugin.getheader(Image.new("P", frame.size), info={"loop": 0})[0])
        patch, corner = _patch(pixels, shown)
        delay = max(delay, SHORTEST_DELAY)
        options = {"duration": delay, "disposal": 1, "include_color_table": True, "transparency": UNCHANGED}
        data = GifImagePlugin.getdata(patch, corner, **options)
        file.writelines(data)
        data.clear()  # Pillow keeps the list in a class, which only a late garbage collection would free
        shown, written, elapsed = pixels, written + 1, elapsed + delay
    file.write(b";")
    return written


def _patch(pixels: NDArray[np.uint32], shown: NDArray[np.uint32] | None) -> tuple[Image.Image, tuple[int, int]]:
    """Only the pixels that changed, with a palette of their own, and where their rectangle begins."""
    changed = np.ones_like(pixels, bool) if shown is None else pixels != shown
    changed[0, 0] |= not changed.any()
    rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    palette, chosen = _paletted(pixels[box][changed[box]], carefully=shown is None)
    indices = np.full(changed[box].shape, UNCHANGED, np.uint8)
    indices[changed[box]] = chosen
    patch = Image.fromarray(indices)
    patch.putpalette(palette.ljust(768, b"\0"))
    return patch, (int(columns[0]), int(rows[0]))


def _paletted(values: NDArray[np.uint32], carefully: bool) -> tuple[bytes, NDArray[np.integer]]:
    """Exact where the palette has room. Otherwise only the careful way keeps a large white area white."""
    ordered = np.sort(values)
    if len(colours := ordered[np.append(True, ordered[1:] != ordered[:-1])]) <= UNCHANGED:
        return colours.view(np.uint8).reshape(-1, 4)[:, :3].tobytes(), colours.searchsorted(values)
    line = Image.frombytes("RGB", (len(values), 1), values.tobytes(), "raw", "RGBX")
    line = line.quantize(UNCHANGED, Image.Quantize.MAXCOVERAGE if carefully else Image.Quantize.FASTOCTREE)
    return bytes(line.getpalette() or []), np.asarray(line)[0]
