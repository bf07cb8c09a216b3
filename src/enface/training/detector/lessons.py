"""What the detector's and the scout's trainers share: mosaics, their targets, the samples and the export."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from enface.arrays import Pixels
from enface.errors import ConfigError, PhotoError
from enface.geometry import CROP_SIZE
from enface.media.folders import FoundPhoto
from enface.media.photos import read_photo
from enface.media.sheets import contact_sheet
from enface.models.detector_grid import OUTPUT_NAMES, read_grids
from enface.models.pack import Pack, Part
from enface.pipeline import Pipeline
from enface.training.detector.config import DetectorConfig, ScoutConfig
from enface.training.detector.mosaics import Mosaic, Mosaics
from enface.training.detector.network import PIXELS
from enface.training.detector.targets import Grid, corrected_grid, grid_losses, join_strides
from enface.training.export import to_onnx
from enface.training.faces import cut_heads
from enface.training.run import continue_from

log = logging.getLogger(__name__)


class Lessons[Config: (DetectorConfig, ScoutConfig)]:
    def __init__(
        self,
        config: Config,
        pack: Pack,
        faces: list[FoundPhoto],
        scenes: list[FoundPhoto],
        cache: Path,
        student: nn.Module,
    ) -> None:
        self._config: Config = config
        self._student = student.to(memory_format=torch.channels_last)
        if config.start_from:
            continue_from(config.start_from, {"student": student})
        readable = _readable(scenes)
        heads = cut_heads(faces, Pipeline(pack), cache, CROP_SIZE, config.aligned)
        self._mosaics = Mosaics(heads, readable, config.mosaic_size)

    def draw(self, count: int, random: Generator) -> tuple[list[Mosaic], Pixels, Pixels]:
        """Mosaics, and their pictures as batches: clean for the teacher, and spoilt for the student."""
        mosaics = [self._mosaics.draw(random) for _ in range(count)]
        return mosaics, np.stack([one.clean for one in mosaics]), np.stack([one.spoilt for one in mosaics])

    def losses(self, logits: list[Tensor], taught: list[Tensor], mosaics: Sequence[Mosaic]) -> dict[str, Tensor]:
        """Of the student's `logits`, against the teacher's outputs corrected by what the mosaics hold."""
        classes, objects, boxes, landmarks = join_strides(taught)
        seen = map(Grid, (classes * objects)[..., 0], boxes, landmarks, strict=True)
        grids, empty = zip(*map(corrected_grid, seen, mosaics, strict=True), strict=True)
        wanted = Grid(*map(torch.stack, zip(*(vars(grid).values() for grid in grids), strict=True)))
        return grid_losses(logits, wanted, torch.stack(empty), self._config.negative_weight)

    def sample(self) -> Pixels:
        """Mosaics with the student's boxes and landmarks."""
        pictures, size = self.draw(24, np.random.default_rng(0))[2], self._config.mosaic_size
        with torch.no_grad():
            outputs = [output.numpy() for output in self._student(to_input(pictures))]
        for picture, faces in zip(pictures, read_grids(outputs, size, size, self._config.min_score), strict=True):
            for face in faces:
                points = face.points.clip(-size, 2 * size).round().astype(int).tolist()
                cv2.rectangle(picture, points[0], points[1], (0, 255, 0))
                for landmark in points[2:]:
                    cv2.circle(picture, landmark, 1, (255, 0, 0), -1)
        return contact_sheet(list(pictures), 6, size)

    def to_part(self) -> Part:
        example = to_input(self.draw(3, np.random.default_rng(0))[2]).contiguous()
        graph = to_onnx(self._student, {"picture": example}, OUTPUT_NAMES, half=False, free_size=True)
        return Part(graph, {"pixels": PIXELS, "min_score": self._config.min_score, "licence": self._config.licence})


def to_input(pictures: Pixels) -> Tensor:
    return torch.from_numpy(pictures).permute(0, 3, 1, 2).float()


def _readable(scenes: list[FoundPhoto]) -> list[Path]:
    paths = []
    for scene in scenes:
        try:
            read_photo(scene.path)
            paths.append(scene.path)
        except PhotoError as error:
            log.warning("Skipped %s", error)
    if not paths:
        raise ConfigError(f"{scenes[0].path.parent}: none of the scenes can be read")
    return paths
