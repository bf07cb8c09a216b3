"""Training photos, found, aligned once and kept on disk."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from enface.arrays import Floats, Pixels
from enface.batching import map_batches
from enface.errors import ConfigError, PhotoError
from enface.files import replacing
from enface.geometry import arcface_template, fit_similarity, transform_points, warp
from enface.media.folders import FoundPhoto, find_photos
from enface.media.photos import read_photo
from enface.pipeline import Pipeline
from enface.training.cache import cached_arrays, job_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FaceSet:
    """The main face of each photo that has one."""

    name: str
    """Identifies these photos cut this way, for caches of what is made from them."""
    photos: list[FoundPhoto]
    crops: Pixels
    """(N, size, size, 3) RGB, mapped from disk."""
    landmarks: Floats
    """(N, 5, 2) within the crops."""

    def __len__(self) -> int:
        return len(self.photos)


def list_photos(folders: Sequence[Path], leave_out: Sequence[str] = ()) -> list[FoundPhoto]:
    """The photos in these folders, none of which may be empty."""
    photos = []
    for folder in folders:
        if not folder.is_dir():
            raise ConfigError(f"{folder}: not a folder")
        found = find_photos([folder])
        below_root = len(folder.parts) - 1
        places = {
            place for photo in found for place in (photo.path, *photo.path.parents) if len(place.parts) > below_root
        }
        excluded = {place for place in places if any(place.match(pattern) for pattern in leave_out)}
        kept = [photo for photo in found if excluded.isdisjoint((photo.path, *photo.path.parents))]
        if not kept:
            raise ConfigError(f"{folder}: no photos" + (" besides those left out" if found else ""))
        photos += kept
    return photos


def stamps_of(photos: list[FoundPhoto]) -> list[tuple[str, int, int]]:
    """Changes when any of the files does."""
    stats = ((str(photo.path), photo.path.stat()) for photo in photos if photo.path.exists())
    return [(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats]


def cut_faces(
    photos: list[FoundPhoto],
    pipeline: Pipeline,
    cache: Path,
    template: Floats,
    size: int,
    aligned: bool = False,
    border: int = cv2.BORDER_CONSTANT,
) -> FaceSet:
    """Warp each main face onto the (5, 2) `template` in a crop of `size`, or reopen the same job's result."""
    finders = pipeline.pack.manifest.detector, pipeline.pack.manifest.scout
    name = job_name(stamps_of(photos), finders, template.tolist(), size, aligned, border)
    crops_file = cache / f"{name}.crops"

    def cut(photo: FoundPhoto) -> tuple[Pixels, Floats] | None:
        try:
            image = read_photo(photo.path)
        except PhotoError as error:
            log.warning("Skipped %s", error)
            return None
        for face in pipeline.locate(image, aligned=aligned):
            matrix = fit_similarity(face.landmarks, template)
            return warp(image, matrix, size, border), transform_points(matrix, face.landmarks)
        return None

    def cut_all() -> dict[str, np.ndarray]:
        log.info("Aligning %d photos", len(photos))
        rows, landmarks = [], []
        with replacing(crops_file) as scratch, scratch.open("wb") as file:
            for row, result in enumerate(map_batches(lambda batch: list(map(cut, batch)), photos, pipeline.threads)):
                if result:
                    file.write(result[0].tobytes())
                    rows.append(row)
                    landmarks.append(result[1])
        if not rows:
            raise ConfigError(f"{photos[0].path.parent}: no face in any of {len(photos)} photos")
        if len(rows) < len(photos):
            log.warning("%d of %d photos gave no face", len(photos) - len(rows), len(photos))
        return {"rows": np.array(rows), "landmarks": np.array(landmarks)}

    index = cached_arrays(cache / name, cut_all)
    crops = np.memmap(crops_file, np.uint8, "c").reshape(-1, size, size, 3)
    return FaceSet(name, [photos[row] for row in index["rows"]], crops, index["landmarks"])


def cut_heads(photos: list[FoundPhoto], pipeline: Pipeline, cache: Path, size: int, aligned: bool) -> FaceSet:
    """ArcFace crops of `size` pixels, with enough around them to take in the hair."""
    margin = size * 2 // 7
    return cut_faces(photos, pipeline, cache, arcface_template(size, margin), size + 2 * margin, aligned)


def pose_balanced_odds(yaws: Floats) -> Floats:
    """(N,) chances of drawing each face, such that the rare turned ones fill up to a third of a batch."""
    turned = np.abs(yaws) > 45
    boost = np.clip((~turned).sum() / max(2 * int(turned.sum()), 1), 1, 10)
    odds = np.where(turned, boost, 1.0)
    return odds / odds.sum()
