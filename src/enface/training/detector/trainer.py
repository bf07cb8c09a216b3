"""Distil a detector: layer by layer, then as a whole on mosaics whose faces and scenes are known."""

from functools import partial
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from enface.arrays import Pixels
from enface.media.folders import FoundPhoto
from enface.models.pack import Pack, write_pack
from enface.training.detector.config import DetectorConfig
from enface.training.detector.lessons import Lessons, to_input
from enface.training.detector.network import DetectorNetwork
from enface.training.detector.targets import join_strides
from enface.training.detector.teacher import BLANK, DetectorTeacher, inner_layers
from enface.training.distillation import unexplained
from enface.training.faces import list_photos
from enface.training.optimizer import Soap, descend, ramp
from enface.training.run import run_training


def train_detector(config: DetectorConfig, folder: Path) -> Pack:
    faces, scenes = list_photos(config.faces, config.leave_out), list_photos(config.scenes, config.leave_out)
    return run_training(folder, config, partial(DetectorTrainer, config, Pack.open(config.pack), faces, scenes))


class DetectorTrainer:
    def __init__(
        self, config: DetectorConfig, pack: Pack, faces: list[FoundPhoto], scenes: list[FoundPhoto], cache: Path
    ) -> None:
        self.config, self.pack, self.student = config, pack, DetectorNetwork()
        self.lessons = Lessons(config, pack, faces, scenes, cache, self.student)
        layers = inner_layers(pack, activated=False)
        self.teacher, self.opened_teacher = DetectorTeacher(pack), DetectorTeacher(pack, list(layers))
        self.layerwise_until = config.layerwise_share if self._layer_shapes() == list(layers.values()) else 0.0
        self.optimizer, self.layerwise_optimizer = Soap(self.student.parameters()), Soap(self.student.parameters())
        self.stateful = {
            "student": self.student,
            "optimizer": self.optimizer,
            "layerwise_optimizer": self.layerwise_optimizer,
        }

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        config, switch = self.config, self.layerwise_until
        mosaics, clean, spoilt = self.lessons.draw(1 if progress < switch else config.batch, random)
        if progress < switch:
            figures = self._layerwise_losses(spoilt)
            optimizer, rate = self.layerwise_optimizer, config.layerwise_learning_rate * ramp(progress, 0, switch)
        else:
            figures = self.lessons.losses(self.student.logits(to_input(spoilt)), self.teacher(clean)[0], mosaics)
            optimizer, rate = self.optimizer, config.learning_rate * ramp(progress, switch, 1)
        descend(optimizer, torch.stack(list(figures.values())).sum(), rate)
        return {name: loss.item() for name, loss in figures.items()}

    def _layerwise_losses(self, pictures: Pixels) -> dict[str, Tensor]:
        outputs, wanted = self.opened_teacher(pictures)
        given: list[Tensor] = []

        def hand_on_teachers(layer: Tensor) -> Tensor:
            given.append(layer)
            return wanted[len(given) - 1].relu()

        classes, objects, *places = join_strides(self.student.logits(to_input(pictures), hand_on_teachers))
        true_classes, true_objects, *true_places = join_strides(outputs)
        scores = functional.smooth_l1_loss(
            torch.cat([classes, objects]), torch.cat([true_classes, true_objects]).logit(1e-7)
        )
        heads = scores + functional.smooth_l1_loss(torch.cat(places, 2), torch.cat(true_places, 2))
        return {"layers": unexplained(given, wanted), "heads": heads}

    def _layer_shapes(self) -> list[torch.Size]:
        shapes = []

        def note_shape(layer: Tensor) -> Tensor:
            shapes.append(layer.shape)
            return layer

        self.student.logits(to_input(BLANK), note_shape)
        return shapes

    def sample(self) -> Pixels:
        return self.lessons.sample()

    def export(self, folder: Path) -> Pack:
        parts = self.pack.parts() | {"detector": self.lessons.to_part()}
        parts.pop("scout", None)  # It would hide from the new detector whatever the old one could not see.
        return write_pack(folder, parts, self.pack.manifest.thresholds)
