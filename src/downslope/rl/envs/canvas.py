"""Simple drawing in an environment's own units, with y upward."""

from collections.abc import Sequence

import numpy as np

from downslope.engine import Array

INK, GREY, BLUE, ORANGE, GREEN = "#30343b", "#c4c8ce", "#0072b2", "#e69f00", "#009e73"
_FINE = 2  # Drawing this many times larger, and shrinking, smooths the edges.


class Canvas:
    def __init__(self, size: tuple[int, int], left: float, right: float, bottom: float) -> None:
        from PIL import Image, ImageDraw  # Learning never draws, so it should not wait for this.

        self._image = Image.new("RGB", (_FINE * size[0], _FINE * size[1]), "white")
        self._pen = ImageDraw.Draw(self._image)
        self._left, self._bottom, self._zoom = left, bottom, self._image.width / (right - left)

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return (x - self._left) * self._zoom, self._image.height - (y - self._bottom) * self._zoom

    def line(self, points: Sequence[tuple[float, float]], colour: str, width: float) -> None:
        self._pen.line([self._at(*point) for point in points], colour, max(1, round(width * self._zoom)), "curve")

    def box(self, left: float, bottom: float, right: float, top: float, colour: str) -> None:
        self._pen.rectangle((self._at(left, top), self._at(right, bottom)), colour)

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        self._pen.ellipse((self._at(x - radius, y + radius), self._at(x + radius, y - radius)), colour)

    def pixels(self) -> Array:
        return np.array(self._image.reduce(_FINE))
