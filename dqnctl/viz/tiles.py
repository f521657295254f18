"""Quick drawing for a video's panels. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dqnctl.core.formatting import format_number

WHITE, INK, GRAY, PALE = (255, 255, 255), (34, 34, 34), (120, 120, 120), (215, 215, 215)
BLUE, SKY, ORANGE = (0, 114, 178), (150, 200, 232), (230, 159, 0)
HEAT = [(0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164)]  # from dark to light
CREAM = (253, 238, 200)
WIDTH, ROW = 320, 30

Colour = tuple[int, int, int]


class Tile:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), WHITE)
        self.pen = ImageDraw.Draw(self.image)

    def text(self, x: float, y: float, text: str, size: int = 14, colour: Colour = INK, align: float = 0) -> None:
        """`y` is the middle of the line. `align` is 0 for text that starts at `x`, and 1 for text that ends there."""
        masks = [_letter(letter, size) for letter in text]
        x -= align * sum(advance for _, advance in masks)
        for mask, advance in masks:
            self.image.paste(colour, (round(x), round(y - mask.height / 2)), mask)
            x += advance

    def box(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        self.pen.rectangle([min(left, right), min(top, bottom), max(left, right), max(top, bottom)], colour)

    def bars(
        self,
        top: float,
        bottom: float,
        names: Sequence[str],
        numbers: Sequence[float],
        shares: Sequence[float],
        colours: Sequence[Colour],
        signed: bool,
    ) -> None:
        """A row for each name, with its bar and its number. A share of 1 is the longest bar."""
        pitch, width = min(ROW, (bottom - top) / len(names)), self.image.width
        size, names = min(14, int(pitch) - 1), [name if len(name) <= 20 else name[:18] + ".." for name in names]
        left, right = 14 + max(sum(_letter(letter, size)[1] for letter in name) for name in names), width - 68
        zero = (left + right) / 2 if signed else left
        for row, (name, value, share, colour) in enumerate(zip(names, numbers, shares, colours, strict=True)):
            y = top + pitch * (row + 0.5)
            if colour == ORANGE:  # the one that was chosen
                self.box(0, y - pitch / 2, width, y + pitch / 2, CREAM)
            ink = GRAY if colour == PALE else INK
            self.text(4, y, name, size, ink)
            self.box(zero, y - 0.34 * pitch, zero + share * (right - zero), y + 0.34 * pitch, colour)
            self.text(width - 4, y, number(value), size, ink, align=1)
        self.box(zero, top, zero, top + pitch * len(names), GRAY)


def number(value: float) -> str:
    """Short enough for a label, with at least three significant digits."""
    return f"{value:.3f}" if 1 <= abs(value) < 10 else format_number(value) if abs(value) < 1000 else f"{value:.3g}"


def heat(shares: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Colours [..., 3] for shares from 0 to 1."""
    stops = np.linspace(0, 1, len(HEAT))
    return np.stack([np.interp(shares, stops, channel) for channel in np.transpose(HEAT)], -1).astype(np.uint8)


def fitted(image: Image.Image, width: int, height: int) -> Image.Image:
    """As large as fits, with its pixels sharp."""
    factor = min(width / image.width, height / image.height)
    return scaled(image, factor)


def scaled(image: Image.Image, factor: float) -> Image.Image:
    size = max(1, round(image.width * factor)), max(1, round(image.height * factor))
    return image.resize(size, Image.Resampling.NEAREST if factor >= 1 else Image.Resampling.BOX)


@lru_cache(4096)
def _letter(letter: str, size: int) -> tuple[Image.Image, float]:
    """Its mask, and how far it moves the pen. Setting whole lines anew would take most of a frame's time."""
    font = _font(size)
    mask = Image.new("L", (2 * size, 2 * size))
    ImageDraw.Draw(mask).text((0, size), letter, 255, font, anchor="lm")
    return mask.point(lambda level: round(level / 51) * 51), font.getlength(letter)  # few shades suit a GIF's palette


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
