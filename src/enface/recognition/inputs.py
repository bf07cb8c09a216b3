"""Photos, videos and folders as one stream of scans."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from enface.errors import PhotoError
from enface.media.folders import find_media
from enface.media.photos import Photo
from enface.media.video import is_video
from enface.pipeline import Pipeline, Stage
from enface.recognition.tracks import scan_video
from enface.scans import Scan

Photos = Photo | Iterable[Photo]


def is_one(photos: Photos) -> bool:
    """Whether this is a single photo or video, and not a folder or a collection."""
    if isinstance(photos, np.ndarray):
        return photos.ndim != 4
    return isinstance(photos, str | bytes | os.PathLike | Image.Image) and not _is_folder(photos)


def as_many(photos: Photos) -> Iterable[Photo]:
    """The photos one by one, with folders opened up. A list stays a list, and anything else stays lazy."""
    given = cast(Iterable[Photo], [photos] if is_one(photos) or _is_folder(photos) else photos)
    opened = (one for photo in given for one in _contents(photo))
    return list(opened) if isinstance(given, list | tuple | np.ndarray) else opened


def scan_media(
    pipeline: Pipeline,
    sources: Iterable[Photo],
    stage: Stage,
    face: int | None,
    aligned: bool,
    track: int | None = None,
) -> Iterator[Scan]:
    """One scan a source, in order. `face` picks in photos and `track` in videos; None takes them all."""
    for videos, run in groupby(sources, is_video):
        some: Iterable[Photo] = run
        if videos:
            yield from (scan_video(pipeline, cast(Path, path), stage, track, aligned) for path in some)
        else:
            yield from pipeline.scan_photos(list(some) if isinstance(sources, list) else some, stage, face, aligned)


def readable(scans: Iterable[Scan]) -> Iterator[Scan]:
    """The same scans, raising at the first file that could not be read."""
    for scan in scans:
        if isinstance(scan.error, PhotoError):
            raise scan.error
        yield scan


def _is_folder(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112 (Path("") is a folder)


def _contents(photo: Photo) -> list[Photo]:
    return [found.path for found in find_media([Path(cast(str, photo))])] if _is_folder(photo) else [photo]
