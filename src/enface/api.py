"""What `enface.load` returns."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from enface.arrays import Floats, Pixels
from enface.errors import NoFaceError
from enface.models.pack import Pack
from enface.models.recognizers import Recognizer
from enface.models.session import Device
from enface.pipeline import Mode, Pipeline, Stage
from enface.recognition.clustering import CLUSTER_FAR, cluster_faces
from enface.recognition.inputs import Photos, as_many, is_one, readable
from enface.recognition.scanning import scan_media
from enface.recognition.templates import pool
from enface.recognition.thresholds import DEFAULT_FAR, Bar, bar_for
from enface.scans import Scan, Sighting


@dataclass(frozen=True)
class Verdict:
    """True in an `if` when the two are the same person."""

    match: bool
    score: float
    threshold: float

    @classmethod
    def on(cls, first: Sighting, second: Sighting, bar: Bar) -> Verdict:
        score, threshold = (
            float(first.signature @ second.signature),
            float(bar.between(first.turn, second.turn)),
        )
        return cls(score >= threshold, score, threshold)

    def __bool__(self) -> bool:
        return self.match


class Model(Pipeline):
    """Each method takes one photo or many: paths, bytes, PIL images or uint8 RGB arrays.

    A path may also name a folder, which counts as many, or a video, whose faces are its tracks. `face`
    counts from 1 in order of prominence. `aligned` photos are ready-cut ArcFace crops of any size.
    """

    def scan(
        self, photos: Photos, stage: Stage = "normalize", *, face: int | None = 1, aligned: bool = False
    ) -> Iterator[Scan]:
        """Stream one `Scan` a photo, in order and in bounded memory; a bad photo does not stop the rest."""
        return scan_media(self, as_many(photos), stage, face, aligned, track=face)

    def detect(self, photos: Photos, *, aligned: bool = False) -> Any:
        """A list of every `Face`, most prominent first and empty if there is none; a list a photo for many."""
        scans = readable(self.scan(photos, "detect", face=None, aligned=aligned))
        faces = [[sighting.face for sighting in scan.sightings] for scan in scans]
        return faces[0] if is_one(photos) else faces

    def embed(self, photos: Photos, *, face: int = 1, aligned: bool = False) -> Floats:
        """The main face's (dimensions,) unit embedding; (N, dimensions) for many photos."""
        rows = [scan.main.signature for scan in self.scan(photos, "embed", face=face, aligned=aligned)]
        if not rows:
            return self.embed(np.zeros((1, 8, 8, 3), np.uint8), aligned=True)[:0]
        return rows[0] if is_one(photos) else np.stack(rows)

    def normalize(self, photos: Photos, *, face: int = 1, aligned: bool = False, pool: bool = False) -> Pixels:
        """The main face's (224, 224, 3) uint8 RGB portrait; (N, 224, 224, 3) for many, or one if they `pool`."""
        if pool:
            person = self._pooled(photos, "encode", face, aligned)
            self.draw([person])
            return person.portrait
        size = self.decoder.spec.size
        portraits = [scan.main.portrait for scan in self.scan(photos, face=face, aligned=aligned)]
        return portraits[0] if is_one(photos) else np.array(portraits, np.uint8).reshape(-1, size, size, 3)

    def verify(
        self,
        first: Photos,
        second: Photos,
        *,
        far: float = DEFAULT_FAR,
        threshold: float | None = None,
        face: int = 1,
        aligned: bool = False,
    ) -> Verdict:
        """Whether two photos, or two sets, show one person. Raises NoFaceError if a side has no face at all."""
        bar = bar_for(self, far, threshold)
        return Verdict.on(
            self._pooled(first, "embed", face, aligned), self._pooled(second, "embed", face, aligned), bar
        )

    def cluster(
        self,
        photos: Photos,
        *,
        far: float = CLUSTER_FAR,
        threshold: float | None = None,
        aligned: bool = False,
    ) -> list[int | None]:
        """A group number from 1 for each photo's main face, largest group first; None where there is no face."""
        bar = bar_for(self, far, threshold)
        scans = readable(self.scan(photos, "embed", aligned=aligned))
        faces = [None if scan.error else (scan.main.signature, scan.main.turn) for scan in scans]
        if not any(faces):
            return [None] * len(faces)
        signatures, turns = map(np.array, zip(*filter(None, faces), strict=True))
        groups = iter(cluster_faces(signatures, turns, bar).tolist())
        return [None if face is None else next(groups) + 1 for face in faces]

    def _pooled(self, photos: Photos, stage: Stage, face: int, aligned: bool) -> Sighting:
        scans = readable(self.scan(photos, stage, face=face, aligned=aligned))
        person = pool(scan.main for scan in scans if is_one(photos) or not scan.error)
        if person is None:
            raise NoFaceError(f"{photos if isinstance(photos, str | os.PathLike) else 'a set of photos'}: no face")
        return person


def load(
    pack: str | os.PathLike[str] | None = None,
    *,
    recognizer: Recognizer | None = None,
    mode: Mode = "raw",
    threads: int | None = None,
    device: Device = "cpu",
    executor: Executor | None = None,
) -> Model:
    """Open a pack folder or a training run; by default the bundled pack, on every core.

    Faces are compared by the pack's encoder or by `recognizer`, which sees the photo (`raw`), the portrait
    (`normalized`) or both (`fused`). `cuda` uses the GPU or fails. Given an `executor` of other
    processes or machines, photos are scanned there, `threads` batches at a time.
    """
    return Model(Pack.open(pack, device), threads, recognizer, mode, executor)
