"""Passes of a detection network, batched across whichever faces and photos are waiting for one.

A task is a generator. It yields the passes that it needs next, and is sent each one's detections.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable
from math import ceil
from typing import Any, NamedTuple

import cv2
import numpy as np

from enface.arrays import Pixels
from enface.batching import BATCH, batches, map_each
from enface.models.detector_grid import OUTPUT_NAMES, STRIDES, Detection, read_grids
from enface.models.pack import Pack
from enface.models.specs import DetectorSpec

_BATCH_PIXELS = BATCH * 192**2


class Network:
    def __init__(self, pack: Pack, spec: DetectorSpec, min_score: float) -> None:
        self._pixels, self._session, self._min_score = spec.pixels, pack.session(spec), min_score
        self._input = self._session.get_inputs()[0].name

    def __call__(self, canvases: Pixels) -> list[list[Detection]]:
        """The candidates in each of (N, height, width, 3) RGB pictures, whose sides the largest stride divides."""
        outputs = self._session.run(OUTPUT_NAMES, {self._input: self._pixels.to_input(canvases)})
        return read_grids(outputs, canvases.shape[2], canvases.shape[1], self._min_score)


class Pass(NamedTuple):
    network: Network
    tile: Pixels
    border: int = 0
    """The least number of blank pixels to lay around the tile."""
    corner: tuple[int, int] = (0, 0)
    """Where the tile's top-left pixel lies, in the coordinates that its detections should have."""

    @property
    def canvas_shape(self) -> tuple[int, int]:
        rows, columns = (ceil((side + 2 * self.border) / STRIDES[-1]) * STRIDES[-1] for side in self.tile.shape[:2])
        return rows, columns


type Task[Result] = Generator[list[Pass], list[list[Detection]], Result]


def finish[Result](task: Task[Result], threads: int = 1) -> Result:
    answers: Any = None
    while True:
        try:
            passes = task.send(answers)
        except StopIteration as end:
            return end.value
        answers = _answer(passes, threads)


def together[Result](tasks: Iterable[Task[Result]]) -> Task[list[Result]]:
    """The tasks in step, as one. Each is taken as far as its first pass before the next begins."""
    running = dict(enumerate(tasks))
    results: list[Any] = [None] * len(running)
    answers: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked = {}
        for row, answer in answers.items():
            try:
                asked[row] = running[row].send(answer)
            except StopIteration as end:
                results[row] = end.value
        if not asked:
            return results
        seen = iter((yield [one for passes in asked.values() for one in passes]))
        answers = {row: [next(seen) for _ in passes] for row, passes in asked.items()}


def _answer(passes: list[Pass], threads: int) -> list[list[Detection]]:
    alike = defaultdict(list)
    for row, one in enumerate(passes):
        alike[one.network, one.canvas_shape].append(row)
    groups = [
        group
        for (_, (height, width)), rows in alike.items()
        for group in batches(rows, max(1, min(BATCH, ceil(len(rows) / threads), _BATCH_PIXELS // (height * width))))
    ]
    answers = map_each(_run_alike, [[passes[row] for row in group] for group in groups], threads)
    by_row = {row: seen for pair in zip(groups, answers, strict=True) for row, seen in zip(*pair, strict=True)}
    return [by_row[row] for row in range(len(passes))]


def _run_alike(passes: list[Pass]) -> list[list[Detection]]:
    height, width = passes[0].canvas_shape
    canvases, shifts = np.empty((len(passes), height, width, 3), np.uint8), []
    for canvas, one in zip(canvases, passes, strict=True):
        rows, columns = one.tile.shape[:2]
        left, top = (width - columns) // 2, (height - rows) // 2
        cv2.copyMakeBorder(
            one.tile, top, height - rows - top, left, width - columns - left, cv2.BORDER_CONSTANT, canvas
        )
        shifts.append((one.corner[0] - left, one.corner[1] - top))
    return [
        [Detection(score, points + shift) for score, points in seen] if any(shift) else seen
        for seen, shift in zip(passes[0].network(canvases), shifts, strict=True)
    ]
