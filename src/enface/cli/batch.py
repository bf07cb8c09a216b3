"""The rules of a batch: name each bad file, finish the rest, then tell by the exit code."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from enface.arrays import Pixels
from enface.cli.printing import FAILED, complain, with_progress
from enface.errors import ConfigError, PhotoError, explain
from enface.media.folders import find_media
from enface.media.outputs import without_own_outputs
from enface.media.photos import write_picture
from enface.pipeline import Pipeline, Stage
from enface.recognition.inputs import scan_media
from enface.scans import Scan


class Batch:
    def __init__(self, paths: Sequence[Path], outputs: Sequence[Path | None] = ()) -> None:
        self.inputs = without_own_outputs(find_media(paths), paths, [place for place in outputs if place])
        if not self.inputs:
            raise ConfigError(f"{', '.join(map(str, paths))}: no photos or videos")
        self.failed = self._saw_a_face = False

    def scans(
        self, model: Pipeline, stage: Stage, face: int | None, aligned: bool, track: int | None = None
    ) -> Iterator[tuple[Path, Scan]]:
        """Each readable input's scan, which has no sightings if there is no face."""
        paths = [photo.path for photo in self.inputs]
        scans = with_progress(scan_media(model, list(paths), stage, face, aligned, track), len(paths))
        for scan, path in zip(scans, paths, strict=True):
            self._saw_a_face |= bool(scan.sightings)
            if scan.error:
                complain(scan.error)
            if isinstance(scan.error, PhotoError):
                self.failed = True
            else:
                yield path, scan

    def save(self, path: Path, picture: Pixels) -> bool:
        try:
            write_picture(path, picture)
        except OSError as error:
            complain(f"{path}: cannot be written: {explain(error)}")
            self.failed = True
            return False
        return True

    def finish(self) -> None:
        if self.failed or not self._saw_a_face:
            raise typer.Exit(FAILED)
