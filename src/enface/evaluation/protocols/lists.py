"""The plain-text lists that data sets come with, and the files that they name."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath

from enface.errors import ConfigError, explain
from enface.files import open_text
from enface.media.folders import PHOTO_SUFFIXES

_HEADER_LINES = 5
_SEPARATORS = re.compile(r"[\s,;|\"]+")


def read_list[Row](path: Path, parse: Callable[[list[str]], Row], expected: str) -> Iterator[Row]:
    """Each line's cells through `parse`, which raises ValueError for a line that is not `expected`.

    A few such lines at the top are a title or a header. One further down is an error.
    """
    started, skipped = False, 0
    try:
        with open_text(path) as file:
            for number, line in enumerate(file, 1):
                if not (cells := [cell for cell in _SEPARATORS.split(line) if cell]):
                    continue
                try:
                    row = parse(cells)
                except (ValueError, IndexError) as error:
                    skipped += 1
                    if started or skipped > _HEADER_LINES:
                        raise ValueError(f"line {number} is not {expected}: {line.strip()[:60]!r}") from error
                else:
                    started = True
                    yield row
        if not started:
            raise ValueError(f"no line is {expected}")
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: {explain(error)}") from error


def find_entry(root: Path, *patterns: str) -> Path:
    """The first of these glob patterns to match in `root`, in any letter case."""
    for pattern in patterns:
        caseless = "".join(f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in pattern)
        if matches := sorted(root.glob(caseless)):
            return matches[0]
    raise ConfigError(f"{root}: has no {patterns[0]}")


class PhotoFinder:
    """Resolves listed paths, whose extension, letter case and slashes often differ from the disk's."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries = lru_cache(maxsize=None)(_entries_of)

    def __call__(self, listed: str) -> Path:
        """The file on disk; the listed place if there is none, so that reading it reports that."""
        relative = PurePosixPath(listed.replace("\\", "/"))
        if (exact := self._root / relative).exists():
            return exact
        place = self._root
        for part in relative.parts:
            entries, wanted = self._entries(place), part.lower()
            stem = PurePosixPath(wanted).stem
            place /= next((entries[key] for key in (wanted, f"{wanted}s", stem) if key in entries), part)
        return Path(os.path.normpath(place)) if place.exists() else exact


def _entries_of(folder: Path) -> dict[str, str]:
    paths = list(folder.iterdir()) if folder.is_dir() else []
    stems = {path.stem.lower(): path.name for path in paths if path.suffix.lower() in PHOTO_SUFFIXES}
    return stems | {path.name.lower(): path.name for path in paths}
