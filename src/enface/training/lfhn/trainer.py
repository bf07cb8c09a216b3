"""Train LFHN by softmax loss on random crops and mirror images."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from enface.arrays import Pixels
from enface.errors import ConfigError
from enface.evaluation.protocols.multipie import find_shots, first_sittings
from enface.geometry import arcface_template
from enface.media.drawing import annotate
from enface.media.folders import FoundPhoto, find_people
from enface.media.sheets import contact_sheet
from enface.models.pack import Pack, Part, write_pack
from enface.models.specs import PixelFormat
from enface.pipeline import Pipeline
from enface.training import augment
from enface.training.device import computing_on, fast_precision
from enface.training.export import to_onnx
from enface.training.faces import cut_faces, list_photos
from enface.training.lfhn.config import LfhnConfig
from enface.training.lfhn.network import FACE_SIZE, VIEW_SIZE, Lfhn, Probabilities
from enface.training.lfhn.root import alexnet_filters, oriented_filters
from enface.training.optimizer import descend, ramp
from enface.training.run import run_training
from enface.training.tensors import to_tensor

log = logging.getLogger(__name__)

_DENSE_PACE = 0.02  # Adam moves all 364,500 weights of a unit at once, so each must move far less.


def train_lfhn(config: LfhnConfig, folder: Path) -> Pack:
    photos = list_photos([config.people], config.leave_out)
    if shots := first_sittings(find_shots(config.people)):
        log.info("Multi-PIE: training on the paper's 89%% of each person's first neutral recording")
        names = {shot.path: shot.name for shot in shots if not shot.held_out}
    else:
        names = {path: name for name, paths in find_people(config.people)[0].items() for path in paths}
    labelled = {photo: names[photo.path] for photo in photos if photo.path in names}
    if len(set(labelled.values())) < 2:
        raise ConfigError(f"{config.people}: a classifier needs at least two people")
    with computing_on(config.device):
        filters = alexnet_filters(config.alexnet) if config.alexnet else oriented_filters()
        return run_training(folder, config, partial(LfhnTrainer, config, Pack.open(config.pack), labelled, filters))


class LfhnTrainer:
    def __init__(
        self, config: LfhnConfig, pack: Pack, labelled: dict[FoundPhoto, str], filters: Tensor, cache: Path
    ) -> None:
        self.config, self.pack = config, pack
        self.faces = cut_faces(
            list(labelled), Pipeline(pack), cache, arcface_template(FACE_SIZE), FACE_SIZE, config.aligned
        )
        names, self.labels, counts = np.unique(
            [labelled[photo] for photo in self.faces.photos], return_inverse=True, return_counts=True
        )
        self.names: list[str] = names.tolist()
        if lacking := set(labelled.values()) - set(self.names):
            raise ConfigError(
                f"{config.people}: no face in any photo of {min(lacking)}; ready-cut faces need --aligned"
            )
        self.odds = 1 / (len(names) * counts[self.labels])
        self.network = Lfhn(config, filters, len(names)).to(torch.get_default_device())
        self.network.to(memory_format=torch.channels_last)
        others = [
            weight
            for weight in self.network.parameters()
            if weight.requires_grad and weight is not self.network.dense.weight
        ]
        groups: list[dict[str, Any]] = [
            {"params": [self.network.dense.weight], "pace": _DENSE_PACE},
            {"params": others},
        ]
        self.optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        self.stateful = {"people": _People(self.names), "network": self.network, "optimizer": self.optimizer}

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        rows = random.choice(len(self.labels), self.config.batch, p=self.odds)
        labels = torch.as_tensor(self.labels[rows])
        with fast_precision():
            logits = self.network.train()(
                to_tensor([_random_view(self.faces.crops[row], random) for row in rows])
            ).float()
        loss = functional.cross_entropy(logits, labels)
        descend(self.optimizer, loss, self.config.learning_rate * ramp(progress))
        return {"loss": loss.item(), "accuracy": (logits.argmax(1) == labels).float().mean().item()}

    def sample(self) -> Pixels:
        """Training faces, each with the name that the network gives it."""
        crops = self.faces.crops[np.random.default_rng(0).choice(len(self.labels), 24, p=self.odds)]
        with torch.no_grad():
            guesses = Probabilities(self.network).eval()(to_tensor(crops)).argmax(1)
        box = np.array([20.0, 20, FACE_SIZE - 20, FACE_SIZE - 20])
        return contact_sheet(
            [annotate(crop, [(box, self.names[guess])]) for crop, guess in zip(crops, guesses, strict=True)],
            8,
            160,
        )

    def export(self, folder: Path) -> Pack:
        example = to_tensor(self.faces.crops[np.arange(3) % len(self.labels)]).contiguous()
        graph = to_onnx(Probabilities(self.network), {"face": example}, ["probabilities"])
        fields = {
            "pixels": PixelFormat(),
            "size": FACE_SIZE,
            "names": self.names,
            "licence": self.config.licence,
        }
        return write_pack(folder, self.pack.parts("detector", "scout", "encoder") | {"classifier": Part(graph, fields)})


class _People:
    """Kept in the checkpoint, so that a changed folder cannot shift names onto other people's weights."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def state_dict(self) -> list[str]:
        return self.names

    def load_state_dict(self, names: list[str]) -> None:
        if names != self.names:
            raise ConfigError("the people have changed since this run began; choose a new folder")


def _random_view(face: Pixels, random: Generator) -> Pixels:
    top, left = random.integers(FACE_SIZE - VIEW_SIZE + 1, size=2)
    view = face[top : top + VIEW_SIZE, left : left + VIEW_SIZE]
    return augment.recolour(cv2.flip(view, 1) if random.random() < 0.5 else view, random, 0.5)
