"""Where results go: mirroring the inputs' layout, and never on top of one another or of a user's file."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from enface.errors import ConfigError
from enface.media.folders import FoundPhoto
from enface.media.photos import made_by_enface


class OutputFolder:
    def __init__(
        self,
        folder: Path,
        inputs: Sequence[FoundPhoto],
        suffix: str,
        reserved: Sequence[Path] = (),
        one_each: bool = True,
    ) -> None:
        """With `one_each`, every input gets a name; others come from `claim`."""
        if folder.exists() and not folder.is_dir():
            raise ConfigError(f"{folder}: is a file; the outputs need a folder")
        self.folder, self._suffix = folder, suffix
        self._inputs = {os.path.realpath(photo.path) for photo in inputs}
        self._taken = {_folded(os.path.abspath(path)) for path in reserved}  # noqa: PTH100
        self._places = _places(inputs if one_each else [])
        meetings: dict[str, int] = defaultdict(int)
        for place in self._places.values():
            meetings[_folded(place.with_suffix(""))] += 1
        # Main faces claim their names first, so that a.jpg's second face cannot take the place of a-2.jpg's.
        self._main = {
            path: self.claim(place.with_suffix(""), place)
            if meetings[_folded(place.with_suffix(""))] == 1
            else self.claim(place)
            for path, place in self._places.items()
        }

    def path_for(self, source: Path, number: int = 1) -> Path:
        """For face `number` of an input. Ask once for each number above 1."""
        main = self._main[source]
        if number == 1:
            return main
        stems = (main.relative_to(self.folder).with_suffix(""), self._places[source])
        return self.claim(*(Path(f"{stem}-{number}") for stem in stems))

    def claim(self, *stems: Path) -> Path:
        """Reserve the first of these names that is free, or a numbered form of the last."""
        for stem in _with_fallbacks(stems):
            path = self.folder / f"{stem}{self._suffix}"
            key = _folded(os.path.abspath(path))  # noqa: PTH100
            if key not in self._taken and self.is_replaceable(path):
                self._taken.add(key)
                return path
        raise AssertionError("the fallbacks never end")

    def is_replaceable(self, path: Path) -> bool:
        return not os.path.lexists(path) or (made_by_enface(path) and os.path.realpath(path) not in self._inputs)


def without_own_outputs(
    found: Iterable[FoundPhoto], named: Sequence[Path], outputs: Sequence[Path]
) -> list[FoundPhoto]:
    """Leave out what an earlier run wrote to `outputs`, unless it is named itself."""
    places, kept = [os.path.realpath(place) for place in outputs], set(named)

    def is_own(path: Path) -> bool:
        real = os.path.realpath(path)
        return any(real == place or real.startswith(place + os.sep) for place in places) and made_by_enface(path)

    return [photo for photo in found if not places or photo.path in kept or not is_own(photo.path)]


def check_report_path(path: Path, suffixes: Sequence[str], inputs: Sequence[FoundPhoto]) -> None:
    """Refuse, before any work, a sheet, table or archive that would replace an input or one of the user's photos."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise ConfigError(f"{path}: expected a file name ending in {' or '.join(suffixes)}")
    if path.exists() and any(photo.path.exists() and path.samefile(photo.path) for photo in inputs):
        raise ConfigError(f"{path}: is one of the inputs; choose another name")
    if path.exists() and ".png" in suffixes and not made_by_enface(path):
        raise ConfigError(f"{path}: exists, and enface did not make it; choose another name")


def _places(inputs: Sequence[FoundPhoto]) -> dict[Path, Path]:
    """Each input's path below the output folder. Namesakes from different folders keep what tells those apart."""
    namesakes = defaultdict(list)
    for photo in inputs:
        namesakes[_folded(photo.relative.with_suffix(""))].append(photo)
    places: dict[Path, Path] = {}
    for group in namesakes.values():
        whole = [Path(os.path.abspath(photo.path)) for photo in group] if len(group) > 1 else []  # noqa: PTH100
        if len({path.parent for path in whole}) > 1 and len({path.anchor for path in whole}) == 1:
            common = os.path.commonpath([path.parent for path in whole])
            places |= {photo.path: path.relative_to(common) for photo, path in zip(group, whole, strict=True)}
        else:
            places |= {photo.path: photo.relative for photo in group}
    return places


def _with_fallbacks(stems: Sequence[Path]) -> Iterator[Path]:
    yield from stems
    yield from (Path(f"{stems[-1]}~{number}") for number in count(2))


def _folded(path: Path | str) -> str:
    """Equal for paths that macOS or Windows would take for one file."""
    return unicodedata.normalize("NFC", str(path)).casefold()
