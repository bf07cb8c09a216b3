"""Training pictures for the detector: faces of every size and roll, pasted over scenes that have none."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from enface.arrays import Floats, Indices, Pixels
from enface.geometry import CROP_SIZE, MIRRORED_ORDER, estimate_yaw, resize, transform_points, warp
from enface.media.photos import read_photo
from enface.training import augment
from enface.training.faces import FaceSet, pose_balanced_odds

_SMALLEST, _LARGEST = 13, 150  # The side of a face's ArcFace crop, in mosaic pixels.
_TRIES, _DECOYS = 9, 3
_KEPT_SCENES = 512


@dataclass(frozen=True)
class Mosaic:
    clean: Pixels
    """(size, size, 3) RGB, for the teacher."""
    spoilt: Pixels
    """The same in poor light, grey or blurred, for the student."""
    landmarks: Floats
    """(faces, 5, 2)."""
    sizes: Floats
    """(faces,) sides of their ArcFace crops."""
    pasted: Indices
    """(size, size) booleans: where a photo of people lies, so that unlabelled bystanders may be."""


class Mosaics:
    def __init__(self, faces: FaceSet, scenes: list[Path], size: int) -> None:
        self.faces, self.scenes, self.size = faces, scenes, size
        self._odds = pose_balanced_odds(np.array([estimate_yaw(points) for points in faces.landmarks]))
        self._read = lru_cache(_KEPT_SCENES)(read_photo)
        side = faces.crops.shape[1]
        radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, side)] * 2))
        self._vignette = (255 * np.clip((1 - radius) / 0.2, 0, 1)).astype(np.uint8)

    def draw(self, random: Generator) -> Mosaic:
        picture, pasted = self._background(random), np.zeros((self.size, self.size), bool)
        # Pieces of scene are pasted just as faces are, or the seam alone would give a face away.
        scene, side = picture.copy(), self.faces.crops.shape[1]
        for size in np.exp(random.uniform(np.log(_SMALLEST), np.log(_LARGEST / 2), _DECOYS)):
            decoy = cv2.resize(
                scene[random.integers(self.size // 2) :, random.integers(self.size // 2) :], (side, side)
            )
            self._paste(picture, augment.recolour(decoy, random, 3.0), random.uniform(0, self.size, 2), size, random)
        # A close look at a small face sees it much enlarged.
        coarseness = random.uniform(1.5, 6) if random.random() < 0.25 else 1.0
        count = 0 if random.random() < 0.2 else _TRIES
        centres: list[Floats] = []
        landmarks: list[Floats] = []
        sizes: list[float] = []
        wanted = np.exp(random.uniform(np.log(_SMALLEST * coarseness), np.log(_LARGEST), count))
        for row, size in zip(random.choice(len(self.faces), count, p=self._odds), wanted, strict=True):
            centre = self.size / 2 + random.uniform(-1, 1, 2) * max(self.size / 2 - 0.35 * size, 0)
            gaps = np.abs(np.reshape(centres, (-1, 2)) - centre).max(axis=1)
            if (gaps > 0.5 * np.array(sizes) + 0.8 * size).all():
                crop, points = self._face(int(row), random)
                matrix, covered = self._paste(picture, crop, centre, size, random)
                pasted |= covered
                landmarks.append(transform_points(matrix, points))
                centres.append(centre)
                sizes.append(size)
        coarse = _spoil(resize(picture, *[round(self.size / coarseness)] * 2), random)
        spoilt = cv2.resize(coarse, (self.size, self.size))
        return Mosaic(picture, spoilt, np.reshape(landmarks, (-1, 5, 2)), np.array(sizes), pasted)

    def _face(self, row: int, random: Generator) -> tuple[Pixels, Floats]:
        crop, points = self.faces.crops[row], self.faces.landmarks[row]
        if random.random() < 0.5:
            return cv2.flip(crop, 1), (points * [-1, 1] + [len(crop) - 1, 0])[MIRRORED_ORDER]
        return crop, points

    def _background(self, random: Generator) -> Pixels:
        scene = self._read(self.scenes[random.integers(len(self.scenes))])
        extent = np.array(scene.shape[1::-1])
        # From the whole scene as detection first sees it, to the enlargement of a close look.
        scale = np.exp(random.uniform(np.log(min(0.6 * self.size / extent.min(), 1)), np.log(3)))
        turn = random.normal(0, 10) + 90 * random.choice(4, p=[0.7, 0.1, 0.1, 0.1])
        centre = extent * random.uniform(0.15, 0.85, 2)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), turn, scale)
        matrix[:, 2] += self.size / 2 - centre
        view = warp(scene, matrix, self.size, cv2.BORDER_REFLECT if random.random() < 0.7 else cv2.BORDER_CONSTANT)
        view = cv2.flip(view, 1) if random.random() < 0.5 else view
        return augment.recolour(view, random, 2.0)

    def _paste(
        self, picture: Pixels, crop: Pixels, centre: Floats, size: float, random: Generator
    ) -> tuple[Floats, Indices]:
        """Draw a head's crop into `picture`. Gives the (2, 3) matrix used, and booleans for where it lies."""
        side = len(crop)
        if random.random() < 0.75:
            alpha = self._vignette * (cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) > 0)
        else:  # A photo cut tight, with the black around it that detection adds.
            alpha, (top, left, bottom, right) = (
                np.full_like(self._vignette, 255),
                random.integers(1, side // 4, 4).tolist(),
            )
            crop = cv2.copyMakeBorder(crop[top:-bottom, left:-right], top, bottom, left, right, cv2.BORDER_CONSTANT)
        roll = random.normal(0, 9) if random.random() < 0.65 else random.uniform(-50, 50)
        matrix = cv2.getRotationMatrix2D((side / 2, side / 2), roll, size / CROP_SIZE)
        matrix[:, 2] = matrix[:, 2] + centre - side / 2
        weight = warp(alpha, matrix, self.size)
        left, top, width, height = cv2.boundingRect(weight)
        if width:
            reach = np.s_[top : top + height, left : left + width]
            share = weight[reach].astype(np.float32) / 255
            picture[reach] = cv2.blendLinear(warp(crop, matrix, self.size)[reach], picture[reach], share, 1 - share)
        return matrix, weight > 76


def _spoil(picture: Pixels, random: Generator) -> Pixels:
    picture = augment.recolour(picture, random, 1.5)
    if random.random() < 0.3:
        picture = augment.relight(picture, random, 1.6)
    if random.random() < 0.15:
        picture = cv2.convertScaleAbs(picture, alpha=random.uniform(0.15, 0.6), beta=random.exponential(15))
    if random.random() < 0.2:
        picture = augment.degrade(picture, random, 0.5)
    return augment.greyscale(picture) if random.random() < 0.4 else picture
