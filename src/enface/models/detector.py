"""Finding faces of any size: search from a coarse view down to the photo's pixels, then look at each closely."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from enface.arrays import Floats, Pixels
from enface.geometry import (
    box_centres,
    box_sizes,
    estimate_roll,
    overlap,
    prominence,
    resize,
    transform_points,
    warp,
)
from enface.models.detector_grid import (
    OUTPUT_NAMES,
    SAME_FACE_OVERLAP,
    STRIDES,
    Detections,
    decode_grid,
    merge_cells,
)
from enface.models.pack import Pack
from enface.models.session import open_session
from enface.scans import Face

_COARSE_SIDE = 112  # The photo's shorter side in the first view.
_ZOOM = 4  # The most that one view magnifies the last.
_TRUSTED_SIZE = 24  # A smaller face is left to the next view.
_BORDER = 16  # Blank pixels around a view, so that a face may overflow the frame.
_TILE, _TILE_MARGIN = 1024, 128  # Large views go in tiles, which bounds the network's memory.
_CLOSE_VIEW, _CLOSE_FACE = 128, 84  # The sides of a close look, and of the face in it.
_CANDIDATE_SHARE = 0.45  # Of the pack's minimum score, which earns a close look.
_RETRY_ROLLS = (-30, 30)  # A profile that looks up or down often shows only when turned.


class Detector:
    def __init__(self, pack: Pack) -> None:
        self.spec = pack.manifest.detector
        self._session = open_session(pack.read(self.spec), str(pack.folder / self.spec.file))
        self._input = self._session.get_inputs()[0].name

    def __call__(self, image: Pixels, limit: int | None = None) -> list[Face]:
        """Faces in (height, width, 3) RGB, most prominent first; a `limit` skips work that cannot matter."""
        height, width = image.shape[:2]
        found = waiting = Detections.join([])
        scales = list(_view_scales(width, height))
        for scale in scales:
            seen = self._search(image, scale)
            smallest = 0 if scale == scales[-1] else _TRUSTED_SIZE / scale
            waiting = Detections.join([waiting, seen[box_sizes(seen.boxes) >= smallest]])
            # Candidates that a later view's faces could outrank wait their turn, so the order is final.
            ranks = prominence(waiting.boxes, width, height)
            for row in np.argsort(-ranks, kind="stable")[: (ranks >= smallest).sum()]:
                if len(found) != limit and (overlap(waiting.boxes[row], found.boxes) <= SAME_FACE_OVERLAP).all():
                    found = Detections.join([found, self._confirm(image, waiting[[row]])])
            waiting = waiting[ranks < smallest]
            if len(found) == limit:
                break
        boxes = found.boxes.clip(0, [width, height, width, height])
        return [
            Face(box, points[2:], float(score), float(rank))
            for box, points, score, rank in zip(
                boxes, found.points, found.scores, prominence(found.boxes, width, height), strict=True
            )
        ]

    def _search(self, image: Pixels, scale: float) -> Detections:
        """Candidates in one view, in the photo's coordinates, best first within a tile."""
        extent = np.array(image.shape[1::-1])
        view_extent = np.maximum(np.round(extent * scale).astype(int), 1)
        view = resize(image, *view_extent)
        tiles = []
        for corner in product(*(range(0, side, _TILE) for side in view_extent)):
            start = np.maximum(np.array(corner) - _TILE_MARGIN, 0)
            end = np.array(corner) + _TILE + _TILE_MARGIN
            tile = self._run(view[start[1] : end[1], start[0] : end[0]], _BORDER)
            tile = Detections(tile.scores, tile.points + start)
            # A margin's faces may be cut, and the neighbouring tile sees them whole.
            centres = box_centres(tile.boxes).clip(0, view_extent - 1)
            tiles.append(tile[(np.abs(centres - corner - _TILE / 2) <= _TILE / 2 + _BORDER).all(axis=1)])
        faces = Detections.join(tiles)
        return Detections(faces.scores, (faces.points + 0.5) * extent / view_extent - 0.5)

    def _confirm(self, image: Pixels, candidate: Detections) -> Detections:
        """The candidate with landmarks from an upright close look, or nothing if it is no face."""
        box, points = candidate.boxes[0], candidate.points.copy()
        roll = estimate_roll(points[0, 2:])
        looks = self._look(image, box, roll)

        def agreed_score() -> float:
            # Patterns that fool one view seldom fool another at a different size.
            return float(candidate.scores[0] + looks.scores.max(initial=0)) / 2

        if agreed_score() < self.spec.min_score and box_sizes(box) > min(image.shape[:2]) / 2:
            looks = Detections.join([looks, *(self._look(image, box, roll + turn) for turn in _RETRY_ROLLS)])
        score = agreed_score()
        if len(looks):
            points[0, 2:] = looks.points[looks.scores.argmax(), 2:]
        return Detections(np.array([score]), points)[np.array([score >= self.spec.min_score])]

    def _look(self, image: Pixels, box: Floats, roll: float) -> Detections:
        """At most one detection: the face in this box, seen turned by `roll` degrees at the size found best."""
        centre = box_centres(box)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), roll, _CLOSE_FACE / max(float(box_sizes(box)), 1))
        matrix[:, 2] = matrix[:, 2] + _CLOSE_VIEW / 2 - centre
        seen = self._run(warp(image, matrix, _CLOSE_VIEW), 0)
        central = np.abs(box_centres(seen.boxes) - _CLOSE_VIEW / 2).max(axis=1) < 0.4 * _CLOSE_FACE
        seen = seen[np.flatnonzero(central & (box_sizes(seen.boxes) > _CLOSE_FACE / 2))[:1]]
        return Detections(seen.scores, transform_points(cv2.invertAffineTransform(matrix), seen.points))

    def _run(self, tile: Pixels, border: int) -> Detections:
        extent = np.array(tile.shape[1::-1])
        padded = -(-(extent + 2 * border) // STRIDES[-1]) * STRIDES[-1]
        left, top = (padded - extent) // 2
        canvas = np.zeros((1, padded[1], padded[0], 3), np.uint8)
        canvas[0, top : top + extent[1], left : left + extent[0]] = tile
        outputs = self._session.run(OUTPUT_NAMES, {self._input: self.spec.pixels.to_input(canvas)})
        cells = decode_grid([output[0] for output in outputs], padded[0], self.spec.min_score * _CANDIDATE_SHARE)
        return merge_cells(Detections(cells.scores, cells.points - [left, top]))


def _view_scales(width: int, height: int) -> Iterator[float]:
    """From a view in which a frame-filling face is easy to find, in even steps to the photo's own size."""
    coarse = min(_COARSE_SIDE / min(width, height), max(1, _COARSE_SIDE / max(width, height)))
    steps = max(0, int(np.ceil(-np.log(coarse) / np.log(_ZOOM))))
    yield coarse
    for step in range(1, steps + 1):
        yield float(coarse ** (1 - step / steps))
