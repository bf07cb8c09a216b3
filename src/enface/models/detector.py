"""Finding faces of any size: search from a coarse view down to the photo's pixels, then look at each closely."""

from itertools import pairwise, product
from math import ceil, log
from typing import Literal

import cv2
import numpy as np

from enface.batching import batches
from enface.geometry import estimate_roll, overlap, prominence, transform_points
from enface.media.pictures import Picture
from enface.models.detector_grid import SAME_FACE_OVERLAP, Detection
from enface.models.detector_passes import Network, Pass, Task, together
from enface.models.pack import Pack
from enface.scans import Face

_COARSE_SIDE = 112  # The photo's shorter side in the first view.
_ZOOM = 4  # The most that one view magnifies the last.
_TRUSTED_SIZE = 24  # A smaller face is left to the next view.
_BORDER = 16  # Blank pixels around a view, so that a face may overflow the frame.
_TILE, _TILE_MARGIN = 768, 64  # Large views go in tiles, which bound memory and can be shared among threads.
_GLANCE_PIXELS = 250_000
_CLOSE_VIEW, _CLOSE_FACE = 128, 84  # The sides of a close look, and of the face in it.
_LOOKS_AT_ONCE = 256
_CANDIDATE_SHARE = 0.45  # Of the pack's minimum score, which earns a close look.
_SURE_SCORE = 0.85  # If the scout's first view has no face this sure, the detector searches that view again.
_ROLL_TOLERANCE = 10  # Degrees. A look that was further from upright is taken again.
_RETRY_ROLLS = (-30, 30)  # A profile that looks up or down often shows only when turned.

type Effort = Literal["photo", "frame", "glance"]
"""A face in a video has many `frame`s to be found in. A `glance` leaves out large views, and so the small faces."""
type _Stretch = tuple[int, int]


