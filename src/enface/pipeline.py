"""Photos to faces, embeddings and portraits, in batches, on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal, TypeVar, cast

import numpy as np
from PIL import Image

from enface.arrays import Floats, Pixels
from enface.errors import ConfigError, NoFaceError, PhotoError
from enface.geometry import CROP_SIZE, align, arcface_template
from enface.media.photos import Photo, name_of, read_photo
from enface.models.decoder import Decoder
from enface.models.detector import Detector, Face
from enface.models.encoder import CropModel, unit_rows
from enface.models.pack import Pack

Stage = Literal["detect", "embed", "normalize"]
Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH = 8  # Larger batches leave the processor's cache and run no faster.


@dataclass
class Scan:
    """What one photo gave. The lists run in step, most prominent face first; stages not run stay empty."""

    name: str
    faces: list[Face] = field(default_factory=list)
    crops: list[Pixels] = field(default_factory=list)
    """The aligned faces that the encoder saw, RGB."""
    embeddings: list[Floats] = field(default_factory=list)
    """Unit vectors, float32."""
    appearances: list[Floats] = field(default_factory=list)
    portraits: list[Pixels] = field(default_factory=list)
    """(224, 224, 3) RGB."""
    error: PhotoError | NoFaceError | None = None


class Pipeline:
    """A pack's models. Each method takes one photo or many: paths, bytes, PIL images or uint8 RGB arrays."""

    def __init__(self, pack: Pack, threads: int | None = None) -> None:
        self.pack = pack
        self.threads = threads or usable_cores()

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.pack)

    @cached_property
    def encoder(self) -> CropModel:
        return CropModel(self.pack, self.pack.manifest.encoder)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.pack)

    def detect(self, photos: Photo | Iterable[Photo], *, aligned: bool = False) -> Any:
        """A list of every `Face`, most prominent first and empty if there is none; a list a photo for many."""
        faces = []
        for scan in self.scan(photos, "detect", face=None, aligned=aligned):
            if isinstance(scan.error, PhotoError):
                raise scan.error
            faces.append(scan.faces)
        return faces[0] if is_one_photo(photos) else faces

    def embed(self, photos: Photo | Iterable[Photo], *, face: int = 1, aligned: bool = False) -> Floats:
        """The main face's (dimensions,) unit embedding; (N, dimensions) for many photos."""
        rows = [scan.embeddings[0] for scan in _or_raise(self.scan(photos, "embed", face=face, aligned=aligned))]
        stacked = np.array(rows, np.float32).reshape(-1, self.encoder_dimensions)
        return stacked[0] if is_one_photo(photos) else stacked

    def normalize(self, photos: Photo | Iterable[Photo], *, face: int = 1, aligned: bool = False) -> Pixels:
        """The main face's (224, 224, 3) uint8 RGB portrait; (N, 224, 224, 3) for many photos."""
        scans = _or_raise(self.scan(photos, "normalize", face=face, aligned=aligned))
        size = self.decoder.spec.size
        stacked = np.array([scan.portraits[0] for scan in scans], np.uint8).reshape(-1, size, size, 3)
        return stacked[0] if is_one_photo(photos) else stacked

    @property
    def encoder_dimensions(self) -> int:
        return self.pack.manifest.encoder.dimensions

    def scan(
        self,
        photos: Photo | Iterable[Photo],
        stage: Stage = "normalize",
        *,
        face: int | None = 1,
        aligned: bool = False,
    ) -> Iterator[Scan]:
        """Stream one `Scan` a photo, in order and in bounded memory. A bad photo does not stop the rest.

        `face` counts from 1 in order of prominence, and None takes them all. `aligned` photos are ready-cut
        ArcFace crops of any size.
        """
        if face is not None and face < 1:
            raise ConfigError(f"faces are counted from 1, got {face}")
        # Opened here, so that a damaged pack fails at once and no two threads open the same model.
        if not aligned:
            _ = self.detector
        crop_models = [] if stage == "detect" else [self.encoder]
        if stage == "normalize":
            crop_models.append(self.decoder.appearance)
        work = partial(self._scan_batch, crop_models=crop_models, face=face, aligned=aligned)
        return map_batches(work, as_many(photos), self.threads)

    def locate(self, image: Pixels, face: int | None = 1, aligned: bool = False) -> list[Face]:
        """The chosen face of a decoded photo, or all of them for None; empty if it is not there."""
        faces = [_whole_picture(image)] if aligned else self.detector(image, limit=face)
        return faces if face is None else faces[face - 1 : face]

    def _scan_batch(
        self, photos: Sequence[Photo], crop_models: list[CropModel], face: int | None, aligned: bool
    ) -> list[Scan]:
        scans = [Scan(name_of(photo)) for photo in photos]
        sizes = {model.spec.size for model in crop_models}
        waiting: list[tuple[Scan, dict[int, Pixels]]] = []
        for scan, photo in zip(scans, photos, strict=True):
            try:
                image = read_photo(photo)
            except PhotoError as error:
                scan.error = error
                continue
            scan.faces = self.locate(image, face, aligned)
            if not scan.faces:
                scan.error = NoFaceError(f"{scan.name}: no face" + (f" number {face}" if face and face > 1 else ""))
            waiting += [(scan, {size: align(image, found.landmarks, size) for size in sizes}) for found in scan.faces]
        for batch in batches(waiting if crop_models else [], _BATCH):
            inputs = [np.stack([crops[model.spec.size] for _, crops in batch]) for model in crop_models]
            embeddings = unit_rows(self.encoder(inputs[0]))
            for (scan, _), crop, embedding in zip(batch, inputs[0], embeddings, strict=True):
                scan.crops.append(crop)
                scan.embeddings.append(embedding)
            if len(crop_models) > 1:
                codes = self.decoder.appearance(inputs[1])
                for (scan, _), code, portrait in zip(batch, codes, self.decoder(embeddings, codes), strict=True):
                    scan.appearances.append(code)
                    scan.portraits.append(portrait)
        return scans


def load(pack: str | os.PathLike[str] | None = None, *, threads: int | None = None) -> Pipeline:
    """Open a pack folder or a training run; by default the bundled pack, on every core."""
    return Pipeline(Pack.open(pack), threads)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_one_photo(photos: Photo | Iterable[Photo]) -> bool:
    if isinstance(photos, np.ndarray):
        return photos.ndim != 4
    return isinstance(photos, str | bytes | os.PathLike | Image.Image)


def as_many(photos: Photo | Iterable[Photo]) -> Iterable[Photo]:
    return cast(Iterable[Photo], [photos] if is_one_photo(photos) else photos)


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def map_batches(work: Callable[[list[Item]], list[Result]], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`work` over batches of `items` on several threads, in order, reading only a little ahead."""
    size = min(_BATCH, max(1, -(-len(items) // threads))) if isinstance(items, Sequence) else _BATCH
    pending: deque[Future[list[Result]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for batch in batches(items, size):
            pending.append(pool.submit(work, batch))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _or_raise(scans: Iterable[Scan]) -> Iterator[Scan]:
    for scan in scans:
        if scan.error:
            raise scan.error
        yield scan


def _whole_picture(image: Pixels) -> Face:
    height, width = image.shape[:2]
    landmarks = (arcface_template() + 0.5) * [width / CROP_SIZE, height / CROP_SIZE] - 0.5
    return Face(np.array([0.0, 0.0, width, height]), landmarks, 1.0)
