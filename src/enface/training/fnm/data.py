"""FNM's two unpaired, unlabelled sets, and batches from them."""

import logging
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from enface.arrays import Indices, Pixels
from enface.batching import batches
from enface.geometry import align, estimate_yaw
from enface.media.folders import FoundPhoto
from enface.pipeline import Pipeline
from enface.training import augment
from enface.training.cache import cached_arrays, job_name
from enface.training.device import fast_precision
from enface.training.expert import Expert, fingerprint
from enface.training.faces import cut_faces, cut_heads, pose_balanced_odds
from enface.training.fnm import frame
from enface.training.fnm.appearance import hidden_features
from enface.training.fnm.colouring import colour_places, photo_colouring, read_colours
from enface.training.fnm.matting import MARGIN
from enface.training.fnm.studio import StudioSet, make_studio_set
from enface.training.tensors import to_tensor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Descriptions:
    """The expert's view of each face in a set, as it is and in bad light."""

    embeddings: Tensor
    hidden: Tensor
    hidden_badly_lit: Tensor


class WildSet:
    """Faces in any pose and light."""

    def __init__(self, photos: list[FoundPhoto], pipeline: Pipeline, size: int, cache: Path, aligned: bool) -> None:
        self.faces = cut_heads(photos, pipeline, cache, size, aligned)
        margin = (self.faces.crops.shape[1] - size) // 2
        self.crops: Pixels = self.faces.crops[:, margin:-margin, margin:-margin]
        self.odds = pose_balanced_odds(np.array([estimate_yaw(points) for points in self.faces.landmarks]))
        self._cache = cache

    def draw(self, count: int, random: Generator) -> Indices:
        return random.choice(len(self.faces), count, p=self.odds)

    def described_by(self, expert: Expert) -> Descriptions:
        name = job_name(self.faces.name, fingerprint(expert))
        arrays = cached_arrays(self._cache / name, partial(describe, self.crops, expert))
        return Descriptions(**{key: torch.as_tensor(values) for key, values in arrays.items()})

    def colouring(self) -> Tensor:
        """Each photo's `photo_colouring`."""
        return torch.cat([self._colouring(np.array(rows)) for rows in batches(range(len(self.faces)), 64)])

    def _colouring(self, rows: Indices) -> Tensor:
        places = torch.as_tensor(np.stack([colour_places(points) for points in self.faces.landmarks[rows]]))
        return photo_colouring(read_colours(to_tensor(self.faces.crops[rows]), places, self.faces.crops.shape[1]))


class NormalSet:
    """Frontal, neutral faces in the portrait's frame."""

    def __init__(self, photos: list[FoundPhoto], pipeline: Pipeline, cache: Path, aligned: bool) -> None:
        template, size = frame.LANDMARKS + MARGIN, frame.SIZE + 2 * MARGIN
        self.faces = cut_faces(photos, pipeline, cache, template, size, aligned, cv2.BORDER_REPLICATE)
        self.portraits: Pixels = self.faces.crops[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        self._cache = cache

    def crops(self, size: int) -> Pixels:
        """(N, size, size, 3) ArcFace crops."""
        return np.stack([align(portrait, frame.LANDMARKS, size) for portrait in self.portraits])

    def restaged(self) -> StudioSet:
        def restage() -> dict[str, np.ndarray]:
            log.info("Restaging %d normal faces", len(self.faces))
            return vars(make_studio_set(self.faces.crops))

        return StudioSet(**cached_arrays(self._cache / job_name(self.faces.name, "studio textures"), restage))


@torch.no_grad()
def describe(crops: Pixels, expert: Expert) -> dict[str, np.ndarray]:
    """The fields of `Descriptions` for (N, size, size, 3) aligned crops."""
    log.info("Describing %d faces", len(crops))
    random, described = np.random.default_rng(0), []
    for start in range(0, len(crops), 32):
        some = crops[start : start + 32]
        with fast_precision():
            embeddings, maps = expert.describe(to_tensor(some))
            maps_badly_lit = expert.describe(badly_lit(some, random))[1]
        described.append((embeddings, hidden_features(maps), hidden_features(maps_badly_lit)))
    columns = zip(fields(Descriptions), zip(*described, strict=True), strict=True)
    return {field.name: torch.cat(values).numpy(force=True) for field, values in columns}


def badly_lit(crops: Pixels, random: Generator) -> Tensor:
    """(N, 3, size, size) in -1..1. Targets come from the untouched photos, so the networks learn to undo this."""
    views = []
    for crop in crops:
        view = augment.recolour(augment.jitter(crop, len(crop), random, 0.7), random, 0.7)
        view = augment.relight(view, random) if random.random() < 0.3 else view
        views.append(augment.greyscale(view) if random.random() < 0.1 else view)
    return to_tensor(views)