class Detector:
    def __init__(self, pack: Pack) -> None:
        self.spec = pack.manifest.detector
        self._judge, scout = Network(pack, self.spec, self.spec.min_score * _CANDIDATE_SHARE), pack.manifest.scout
        self._scout = Network(pack, scout, scout.min_score) if scout else self._judge

    def find(self, picture: Picture, limit: int | None = None, effort: Effort = "photo") -> Task[list[Face]]:
        """Most prominent first. A `limit` skips work that cannot matter."""
        width, height = picture.width, picture.height
        found: list[Face] = []
        taken = np.zeros((0, 4))
        waiting: list[tuple[float, Detection]] = []
        scales = _view_scales(width, height)
        scales[1:] = [
            scale for scale in scales[1:] if effort != "glance" or scale**2 * width * height <= _GLANCE_PIXELS
        ]

        def is_new(candidate: Detection) -> bool:
            return not found or bool((overlap(candidate.box, taken) <= SAME_FACE_OVERLAP).all())

        for scale in scales:
            smallest = 0 if scale == scales[-1] else _TRUSTED_SIZE / scale
            seen = yield from self._propose(picture, scale, scales, effort)
            waiting += [(prominence(one.centre, one.size, width, height), one) for one in seen if one.size >= smallest]
            waiting.sort(key=lambda ranked: -ranked[0])
            # Candidates that a later view's faces could outrank wait their turn, so the order is final.
            due = [(rank, one) for rank, one in waiting if rank >= smallest and is_new(one)]
            waiting = [(rank, one) for rank, one in waiting if rank < smallest]
            for some in batches(due, limit or _LOOKS_AT_ONCE):
                confirmed = yield from together(self._confirm(picture, one) for _, one in some)
                for (rank, _), face in zip(some, confirmed, strict=True):
                    if face and is_new(face):
                        box = np.minimum(np.maximum(face.box, 0), (width, height) * 2)
                        found.append(Face(box, face.points[2:], face.score, rank))
                        if len(found) == limit:
                            return found
                        taken = np.vstack([taken, face.box])
        return found

    def _propose(self, picture: Picture, scale: float, scales: list[float], effort: Effort) -> Task[list[Detection]]:
        """One view's candidates. The scout is weak on tiny or badly lit faces, so on a photo it is checked."""
        checked = effort == "photo" and self._scout is not self._judge
        if checked and scale == scales[-1]:
            return (yield from _search(self._judge, picture, scale))
        seen = yield from _search(self._scout, picture, scale)
        if checked and scale == scales[0] and all(one.score < _SURE_SCORE for one in seen):
            return (yield from _search(self._judge, picture, scale))
        return seen

    def _confirm(self, picture: Picture, candidate: Detection) -> Task[Detection | None]:
        """The candidate with landmarks from an upright close look, or nothing if it is no face."""
        roll = estimate_roll(candidate.points[2:])
        # Patterns that fool one view seldom fool another at a different size, so the two scores are averaged.
        needed = 2 * self.spec.min_score - candidate.score
        best = yield from self._look(picture, candidate, roll)
        if abs((truer_roll := estimate_roll(best.points[2:])) - roll) > _ROLL_TOLERANCE:
            again = yield from self._look(picture, best, truer_roll)
            best = again if again.score >= needed else best
        if best.score < needed and candidate.size > min(picture.width, picture.height) / 2:
            turned = yield from together(self._look(picture, candidate, roll + turn) for turn in _RETRY_ROLLS)
            best = max(turned, key=lambda look: look.score)
        if best.score < needed:
            return None
        return Detection((candidate.score + best.score) / 2, np.concatenate([candidate.points[:2], best.points[2:]]))

    def _look(self, picture: Picture, candidate: Detection, roll: float) -> Task[Detection]:
        """The candidate seen turned by `roll` degrees, at the size found best; its score is 0 if it is not seen."""
        middle, (x, y) = _CLOSE_VIEW / 2, candidate.centre
        matrix = cv2.getRotationMatrix2D((x, y), roll, _CLOSE_FACE / max(candidate.size, 1))
        matrix[:, 2] = matrix[:, 2] + (middle - x, middle - y)
        [seen] = yield [Pass(self._judge, picture.warped(matrix, _CLOSE_VIEW))]
        for one in seen:
            if one.size > _CLOSE_FACE / 2 and all(abs(place - middle) < 0.4 * _CLOSE_FACE for place in one.centre):
                return Detection(one.score, transform_points(cv2.invertAffineTransform(matrix), one.points))
        return Detection(0.0, candidate.points)


def _search(network: Network, picture: Picture, scale: float) -> Task[list[Detection]]:
    """Candidates in one view, in the photo's coordinates."""
    width, height = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    view, zoom = picture.resized(width, height), (picture.width / width, picture.height / height)
    tiles, passes = list(product(_stretches(width), _stretches(height))), []
    for (left, right), (top, bottom) in tiles:
        x, y = max(left - _TILE_MARGIN, 0), max(top - _TILE_MARGIN, 0)
        passes.append(Pass(network, view[y : bottom + _TILE_MARGIN, x : right + _TILE_MARGIN], _BORDER, (x, y)))
    answers = yield passes
    # A margin's faces may be cut, and the neighbouring tile sees them whole.
    return [
        Detection(one.score, (one.points + 0.5) * zoom - 0.5)
        for ((left, right), (top, bottom)), seen in zip(tiles, answers, strict=True)
        for one in seen
        if left - _BORDER <= min(max(one.centre[0], 0), width) <= right + _BORDER
        and top - _BORDER <= min(max(one.centre[1], 0), height) <= bottom + _BORDER
    ]


def _view_scales(width: int, height: int) -> list[float]:
    """From a view in which a frame-filling face is easy to find, in even steps to the photo's own size."""
    coarse = min(_COARSE_SIDE / min(width, height), max(1, _COARSE_SIDE / max(width, height)))
    steps = max(0, ceil(-log(coarse) / log(_ZOOM)))
    return [coarse, *(coarse ** (1 - step / steps) for step in range(1, steps + 1))]


def _stretches(side: int) -> list[_Stretch]:
    count = ceil(side / _TILE)
    return list(pairwise(side * index // count for index in range(count + 1)))
