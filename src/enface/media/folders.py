"""Finding the photos and videos under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from enface.errors import ConfigError
from enface.media.video import VIDEO_SUFFIXES

PHOTO_SUFFIXES = frozenset(
    [
        ".avif",
        ".bmp",
        ".gif",
        ".heic",
        ".heif",
        ".jfif",
        ".jp2",
        ".jpe",
        ".jpeg",
        ".jpg",
        ".pbm",
        ".pgm",
        ".png",
        ".pnm",
        ".ppm",
        ".tif",
        ".tiff",
        ".webp",
    ]
)
MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


@dataclass(frozen=True, slots=True)
class FoundPhoto:
    # Kept as text, since a batch holds one for every file and a Path takes several times the memory.
    _path: str
    _depth: int

    @property
    def path(self) -> Path:
        return Path(self._path)

    @property
    def relative(self) -> Path:
        """Its place below the folder that was named; just the file name for a file named itself."""
        return Path(*self.path.parts[-self._depth :])


def find_photos(paths: Iterable[Path]) -> list[FoundPhoto]:
    return find_media(paths, PHOTO_SUFFIXES)


def find_media(paths: Iterable[Path], suffixes: frozenset[str] = MEDIA_SUFFIXES) -> list[FoundPhoto]:
    """Each photo and video once, in name order within a folder.

    A named file is taken whatever its extension, and so is a missing path or an unreadable folder, so
    that reading it reports the cause. Folders are searched by extension, passing over hidden entries.
    """
    found: dict[str, FoundPhoto] = {}
    for root in paths:
        for path in _walk(root, suffixes, frozenset()) if root.is_dir() else [root]:
            photo = FoundPhoto(str(path), max(len(path.parts) - len(root.parts), 1))
            found.setdefault(os.path.abspath(path), photo)  # noqa: PTH100 (keeps links apart)
    return list(found.values())


def find_people(root: Path, suffixes: frozenset[str] = PHOTO_SUFFIXES) -> tuple[dict[str, list[Path]], list[Path]]:
    """The files below each subfolder by its name, and those that lie loose in `root`."""
    if not root.is_dir():
        raise ConfigError(f"{root}: not a folder")
    people: dict[str, list[Path]] = {}
    for photo in find_media([root], suffixes):
        people.setdefault(photo.relative.parts[0] if photo.relative.parent.name else "", []).append(photo.path)
    loose = people.pop("", [])
    if not people:
        raise ConfigError(f"{root}: expected a subfolder of photos for each person")
    return people, loose


def _walk(folder: Path, suffixes: frozenset[str], above: frozenset[str]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a parent.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, suffixes, above | {real})
        elif path.suffix.lower() in suffixes and (entry.is_file() or not path.exists()):
            yield path
