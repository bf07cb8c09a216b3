"""Finding faces of any size: search from a coarse view down to the photo's pixels, then look at each closely."""

from functools import partial
from itertools import pairwise, product
from math import ceil, log

import cv2
import numpy as np

from enface.arrays import Pixels
from enface.batching import map_each
from enface.geometry import estimate_roll, overlap, prominence, transform_points
from enface.media.pictures import Picture
from enface.models.detector_grid import OUTPUT_NAMES, SAME_FACE_OVERLAP, STRIDES, Detection, read_grid
from enface.models.pack import Pack
from enface.models.specs import DetectorSpec
from enface.scans import Face

_COARSE_SIDE = 112  # The photo's shorter side in the first view.
_ZOOM = 4  # The most that one view magnifies the last.
_TRUSTED_SIZE = 24  # A smaller face is left to the next view.
_BORDER = 16  # Blank pixels around a view, so that a face may overflow the frame.
_TILE, _TILE_MARGIN = 768, 64  # Large views go in tiles, which bound memory and can be shared among threads.
_HASTY_PIXELS = 600_000  # A hasty search leaves out larger views.
_CLOSE_VIEW, _CLOSE_FACE = 128, 84  # The sides of a close look, and of the face in it.
_CANDIDATE_SHARE = 0.45  # Of the pack's minimum score, which earns a close look.
_ROLL_TOLERANCE = 10  # Degrees. A look that was further from upright is taken again.
_RETRY_ROLLS = (-30, 30)  # A profile that looks up or down often shows only when turned.

_Stretch = tuple[int, int]


class Detector:
    def __init__(self, pack: Pack) -> None:
        self.spec = pack.manifest.detector
        self._judge, scout = _Network(pack, self.spec, self.spec.min_score * _CANDIDATE_SHARE), pack.manifest.scout
        self._scout = _Network(pack, scout, scout.min_score) if scout else self._judge

    def __call__(self, picture: Picture, limit: int | None = None, threads: int = 1, hasty: bool = False) -> list[Face]:
        """Most prominent first. A `limit` skips work that cannot matter; a `hasty` search can miss small faces."""
        width, height = picture.width, picture.height
        found: list[Face] = []
        taken = np.zeros((0, 4))
        waiting: list[tuple[float, Detection]] = []
        scales = _view_scales(width, height)
        scales[1:] = [scale for scale in scales[1:] if not hasty or scale**2 * width * height <= _HASTY_PIXELS]

        def is_new(candidate: Detection) -> bool:
            return not found or bool((overlap(candidate.box, taken) <= SAME_FACE_OVERLAP).all())

        for scale in scales:
            smallest = 0 if scale == scales[-1] else _TRUSTED_SIZE / scale
            seen = [one for one in self._search(picture, scale, threads) if one.size >= smallest]
            waiting += [(prominence(one.centre, one.size, width, height), one) for one in seen]
            waiting.sort(key=lambda ranked: -ranked[0])
            # Candidates that a later view's faces could outrank wait their turn, so the order is final.
            due = [(rank, one) for rank, one in waiting if rank >= smallest and is_new(one)]
            waiting = [(rank, one) for rank, one in waiting if rank < smallest]
            confirm, candidates = partial(self._confirm, picture), [one for _, one in due]
            confirmed = map(confirm, candidates) if limit else map_each(confirm, candidates, threads)
            for (rank, _), face in zip(due, confirmed, strict=True):
                if face and is_new(face):
                    found.append(
                        Face(
                            np.minimum(np.maximum(face.box, 0), (width, height) * 2), face.points[2:], face.score, rank
                        )
                    )
                    if len(found) == limit:
                        return found
                    taken = np.vstack([taken, face.box])
        return found

    def _search(self, picture: Picture, scale: float, threads: int) -> list[Detection]:
        """Candidates in one view, in the photo's coordinates."""
        width, height = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
        view, zoom = picture.resized(width, height), (picture.width / width, picture.height / height)
        tiles = map_each(
            partial(self._search_tile, view), list(product(_stretches(width), _stretches(height))), threads
        )
        return [Detection(score, (points + 0.5) * zoom - 0.5) for tile in tiles for score, points in tile]

    def _search_tile(self, view: Pixels, tile: tuple[_Stretch, _Stretch]) -> list[Detection]:
        (left, right), (top, bottom) = tile
        x, y = max(left - _TILE_MARGIN, 0), max(top - _TILE_MARGIN, 0)
        seen = self._scout(view[y : bottom + _TILE_MARGIN, x : right + _TILE_MARGIN], _BORDER, (x, y))
        # A margin's faces may be cut, and the neighbouring tile sees them whole.
        return [
            one
            for one in seen
            if left - _BORDER <= min(max(one.centre[0], 0), view.shape[1]) <= right + _BORDER
            and top - _BORDER <= min(max(one.centre[1], 0), view.shape[0]) <= bottom + _BORDER
        ]

    def _confirm(self, picture: Picture, candidate: Detection) -> Detection | None:
        """The candidate with landmarks from an upright close look, or nothing if it is no face."""
        roll = estimate_roll(candidate.points[2:])
        # Patterns that fool one view seldom fool another at a different size, so the two scores are averaged.
        needed = 2 * self.spec.min_score - candidate.score
        looks = [self._look(picture, candidate, roll)]
        if abs((truer_roll := estimate_roll(looks[0].points[2:])) - roll) > _ROLL_TOLERANCE:
            again = self._look(picture, looks[0], truer_roll)
            looks = [again] if again.score >= needed else looks
        if looks[0].score < needed and candidate.size > min(picture.width, picture.height) / 2:
            looks += [self._look(picture, candidate, roll + turn) for turn in _RETRY_ROLLS]
        best = max(looks, key=lambda look: look.score)
        if best.score < needed:
            return None
        return Detection((candidate.score + best.score) / 2, np.concatenate([candidate.points[:2], best.points[2:]]))

    def _look(self, picture: Picture, candidate: Detection, roll: float) -> Detection:
        """The candidate seen turned by `roll` degrees, at the size found best; its score is 0 if it is not seen."""
        middle, (x, y) = _CLOSE_VIEW / 2, candidate.centre
        matrix = cv2.getRotationMatrix2D((x, y), roll, _CLOSE_FACE / max(candidate.size, 1))
        matrix[:, 2] = matrix[:, 2] + (middle - x, middle - y)
        for one in self._judge(picture.warped(matrix, _CLOSE_VIEW)):
            if one.size > _CLOSE_FACE / 2 and all(abs(place - middle) < 0.4 * _CLOSE_FACE for place in one.centre):
                return Detection(one.score, transform_points(cv2.invertAffineTransform(matrix), one.points))
        return Detection(0.0, candidate.points)


