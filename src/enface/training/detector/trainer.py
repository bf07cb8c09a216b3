"""Distil a detector on mosaics whose faces and scenes are known."""

import logging
from functools import partial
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
from enface.models.detector_grid import OUTPUT_NAMES, read_grid
from enface.models.pack import Pack, Part, write_pack
from enface.pipeline import Pipeline
from enface.training.detector.config import DetectorConfig
from enface.training.detector.mosaics import Mosaic, Mosaics
from enface.training.detector.network import PIXELS, WIDTHS, DetectorNetwork
from enface.training.detector.targets import Grid, corrected_grid, grid_losses, join_strides
from enface.training.detector.teacher import DetectorTeacher
from enface.training.device import fast_precision
from enface.training.distillation import unexplained
from enface.training.export import to_onnx
from enface.training.faces import cut_heads, list_photos
from enface.training.optimizer import Soap, descend, ramp
from enface.training.run import continue_from, run_training

log = logging.getLogger(__name__)

_CLOSE_SIZE, _CLOSE_LANDMARK_WEIGHT = 128, 3


def train_detector(config: DetectorConfig, folder: Path) -> Pack:
    faces, scenes = list_photos(config.faces, config.leave_out), list_photos(config.scenes, config.leave_out)
    return run_training(folder, config, partial(DetectorTrainer, config, Pack.open(config.pack), faces, scenes))


class DetectorTrainer:
    def __init__(
        self,
        config: DetectorConfig,
        pack: Pack,
        faces: list[FoundPhoto],
        scenes: list[FoundPhoto],
        cache: Path,
    ) -> None:
        self.config, self.pack, self.teacher = config, pack, DetectorTeacher(pack)
        self.student = DetectorNetwork().to(memory_format=torch.channels_last)
        if config.start_from:
            continue_from(config.start_from, {"student": self.student})
        # Each reads one of the teacher's inner maps out of the student's, which teaches every cell something.
        self.readers = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(WIDTHS, self.teacher.widths, strict=False))
        self.optimizer = Soap([*self.student.parameters(), *self.readers.parameters()], weight_decay=0.02)
        self.stateful = {"student": self.student, "readers": self.readers, "optimizer": self.optimizer}
        readable = _readable(scenes)
        heads = cut_heads(faces, Pipeline(pack), cache, CROP_SIZE, config.aligned)
        self.mosaics, self.close_ups = (Mosaics(heads, readable, size) for size in (config.mosaic_size, _CLOSE_SIZE))

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        config = self.config
        figures = self._losses([self.mosaics.draw(random) for _ in range(config.batch)], progress)
        close = self._losses([self.close_ups.close_up(random) for _ in range(config.close_batch)], progress)
        close["landmarks"] *= _CLOSE_LANDMARK_WEIGHT
        figures |= {f"close/{name}": loss for name, loss in close.items()}
        descend(self.optimizer, torch.stack(list(figures.values())).sum(), config.learning_rate * ramp(progress))
        return {name: loss.item() for name, loss in figures.items()}

    def _losses(self, mosaics: list[Mosaic], progress: float) -> dict[str, Tensor]:
        outputs, inner_maps = self.teacher(np.stack([mosaic.clean for mosaic in mosaics]))
        classes, objects, boxes, landmarks = join_strides(outputs)
        seen = map(Grid, (classes * objects)[..., 0], boxes, landmarks, strict=True)
        grids, empty = zip(*map(corrected_grid, seen, mosaics, strict=True), strict=True)
        wanted = Grid(*map(torch.stack, zip(*(vars(grid).values() for grid in grids), strict=True)))
        with fast_precision():
            maps = self.student.features(_to_input(np.stack([mosaic.spoilt for mosaic in mosaics])))
            read = [reader(level) for reader, level in zip(self.readers, maps, strict=False)]
        figures = grid_losses(self.student.logits(maps), wanted, torch.stack(empty), self.config.negative_weight)
        if read:
            figures["hints"] = self.config.hint_weight * (1 - progress) * unexplained(read, inner_maps)
        return figures

    def _sample_pictures(self, count: int) -> Pixels:
        random = np.random.default_rng(0)
        return np.stack([self.mosaics.draw(random).spoilt for _ in range(count)])

    def sample(self) -> Pixels:
        """Mosaics with the student's boxes and landmarks."""
        pictures, size = self._sample_pictures(24), self.config.mosaic_size
        with torch.no_grad():
            outputs = self.student(_to_input(pictures))
        for row, picture in enumerate(pictures):
            for face in read_grid([output[[row]].numpy() for output in outputs], size, size, self.config.min_score):
                points = face.points.clip(-size, 2 * size).round().astype(int).tolist()
                cv2.rectangle(picture, points[0], points[1], (0, 255, 0))
                for landmark in points[2:]:
                    cv2.circle(picture, landmark, 1, (255, 0, 0), -1)
        return contact_sheet(list(pictures), 6, size)

    def export(self, folder: Path) -> Pack:
        example = _to_input(self._sample_pictures(3)).contiguous()
        graph = to_onnx(self.student, {"picture": example}, OUTPUT_NAMES, half=False, free_size=True)
        fields = {"pixels": PIXELS, "min_score": self.config.min_score, "licence": self.config.licence}
        return write_pack(folder, self.pack.parts() | {"detector": Part(graph, fields)}, self.pack.manifest.thresholds)


def _to_input(pictures: Pixels) -> Tensor:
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
