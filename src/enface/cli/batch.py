"""The rules of a batch: name each bad file, finish the rest, then tell by the exit code."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import typer

from enface.arrays import Pixels
from enface.cli.printing import FAILED, complain, with_progress
from enface.errors import ConfigError, PhotoError, explain
from enface.journal import Journal
from enface.media.folders import find_media
from enface.media.outputs import without_own_outputs
from enface.media.photos import write_picture
from enface.pipeline import Pipeline, Stage
from enface.recognition.scanning import scan_media
from enface.scans import Scan

_SHORT_BATCH = 2000


class Batch:
    def __init__(
        self, paths: Sequence[Path], outputs: Sequence[Path | None] = (), progress: Path | None = None
    ) -> None:
        """With a `progress` file, a stopped batch resumes. `finish` deletes it."""
        self.inputs = without_own_outputs(find_media(paths), paths, [place for place in outputs if place])
        if not self.inputs:
            raise ConfigError(f"{', '.join(map(str, paths))}: no photos or videos")
        self.failed = self._saw_a_face = self._unwritten = False
        self._progress = progress
        self._journal: Journal | None = None

    def scans(
        self,
        model: Pipeline,
        stage: Stage,
        face: int | None,
        aligned: bool,
        track: int | None = None,
        needs: Sequence[str] = ("head",),
    ) -> Iterator[tuple[Path, Scan]]:
        """Each readable input's scan, which has no sightings if there is no face.

        A resumed scan has only the arrays that the caller `needs`, and a worker's has a head only if that is one.
        """
        job = repr((model.fingerprint, sorted(model.pack.manifest.files), stage, face, aligned, track))
        journal = self._journal = Journal(self._progress, job, needs) if self._progress else None
        done = {photo for photo in self.inputs if journal and journal.has(photo.path)}
        if done:
            complain(f"resuming: {len(done)} of {len(self.inputs)} are done")
        scan = partial(scan_media, model, stage=stage, face=face, aligned=aligned, track=track, heads="head" in needs)
        waiting = (photo.path for photo in self.inputs if photo not in done)
        # A short list can be shared out evenly. A long one would only hold memory.
        fresh = scan(list(waiting) if len(self.inputs) - len(done) <= _SHORT_BATCH else waiting)
        for photo in with_progress(self.inputs, len(self.inputs)):
            path = photo.path
            # A file may have changed since the batch began.
            result = (journal.read(path) or next(scan([path]))) if journal and photo in done else next(fresh)
            self._saw_a_face |= bool(result.sightings)
            if result.error:
                complain(result.error)
            if isinstance(result.error, PhotoError):
                self.failed = True
                continue
            entry = journal.entry(path, result) if journal and photo not in done else None
            yield path, result
            if journal and entry and not self._unwritten:
                journal.add(entry)

    def save(self, path: Path, picture: Pixels) -> bool:
        try:
            write_picture(path, picture)
        except OSError as error:
            complain(f"{path}: cannot be written: {explain(error)}")
            self.failed = self._unwritten = True
            return False
        return True

    def finish(self) -> None:
        if self._journal:
            self._journal.discard()
        if self.failed or not self._saw_a_face:
            raise typer.Exit(FAILED)


def progress_for(output: Path | None, is_folder: bool = False) -> Path | None:
    """A hidden file in or beside the output. A command that only prints stores no faces unasked."""
    return output and (output / ".enface-progress" if is_folder else output.parent / f".{output.name}.progress")
