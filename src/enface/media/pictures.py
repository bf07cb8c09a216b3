"""A photo that is decoded no larger than it is looked at."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from enface.arrays import Floats, Pixels
from enface.geometry import resize, transform_points, warp


@dataclass(frozen=True)
class Level:
    pixels: Pixels
    """(rows, columns, 3) upright RGB."""
    step: int = 1
    """How many of the photo's pixels lie across one of these."""
    origin: tuple[int, int] = (0, 0)
    """Where its top-left corner lies in the photo."""


class Picture:
    """Sizes and matrices refer to the whole upright photo."""

    def __init__(self, coarsest: Level, size: tuple[int, int], decode: Callable[[int], Level]) -> None:
        self.width, self.height = size
        self._coarsest, self._decode, self._levels = coarsest.step, decode, {coarsest.step: coarsest}

    @classmethod
    def of(cls, image: Pixels | Picture) -> Picture:
        if isinstance(image, Picture):
            return image
        return cls(whole := Level(image), (image.shape[1], image.shape[0]), lambda _: whole)

    def resized(self, width: int, height: int) -> Pixels:
        return resize(self._level(width / self.width).pixels, width, height)

    def warped(self, matrix: Floats, size: int) -> Pixels:
        """The (size, size, 3) picture that a (2, 3) similarity makes of the photo."""
        level = self._level(abs(complex(matrix[0, 0], matrix[1, 0])))
        if level.step > 1:
            corner = transform_points(matrix, np.add(level.origin, (level.step - 1) / 2))
            matrix = np.column_stack([matrix[:, :2] * level.step, corner])
        return warp(level.pixels, matrix, size)

    def _level(self, scale: float) -> Level:
        # Never a finer one that happens to be at hand: a face must not depend on what else was asked for.
        step = self._coarsest
        while step > 1 and step * scale > 1:
            step //= 2
        if step not in self._levels:
            self._levels[step] = self._decode(step)
        return self._levels[step]
