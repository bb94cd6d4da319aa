"""Rotated rectangles of land, from which blocks, roads and buildings are laid out."""

from math import cos, hypot, inf, pi, sin
from typing import Any, NamedTuple

import numpy as np

from model_export.simulation.shapes import Numbers

HECTARE = 1e4  # m²
LEAST_HALF_SIZE = 0.1  # metres: shrinking stops here
RIGHT_ANGLE = pi / 2


class Plot(NamedTuple):
    """A rectangle centred on x and y. `along` means in the direction of its heading, and `across` to the left."""

    x: float
    y: float
    heading: float  # radians anticlockwise from the x axis
    half_length: float
    half_width: float

    @classmethod
    def between(cls, start: np.ndarray, end: np.ndarray, half_width: float) -> "Plot":
        """The rectangle whose centre line joins two (2,) positions."""
        x, y = (start + end) / 2
        dx, dy = end - start
        return cls(x, y, heading=float(np.arctan2(dy, dx)), half_length=hypot(dx, dy) / 2, half_width=half_width)

    @property
    def area(self) -> float:
        """In m²."""
        return 4 * self.half_length * self.half_width

    @property
    def hectares(self) -> float:
        return self.area / HECTARE

    def at(self, along: Numbers, across: Numbers) -> tuple[Any, Any]:
        """The x and y of these offsets from the centre."""
        cosine, sine = cos(self.heading), sin(self.heading)
        x = self.x + along * cosine - across * sine
        y = self.y + along * sine + across * cosine
        return x, y

    def part(
        self,
        *,
        along: float = 0,
        across: float = 0,
        half_length: float | None = None,
        half_width: float | None = None,
        turn: float = 0,
    ) -> "Plot":
        """A rectangle that is offset and turned from this one. It has this one's sizes unless others are given."""
        x, y = self.at(along, across)
        return Plot(
            x,
            y,
            heading=self.heading + turn,
            half_length=self.half_length if half_length is None else half_length,
            half_width=self.half_width if half_width is None else half_width,
        )

    def grown(self, margin: float) -> "Plot":
        """The rectangle with every edge moved outwards."""
        half_length = max(self.half_length + margin, LEAST_HALF_SIZE)
        half_width = max(self.half_width + margin, LEAST_HALF_SIZE)
        return self.part(half_length=half_length, half_width=half_width)

    def shrunk(self, margin: float) -> "Plot":
        """The rectangle with every edge moved inwards."""
        return self.grown(-margin)

    def lengthwise(self) -> "Plot":
        """The same rectangle, heading along its longer side."""
        if self.half_length >= self.half_width:
            return self
        return self.part(half_length=self.half_width, half_width=self.half_length, turn=RIGHT_ANGLE)

    def sides(self, half_width: float) -> list["Plot"]:
        """Strips along the inside of the right, front, left and back edges. Each has the centre to its left."""
        along = self.half_length - half_width
        across = self.half_width - half_width
        return [
            self.part(across=-across, half_width=half_width),
            self.part(along=along, half_length=self.half_width, half_width=half_width, turn=RIGHT_ANGLE),
            self.part(across=across, half_width=half_width, turn=pi),
            self.part(along=-along, half_length=self.half_width, half_width=half_width, turn=-RIGHT_ANGLE),
        ]

    def divided(self, length: float = inf, width: float = inf) -> list["Plot"]:
        """Equal parts of about this size. A size that is left out is not divided."""
        count_along = max(round(2 * self.half_length / length), 1)
        count_across = max(round(2 * self.half_width / width), 1)
        half_length = self.half_length / count_along
        half_width = self.half_width / count_across
        parts = []
        for column in range(count_along):
            along = (2 * column + 1 - count_along) * half_length
            for row in range(count_across):
                across = (2 * row + 1 - count_across) * half_width
                parts.append(self.part(along=along, across=across, half_length=half_length, half_width=half_width))
        return parts

    def cut(self, along: float, gap: float = 0) -> list["Plot"]:
        """The parts behind and ahead of a cut, each of which stops `gap` metres short of it."""
        parts = []
        for side in (-1, 1):
            half_length = (self.half_length - side * along - gap) / 2
            parts.append(self.part(along=side * (self.half_length - half_length), half_length=half_length))
        return parts
