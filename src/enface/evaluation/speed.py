"""How long each stage takes on this machine."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from enface.batching import BATCH
from enface.errors import NoFaceError
from enface.media.photos import Photo, open_picture, to_jpeg, to_png
from enface.pipeline import Pipeline, Stage


@dataclass(frozen=True)
class Timing:
    stage: str
    threads: int
    milliseconds: float
    """For one photo or face."""


def made_up_photos(model: Pipeline) -> list[Photo]:
    """Small JPEGs of people whom the model's decoder invents."""
    noise = np.random.default_rng(0).integers(256, size=(BATCH, 16, 16, 3), dtype=np.uint8)
    return [to_jpeg(scan.main.portrait, 90) for scan in model.scan_batch(list(noise), "normalize", 1, aligned=True)]


def time_stages(model: Pipeline, photos: Sequence[Photo], seconds: float) -> Iterator[Timing]:
    """Each stage alone on one thread, then whole jobs on all the model's threads, for about `seconds` each."""
    draws = model.pack.manifest.decoder is not None
    stages: list[Stage] = ["embed", "normalize"] if draws else ["embed"]
    started = time.perf_counter()
    model.warm_up(stages[-1])
    yield Timing("open the models", 1, 1000 * (time.perf_counter() - started))

    def timing(stage: str, work: Callable[[], Any], count: int, threads: int = 1) -> Timing:
        return Timing(stage, threads, _fastest(work, seconds) / count)

    few = photos[:BATCH]
    pictures = list(map(open_picture, few))
    faces = [(picture, face) for picture in pictures for face in model.locate(picture)]
    if not faces:
        raise NoFaceError(f"no face in the first {len(few)} photos")
    yield timing("read", lambda: list(map(open_picture, few)), len(few))
    yield timing("detect", lambda: list(map(model.locate, pictures)), len(few))
    yield timing("align", lambda: [model.cut(*face, "embed") for face in faces], len(faces))
    cuts = [model.cut(*face, "embed") for face in faces]
    yield timing("encode", partial(model.describe, cuts, "embed"), len(faces))
    if draws:
        crops = np.stack([model.appearance.cut(picture, face.landmarks) for picture, face in faces])
        yield timing("appearance", partial(model.appearance, crops), len(faces))
        sightings = model.describe([model.cut(*face, "encode") for face in faces], "encode")
        yield timing("draw", partial(model.draw, sightings), len(faces))
        yield timing("compress as PNG", lambda: [to_png(one.portrait) for one in sightings], len(faces))
    many = list(islice(cycle(photos), max(len(photos), 4 * BATCH * model.threads)))
    for stage in stages:
        yield timing(f"file to {stage}", partial(_scan_all, model, many, stage), len(many), model.threads)


def _scan_all(model: Pipeline, photos: list[Photo], stage: Stage) -> None:
    for _ in model.scan_photos(photos, stage):
        pass


def _fastest(work: Callable[[], Any], seconds: float) -> float:
    """Milliseconds of the quickest call, since other programs can only slow one down."""
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1000 * min(times)
