"""Smooth shapes and text for our envs' images, in colours that colour-blind readers can tell apart."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

INK, GRAY, BLUE, ORANGE, PALE_ORANGE = "#222222", "#c4c4c4", "#0072b2", "#e69f00", "#fbe3ae"
FINE = 2  # drawn so many times larger, since Pillow does not smooth edges


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.width = width
        self._image = Image.new("RGB", (FINE * width, FINE * height), "white")
        self._pen = ImageDraw.Draw(self._image)

    def box(self, left: float, top: float, right: float, bottom: float, colour: str) -> None:
        self._pen.rectangle([FINE * edge for edge in (left, top, right, bottom)], colour)

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        self._pen.ellipse([FINE * edge for edge in (x - radius, y - radius, x + radius, y + radius)], colour)

    def arrowhead(self, x: float, y: float, right: int, down: int, length: float) -> None:
        """From the middle of its base, pointing along one axis."""
        corners = [
            (x + right * length, y + down * length),
            *((x + side * down * length, y + side * right * length) for side in (-0.6, 0.6)),
        ]
        self._pen.polygon([(FINE * x, FINE * y) for x, y in corners], INK)

    def text(self, x: float, y: float, text: str, size: int, colour: str) -> None:
        """Centred on the point."""
        self._pen.text((FINE * x, FINE * y), text, colour, ImageFont.load_default(FINE * size), anchor="mm")

    def pixels(self) -> NDArray[np.uint8]:
        return np.asarray(self._image.reduce(FINE))
