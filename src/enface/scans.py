"""What the pipeline finds in a photo or a video."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from enface.arrays import Floats, Pixels
from enface.errors import ConfigError, NoFaceError, PhotoError
from enface.geometry import CROP_SIZE, arcface_template, estimate_yaw

HEAD_MARGIN = 16
HEAD_SIZE = CROP_SIZE + 2 * HEAD_MARGIN
HEAD_LANDMARKS = arcface_template(CROP_SIZE, HEAD_MARGIN)
_SHARP_ENOUGH = 0.22


@dataclass(frozen=True, eq=False)
class Face:
    """A face in an upright photo, in pixels."""

    box: Floats
    """(4,) x1, y1, x2, y2, within the photo."""
    landmarks: Floats
    """(5, 2) x, y: image-left eye, image-right eye, nose tip, image-left and image-right mouth corner."""
    score: float
    prominence: float = 1.0
    """The box's size, discounted toward the photo's edges. The main face has the most."""

    @cached_property
    def yaw(self) -> float:
        """Estimated degrees in -90..90; positive when the nose points to the photo's right."""
        return estimate_yaw(self.landmarks)

    def as_record(self) -> dict[str, Any]:
        """For JSON."""
        return {
            "box": np.round(self.box, 1).tolist(),
            "landmarks": np.round(self.landmarks, 2).tolist(),
            "score": round(self.score, 4),
            "yaw": round(self.yaw, 1),
        }


@dataclass(frozen=True)
class Span:
    """When a track is in its video, in seconds."""

    start: float
    end: float
    best: float
    """The time of its clearest frame, to which its `Face` belongs."""


@dataclass(eq=False)
class Sighting:
    """One face, or several pooled, and what the models made of it.

    Reading a value that the scan's stage did not compute raises AttributeError.
    """

    face: Face
    span: Span | None = None
    head: Pixels = field(init=False, repr=False)
    """(144, 144, 3) RGB: the ArcFace crop with a margin. After `detect`."""
    embedding: Floats = field(init=False, repr=False)
    """The pack encoder's unit vector. After `detect`."""
    signature: Floats = field(init=False, repr=False)
    """The unit vector to compare by dot product: the chosen recogniser's, in the chosen mode. From `embed`."""
    appearance: Floats = field(init=False, repr=False)
    """From `encode` and `normalize`."""
    portrait: Pixels = field(init=False, repr=False)
    """(224, 224, 3) RGB. From `normalize`."""

    @cached_property
    def turn(self) -> float:
        """0 for a face seen from the front, 1 for a profile; a pool has its members' weighted mean."""
        return float(np.clip((abs(self.face.yaw) - 30) / 30, 0, 1))

    @cached_property
    def quality(self) -> float:
        """In 0..1, the face's weight in a pool: lower when turned, blurred, small or doubtful."""
        grey = cv2.cvtColor(self.head[48:120, 40:104], cv2.COLOR_RGB2GRAY).astype(np.float32)
        sharpness = float((grey - cv2.GaussianBlur(grey, (0, 0), 2)).std()) / (float(grey.std()) + 4)
        return (1 - 0.5 * self.turn) * float(np.clip(sharpness / _SHARP_ENOUGH, 0.1, 1)) * self.face.score


@dataclass
class Scan:
    """What one photo or video gave: faces or tracks, most prominent first, or the reason why there are none."""

    name: str
    sightings: list[Sighting] = field(default_factory=list)
    error: PhotoError | NoFaceError | None = None

    @classmethod
    def of(cls, name: str, sightings: list[Sighting], face: int | None) -> Scan:
        if sightings:
            return cls(name, sightings)
        return cls(name, error=NoFaceError(f"{name}: no face" + (f" number {face}" if face and face > 1 else "")))

    @property
    def main(self) -> Sighting:
        """The first sighting. Raises the scan's error if there is none."""
        if self.error:
            raise self.error
        return self.sightings[0]


def pick(face: int | None) -> slice:
    """Selects face number `face`, counted from 1, or all for None."""
    if face is not None and face < 1:
        raise ConfigError(f"faces are counted from 1, got {face}")
    return slice(face and face - 1, face)
