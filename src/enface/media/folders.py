"""Finding the photos under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

PHOTO_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()
)


@dataclass(frozen=True)
class FoundPhoto:
    path: Path
    relative: Path
    """Its place below the folder that was named; just the file name for a file named itself."""


def find_photos(paths: Iterable[Path], skip: Iterable[Path] = ()) -> list[FoundPhoto]:
    """Each photo once, in name order within a folder.

    A named file is taken whatever its extension, and so is a missing path or an unreadable folder, so
    that reading it reports the cause. Folders are searched by extension, passing over hidden entries and
    the files and subfolders in `skip`.
    """
    skipped = {os.path.realpath(path) for path in skip}
    found: dict[str, FoundPhoto] = {}
    for root in paths:
        for path in _walk(root, skipped, frozenset()) if root.is_dir() else [root]:
            relative = Path(root.name) if path == root else path.relative_to(root)
            found.setdefault(os.path.normpath(path.absolute()), FoundPhoto(path, relative))
    return list(found.values())


def _walk(folder: Path, skipped: set[str], above: frozenset[str]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a parent.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.name.startswith(".") or f"{real}{os.sep}{entry.name}" in skipped:
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, skipped, above | {real})
        elif path.suffix.lower() in PHOTO_SUFFIXES:
            yield path
