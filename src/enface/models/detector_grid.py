"""One pass of a YuNet-style network: its grid of outputs as boxes and landmarks."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np

from enface.arrays import Floats
from enface.geometry import overlap

STRIDES = (8, 16, 32)
HEADS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
OUTPUT_NAMES = [f"{head}_{stride}" for head in HEADS for stride in STRIDES]
SAME_FACE_OVERLAP = 0.5


class Detection(NamedTuple):
    score: float
    points: Floats
    """(7, 2): the box's top-left and bottom-right corners, then the five landmarks."""

    @property
    def box(self) -> Floats:
        """(4,) x1, y1, x2, y2."""
        return self.points[:2].ravel()

    # In plain floats, which on single values are many times faster than NumPy.
    @property
    def centre(self) -> tuple[float, float]:
        (left, top), (right, bottom) = self.points[:2].tolist()
        return (left + right) / 2, (top + bottom) / 2

    @property
    def size(self) -> float:
        """The side of a square as large as the box."""
        (left, top), (right, bottom) = self.points[:2].tolist()
        return sqrt(max(right - left, 0) * max(bottom - top, 0))


def read_grids(outputs: Sequence[Floats], width: int, height: int, min_score: float) -> list[list[Detection]]:
    """For each picture one detection a face, best first, from (N, cells, values) outputs in OUTPUT_NAMES order."""
    count = len(STRIDES)
    classes, objects, boxes, landmarks = (np.concatenate(outputs[at : at + count], 1) for at in range(0, 12, count))
    squared_scores = (classes * objects)[..., 0]
    pictures, cells = (squared_scores >= min_score**2).nonzero()
    order = np.lexsort((-squared_scores[pictures, cells], pictures))
    pictures, cells = pictures[order], cells[order]
    boxes, (origins, strides) = boxes[pictures, cells], grid_cells(width, height)
    centres, halves = boxes[:, :2], np.exp(boxes[:, 2:]) / 2
    offsets = np.concatenate([centres - halves, centres + halves, landmarks[pictures, cells]], 1).reshape(-1, 7, 2)
    points = ((offsets + origins[cells, None]) * strides[cells, None]).reshape(-1, 14).astype(np.float64)
    scores, starts = np.sqrt(squared_scores[pictures, cells]), pictures.searchsorted(range(len(classes) + 1)).tolist()
    return [_merged(scores[start:end], points[start:end]) for start, end in pairwise(starts)]


@lru_cache(32)
def grid_cells(width: int, height: int) -> tuple[Floats, Floats]:
    """(cells, 2) columns and rows, and (cells, 1) strides."""
    levels = [np.indices((height // stride, width // stride), np.float32)[::-1].reshape(2, -1).T for stride in STRIDES]
    return np.concatenate(levels), np.repeat(np.float32(STRIDES), list(map(len, levels)))[:, None]


def _merged(scores: Floats, rows: Floats) -> list[Detection]:
    """From (N,) falling scores and (N, 14) points. Cells that agree are averaged, which steadies the landmarks."""
    merged = []
    while len(rows):
        best, boxes = rows[0, :4], rows[:, :4]
        left, top, right, bottom = best.tolist()
        agreeing = np.abs(boxes - best).max(axis=1) <= 0.2 * max(right - left, bottom - top)
        weights = scores**8 * agreeing
        merged.append(Detection(float(scores[0]), (weights @ rows / weights.sum()).reshape(7, 2)))
        if agreeing.all():
            break
        others = ~agreeing & (overlap(best, boxes) <= SAME_FACE_OVERLAP)
        others[0] = False
        scores, rows = scores[others], rows[others]
    return merged
