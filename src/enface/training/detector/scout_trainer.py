"""Distil a scout from a pack's detector."""

from functools import partial
from pathlib import Path

import torch
from numpy.random import Generator
from torch import nn

from enface.arrays import Pixels
from enface.media.folders import FoundPhoto
from enface.models.detector_grid import STRIDES
from enface.models.pack import Pack, write_pack
from enface.training.detector.config import ScoutConfig
from enface.training.detector.lessons import Lessons, to_input
from enface.training.detector.scout_network import WIDTHS, ScoutNetwork
from enface.training.detector.teacher import BLANK, DetectorTeacher, inner_layers
from enface.training.device import fast_precision
from enface.training.distillation import unexplained
from enface.training.faces import list_photos
from enface.training.optimizer import Soap, descend, ramp
from enface.training.run import run_training


def train_scout(config: ScoutConfig, folder: Path) -> Pack:
    faces, scenes = list_photos(config.faces, config.leave_out), list_photos(config.scenes, config.leave_out)
    return run_training(folder, config, partial(ScoutTrainer, config, Pack.open(config.pack), faces, scenes))


class ScoutTrainer:
    def __init__(
        self, config: ScoutConfig, pack: Pack, faces: list[FoundPhoto], scenes: list[FoundPhoto], cache: Path
    ) -> None:
        self.config, self.pack, self.student = config, pack, ScoutNetwork()
        self.lessons = Lessons(config, pack, faces, scenes, cache, self.student)
        layers = inner_layers(pack, activated=True)
        last = {BLANK.shape[2] // shape[-1]: name for name, shape in layers.items()}
        hints = [last[stride] for stride in STRIDES] if last.keys() >= set(STRIDES) else []
        self.teacher = DetectorTeacher(pack, hints)
        # Each reads one of the teacher's inner maps out of the student's, which teaches every cell something.
        self.readers = nn.ModuleList(
            nn.Conv2d(width, layers[name][1], 1) for width, name in zip(WIDTHS, hints, strict=False)
        )
        self.optimizer = Soap([*self.student.parameters(), *self.readers.parameters()], weight_decay=0.02)
        self.stateful = {"student": self.student, "readers": self.readers, "optimizer": self.optimizer}

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        mosaics, clean, spoilt = self.lessons.draw(self.config.batch, random)
        outputs, inner_maps = self.teacher(clean)
        with fast_precision():
            maps = self.student.features(to_input(spoilt))
            read = [reader(level) for reader, level in zip(self.readers, maps, strict=False)]
        figures = self.lessons.losses(self.student.logits(maps), outputs, mosaics)
        if read:
            figures["hints"] = self.config.hint_weight * (1 - progress) * unexplained(read, inner_maps)
        descend(self.optimizer, torch.stack(list(figures.values())).sum(), self.config.learning_rate * ramp(progress))
        return {name: loss.item() for name, loss in figures.items()}

    def sample(self) -> Pixels:
        return self.lessons.sample()

    def export(self, folder: Path) -> Pack:
        return write_pack(folder, self.pack.parts() | {"scout": self.lessons.to_part()}, self.pack.manifest.thresholds)
