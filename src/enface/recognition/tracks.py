"""Following faces through a video, and pooling each track into one sighting."""

import os
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from enface.arrays import Pixels
from enface.batching import map_batches
from enface.errors import PhotoError
from enface.geometry import overlap
from enface.media.video import read_frames
from enface.models.detector import Effort
from enface.pipeline import Pipeline, Stage
from enface.recognition.templates import Pool
from enface.scans import Scan, Sighting, Span, pick

_LONGEST_GAP = 2.0  # Seconds out of sight after which a face starts a new track.
# The cosines that continue a track: low where the face has stayed put, yet enough to notice a cut to someone
# else, and high where it has jumped.
_IN_PLACE, _ELSEWHERE = 0.27, 0.42
_FULL_SEARCH_SECONDS = 0.95
# Among many frames some will show a false face, so a track must be clear in one, and clearer if that is its only one.
_TRACK_SCORE, _GLIMPSE_SCORE = 0.7, 0.8


class _Track:
    def __init__(self, time: float, first: Sighting) -> None:
        self.pool, self.last, self.top_score = Pool(first), first, first.face.score
        self.start = self.end = self.best_time = time

    def extend(self, time: float, sighting: Sighting) -> None:
        self.pool.add(sighting)
        self.last, self.end, self.top_score = sighting, time, max(self.top_score, sighting.face.score)
        if self.pool.best is sighting:
            self.best_time = time

    def margins(self, sightings: list[Sighting]) -> np.ndarray:
        """How far above the bar each sighting's likeness to this track lies."""
        embeddings = np.stack([one.embedding for one in sightings])
        likeness = np.maximum(embeddings @ self.last.embedding, embeddings @ self.pool.embedding)
        in_place = overlap(self.last.face.box, np.stack([one.face.box for one in sightings])) > 0.3
        return likeness - np.where(in_place, _IN_PLACE, _ELSEWHERE)

    def result(self) -> list[Sighting]:
        pooled = self.pool.result()
        pooled.span = Span(self.start, self.end, self.best_time)
        return [pooled] if self.top_score >= (_TRACK_SCORE if self.pool.count > 1 else _GLIMPSE_SCORE) else []


def link_tracks(frames: Iterable[tuple[float, list[Sighting]]]) -> list[Sighting]:
    """One pooled sighting a track, most prominent over its whole length first."""
    live: list[_Track] = []
    finished: list[Sighting] = []
    previous = 0.0
    for time, sightings in frames:
        # A slide show's frames can lie further apart than the gap, and were still seen in a row.
        horizon, previous = min(time - _LONGEST_GAP, previous), time
        finished += [pooled for track in live if track.end < horizon for pooled in track.result()]
        live = [track for track in live if track.end >= horizon]
        unclaimed = dict(enumerate(sightings))
        margins = np.array([track.margins(sightings) for track in live if sightings])
        while margins.size and margins.max() >= 0:
            row, column = divmod(int(margins.argmax()), len(sightings))
            live[row].extend(time, unclaimed.pop(column))
            margins[row], margins[:, column] = -1, -1
        live += [_Track(time, sighting) for sighting in unclaimed.values()]
    finished += [pooled for track in live for pooled in track.result()]
    return sorted(finished, key=lambda pooled: -pooled.face.prominence)


def scan_video(pipeline: Pipeline, path: str | os.PathLike[str], stage: Stage, face: int | None, aligned: bool) -> Scan:
    # Linking needs embeddings even to detect, and portraits are drawn once a track, not once a frame.
    frame_stage: Stage = "embed" if stage in ("detect", "embed") else "encode"
    pipeline.warm_up(frame_stage, aligned)
    work = partial(_scan_frames, pipeline, frame_stage, aligned)
    try:
        tracks = link_tracks(map_batches(work, _with_effort(read_frames(path)), pipeline.threads, size=1))[pick(face)]
    except PhotoError as error:
        return Scan(os.fspath(path), error=error)
    if stage == "normalize":
        pipeline.draw(tracks)
    return Scan.of(os.fspath(path), tracks, face)


def _with_effort(frames: Iterable[tuple[float, Pixels]]) -> Iterator[tuple[float, Pixels, Effort]]:
    """Searching a large frame for its smallest faces is most of the work, so that is done less often."""
    due = 0.0
    for time, pixels in frames:
        yield time, pixels, "glance" if time < due else "frame"
        due = due if time < due else time + _FULL_SEARCH_SECONDS


def _scan_frames(
    pipeline: Pipeline, stage: Stage, aligned: bool, frames: list[tuple[float, Pixels, Effort]]
) -> list[tuple[float, list[Sighting]]]:
    return [
        (time, pipeline.scan_batch([pixels], stage, None, aligned, effort=effort)[0].sightings)
        for time, pixels, effort in frames
    ]
