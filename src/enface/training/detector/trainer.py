"""Distil a detector: layer by layer, then as a whole on mosaics whose faces and scenes are known."""

import logging
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from enface.arrays import Pixels
from enface.errors import ConfigError, PhotoError
from enface.geometry import CROP_SIZE
from enface.media.folders import FoundPhoto
from enface.media.photos import read_photo
from enface.media.sheets import contact_sheet
from enface.models.detector_grid import OUTPUT_NAMES, decode_grid, merge_cells
from enface.models.pack import Pack, Part, write_pack
from enface.pipeline import Pipeline
from enface.training.detector.config import DetectorConfig
from enface.training.detector.mosaics import Mosaic, Mosaics
from enface.training.detector.network import PIXELS, DetectorNetwork
from enface.training.detector.targets import Grid, corrected_grid, grid_losses, join_strides
from enface.training.detector.teacher import DetectorTeacher
from enface.training.distillation import unexplained
from enface.training.export import to_onnx
from enface.training.faces import cut_heads, list_photos
from enface.training.optimizer import Soap, descend, ramp
from enface.training.run import continue_from, run_training

log = logging.getLogger(__name__)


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
        self.optimizer, self.layerwise_optimizer = (
            Soap(self.student.parameters()),
            Soap(self.student.parameters()),
        )
        self.stateful = {
            "student": self.student,
            "optimizer": self.optimizer,
            "layerwise_optimizer": self.layerwise_optimizer,
        }
        self.layerwise_until = config.layerwise_share if self._teacher_has_same_shape() else 0.0
        readable = _readable(scenes)
        heads = cut_heads(faces, Pipeline(pack), cache, CROP_SIZE, config.aligned)
        self.mosaics = Mosaics(heads, readable, config.mosaic_size)

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        config, switch = self.config, self.layerwise_until
        mosaics = [self.mosaics.draw(random) for _ in range(1 if progress < switch else config.batch)]
        if progress < switch:
            figures = self._layerwise_losses(np.stack([mosaic.spoilt for mosaic in mosaics]))
            optimizer, rate = (
                self.layerwise_optimizer,
                config.layerwise_learning_rate * ramp(progress, 0, switch),
            )
        else:
            figures = self._whole_losses(mosaics)
            optimizer, rate = self.optimizer, config.learning_rate * ramp(progress, switch, 1)
        descend(optimizer, torch.stack(list(figures.values())).sum(), rate)
        return {name: loss.item() for name, loss in figures.items()}

    def _layerwise_losses(self, pictures: Pixels) -> dict[str, Tensor]:
        wanted = self.teacher.layers(pictures)
        given: list[Tensor] = []

        def hand_on_teachers(layer: Tensor) -> Tensor:
            given.append(layer)
            return wanted[len(given) - 1].relu()

        classes, objects, *places = join_strides(self.student.logits(_to_input(pictures), hand_on_teachers))
        true_classes, true_objects, *true_places = join_strides(self.teacher.outputs(pictures))
        scores = functional.smooth_l1_loss(
            torch.cat([classes, objects]), torch.cat([true_classes, true_objects]).logit(1e-7)
        )
        heads = scores + functional.smooth_l1_loss(torch.cat(places, 2), torch.cat(true_places, 2))
        return {"layers": unexplained(given, wanted), "heads": heads}

    def _whole_losses(self, mosaics: list[Mosaic]) -> dict[str, Tensor]:
        classes, objects, boxes, landmarks = join_strides(self.teacher.outputs(np.stack([m.clean for m in mosaics])))
        seen = map(Grid, (classes * objects)[..., 0], boxes, landmarks)
        grids, empty = zip(*map(corrected_grid, seen, mosaics), strict=True)
        wanted = Grid(*map(torch.stack, zip(*(vars(grid).values() for grid in grids), strict=True)))
        logits = self.student.logits(_to_input(np.stack([mosaic.spoilt for mosaic in mosaics])))
        return grid_losses(logits, wanted, torch.stack(empty), self.config.negative_weight)

    def _teacher_has_same_shape(self) -> bool:
        blank, shapes = np.zeros((1, 64, 64, 3), np.uint8), []

        def note_shape(layer: Tensor) -> Tensor:
            shapes.append(layer.shape)
            return layer

        self.student.logits(_to_input(blank), note_shape)
        return shapes == [layer.shape for layer in self.teacher.layers(blank)]

    def _sample_pictures(self, count: int) -> Pixels:
        random = np.random.default_rng(0)
        return np.stack([self.mosaics.draw(random).spoilt for _ in range(count)])

    def sample(self) -> Pixels:
        """Mosaics with the student's boxes and landmarks."""
        pictures, size = self._sample_pictures(24), self.config.mosaic_size
        with torch.no_grad():
            outputs = self.student(_to_input(pictures))
        for row, picture in enumerate(pictures):
            cells = decode_grid([output[row].numpy() for output in outputs], size, self.config.min_score)
            for points in merge_cells(cells).points.clip(-size, 2 * size).round().astype(int).tolist():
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