class _Network:
    def __init__(self, pack: Pack, spec: DetectorSpec, min_score: float) -> None:
        self._pixels, self._session, self._min_score = spec.pixels, pack.session(spec), min_score
        self._input = self._session.get_inputs()[0].name

    def __call__(self, tile: Pixels, border: int = 0, corner: tuple[int, int] = (0, 0)) -> list[Detection]:
        """Candidates in a tile whose top-left pixel lies at `corner`."""
        rows, columns = tile.shape[:2]
        width, height = (ceil((side + 2 * border) / STRIDES[-1]) * STRIDES[-1] for side in (columns, rows))
        left, top = (width - columns) // 2, (height - rows) // 2
        canvas = cv2.copyMakeBorder(tile, top, height - rows - top, left, width - columns - left, cv2.BORDER_CONSTANT)
        outputs = self._session.run(OUTPUT_NAMES, {self._input: self._pixels.to_input(canvas[None])})
        seen = read_grid(outputs, width, height, self._min_score)
        shift = (corner[0] - left, corner[1] - top)
        return [Detection(score, points + shift) for score, points in seen] if any(shift) else seen


def _view_scales(width: int, height: int) -> list[float]:
    """From a view in which a frame-filling face is easy to find, in even steps to the photo's own size."""
    coarse = min(_COARSE_SIDE / min(width, height), max(1, _COARSE_SIDE / max(width, height)))
    steps = max(0, ceil(-log(coarse) / log(_ZOOM)))
    return [coarse, *(coarse ** (1 - step / steps) for step in range(1, steps + 1))]


def _stretches(side: int) -> list[_Stretch]:
    count = ceil(side / _TILE)
    return list(pairwise(side * index // count for index in range(count + 1)))
