"""One pass of a YuNet-style network: its grid of outputs as boxes and landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from enface.arrays import Floats, Indices
from enface.geometry import overlap

STRIDES = (8, 16, 32)
HEADS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
OUTPUT_NAMES = [f"{head}_{stride}" for head in HEADS for stride in STRIDES]
SAME_FACE_OVERLAP = 0.5


@dataclass(frozen=True)
class Detections:
    scores: Floats
    """(N,) in 0..1."""
    points: Floats
    """(N, 7, 2): the box's top-left and bottom-right corners, then the five landmarks."""

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        scores = np.concatenate([np.zeros(0), *(part.scores for part in parts)])
        return cls(scores, np.concatenate([np.zeros((0, 7, 2)), *(part.points for part in parts)]))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Indices | list[int]) -> "Detections":
        return Detections(self.scores[rows], self.points[rows])

    @property
    def boxes(self) -> Floats:
        """(N, 4) as x1, y1, x2, y2."""
        return self.points[:, :2].reshape(-1, 4)


def decode_grid(outputs: Sequence[Floats], width: int, min_score: float) -> Detections:
    """Every cell that scores `min_score`, from one picture's (cells, values) outputs in OUTPUT_NAMES order."""
    found = []
    for level, stride in enumerate(STRIDES):
        classes, objects, boxes, landmarks = outputs[level :: len(STRIDES)]
        squared_scores = classes[:, 0] * objects[:, 0]
        cells = np.flatnonzero(squared_scores >= min_score**2)
        if len(cells):
            centres, halves = boxes[cells, :2], np.exp(boxes[cells, 2:]) / 2
            offsets = np.hstack([centres - halves, centres + halves, landmarks[cells]]).reshape(-1, 7, 2)
            origins = np.stack(np.divmod(cells, width // stride)[::-1], axis=1)
            found.append(Detections(np.sqrt(squared_scores[cells]), (offsets + origins[:, None]) * stride))
    return Detections.join(found)


def merge_cells(cells: Detections) -> Detections:
    """One detection a face, best first. Cells that agree are averaged, which steadies the landmarks."""
    boxes = cells.boxes
    waiting = np.argsort(-cells.scores, kind="stable")
    merged = []
    while len(waiting):
        best = waiting[0]
        same = overlap(boxes[best], boxes[waiting]) > SAME_FACE_OVERLAP
        same[0] = True
        group, waiting = waiting[same], waiting[~same]
        extent = (boxes[best, 2:] - boxes[best, :2]).max()
        group = group[np.abs(boxes[group] - boxes[best]).max(axis=1) <= 0.2 * extent]
        weights = cells.scores[group] ** 8
        points = np.tensordot(weights / weights.sum(), cells.points[group], axes=1)
        merged.append(Detections(cells.scores[[best]], points[None]))
    return Detections.join(merged)
