"""The many ways in which callers give photos, videos and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from enface.errors import PhotoError
from enface.media.folders import find_media
from enface.media.photos import Photo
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
