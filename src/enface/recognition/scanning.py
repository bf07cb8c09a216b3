"""Photos and videos as one stream of scans, made here or by an executor's workers."""

import os
import pickle
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby, tee
from pathlib import Path
from typing import cast

from enface.batching import batches
from enface.errors import ConfigError, PackError, explain
from enface.media.photos import Photo, name_of
from enface.media.video import is_video
from enface.models.pack import BUNDLED, Pack
from enface.pipeline import Pipeline, Stage
from enface.recognition.tracks import scan_video
from enface.scans import Scan

_TASK_PHOTOS = 32  # Enough to dwarf a scheduler's millisecond a task.
_opening = threading.Lock()


def scan_media(
    pipeline: Pipeline,
    sources: Iterable[Photo],
    stage: Stage,
    face: int | None,
    aligned: bool,
    track: int | None = None,
    heads: bool = True,
) -> Iterator[Scan]:
    """One scan a source, in order. `face` picks in photos and `track` in videos; None takes them all.

    Without `heads`, workers do not send back those crops, which are most of a scan's bytes.
    """
    if pipeline.executor:
        work = partial(_scan_task, _Job(_recipe(pipeline), stage, face, aligned, track, heads))
        tasks, sent = tee(_tasks(sources, pipeline.threads))
        # Dask's own `map` takes no buffer size, and would hold every task at once.
        answers = Executor.map(
            pipeline.executor, work, (list(map(_absolute, task)) for task in sent), buffersize=2 * pipeline.threads
        )
        for scans, task in zip(answers, tasks, strict=True):
            yield from map(_renamed, scans, map(name_of, task), strict=True)
        return
    for videos, run in groupby(sources, is_video):
        some: Iterable[Photo] = run
        if videos:
            yield from (scan_video(pipeline, cast(Path, path), stage, track, aligned) for path in some)
        else:
            yield from pipeline.scan_photos(list(some) if isinstance(sources, list) else some, stage, face, aligned)


@dataclass(frozen=True)
class _Job:
    recipe: bytes
    stage: Stage
    face: int | None
    aligned: bool
    track: int | None
    heads: bool


def _tasks(sources: Iterable[Photo], slots: int) -> Iterator[list[Photo]]:
    size = min(_TASK_PHOTOS, max(1, len(sources) // slots)) if isinstance(sources, list) else _TASK_PHOTOS
    for videos, run in groupby(sources, is_video):
        yield from batches(run, 1 if videos else size)


def _scan_task(job: _Job, sources: list[Photo]) -> list[Scan]:
    with _opening:
        pipeline = _pipeline(job.recipe)
    scans = list(scan_media(pipeline, sources, job.stage, job.face, job.aligned, job.track))
    for sighting in (one for scan in scans for one in scan.sightings if not job.heads):
        vars(sighting).pop("head", None)
    return scans


def _recipe(pipeline: Pipeline) -> bytes:
    """What a worker needs to open the same models."""
    pack, recognizer = pipeline.pack, pipeline.asked_recognizer
    folder = None if pack.folder == BUNDLED else pack.folder.absolute()
    if isinstance(recognizer, str | os.PathLike) and Path(recognizer).is_file():
        recognizer = Path(recognizer).absolute()
    try:
        return pickle.dumps((folder, pack.device, sorted(pack.manifest.files), recognizer, pipeline.mode))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ConfigError(f"the recogniser cannot be sent to a worker: {explain(error)}") from error


@lru_cache(2)
def _pipeline(recipe: bytes) -> Pipeline:
    folder, device, files, recognizer, mode = pickle.loads(recipe)
    pack = Pack.open(folder, device)
    if sorted(pack.manifest.files) != files:
        raise PackError(f"{pack.folder}: a worker has other models than this machine; install one enface on all")
    return Pipeline(pack, 1, recognizer, mode)


def _absolute(source: Photo) -> Photo:
    return Path(source).absolute() if isinstance(source, str | os.PathLike) else source


def _renamed(scan: Scan, name: str) -> Scan:
    error = scan.error and type(scan.error)(name + str(scan.error).removeprefix(scan.name))
    return replace(scan, name=name, error=error)
