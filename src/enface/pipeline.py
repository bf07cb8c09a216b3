"""Photos to faces, embeddings and portraits, in batches, on every core."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, get_args

import numpy as np

from enface.arrays import Floats, Pixels
from enface.batching import batches, map_batches, map_each, usable_cores
from enface.errors import ConfigError, PackError, PhotoError
from enface.geometry import CROP_SIZE, arcface_template, fit_similarity
from enface.media.photos import Photo, name_of, open_picture
from enface.media.pictures import Picture
from enface.models.adapter import Adapter
from enface.models.decoder import Decoder, drawing_specs
from enface.models.detector import Detector, Effort
from enface.models.detector_passes import Task, finish, together
from enface.models.encoder import CropModel, pack_model, unit_rows
from enface.models.exposure import brightened
from enface.models.pack import Pack
from enface.models.recognizers import Recognizer, load_recognizer
from enface.models.specs import ClassifierSpec
from enface.scans import HEAD_LANDMARKS, HEAD_MARGIN, HEAD_SIZE, Face, Scan, Sighting, pick

Stage = Literal["detect", "embed", "encode", "normalize"]
"""`embed` gives what is needed to compare faces, `encode` what is needed to draw them, `normalize` draws them."""
Mode = Literal["raw", "normalized", "fused"]
Cut = tuple[Sighting, dict[CropModel, Pixels]]
_MOST_SHARING_PIXELS = 1_000_000  # A larger photo is let go before the next is opened.
_INNER = slice(HEAD_MARGIN, -HEAD_MARGIN)


class Pipeline:
    def __init__(
        self,
        pack: Pack,
        threads: int | None = None,
        recognizer: Recognizer | ClassifierSpec | None = None,
        mode: Mode = "raw",
        executor: Executor | None = None,
    ) -> None:
        if mode not in get_args(Mode):
            raise ConfigError(f"mode is one of {', '.join(get_args(Mode))}, not {mode}")
        self.pack, self.mode, self.threads = pack, mode, threads or usable_cores()
        self.executor, self.asked_recognizer = executor, recognizer
        adapter = pack.manifest.adapter
        recognizer = adapter.known_as if adapter and recognizer is None else recognizer
        self._foreign = None
        if isinstance(recognizer, ClassifierSpec):
            self._foreign = pack_model(pack, recognizer)
        elif recognizer is not None:
            self._foreign = load_recognizer(recognizer, pack.device)
        if adapter and (self._foreign is None or self._foreign.name != adapter.recognizer):
            raise PackError(
                f"{pack.folder}: its adapter needs the recogniser that it was fitted to; name that with --recognizer"
            )

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.pack)

    @cached_property
    def encoder(self) -> CropModel:
        model = pack_model(self.pack, self.pack.manifest.encoder)
        return replace(model, function=lambda crops: model.function(brightened(crops)))

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.pack)

    @cached_property
    def appearance(self) -> CropModel:
        return pack_model(self.pack, drawing_specs(self.pack)[0])

    @cached_property
    def adapter(self) -> Adapter | None:
        return Adapter(self.pack, spec) if (spec := self.pack.manifest.adapter) else None

    @property
    def recognizer(self) -> CropModel:
        return self._foreign or self.encoder

    @property
    def matcher(self) -> str:
        """Names how signatures are made within this pack: `raw`, `fused`, `dlib/raw` and so on."""
        return f"{self._foreign.name}/{self.mode}" if self._foreign else self.mode

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two pipelines exactly when their signatures can be compared."""
        manifest = self.pack.manifest
        drawing = (
            [] if self.mode == "raw" else [manifest.encoder, manifest.appearance, manifest.decoder, manifest.adapter]
        )
        recognizer = self._foreign.name if self._foreign else manifest.encoder.sha256
        return " ".join([recognizer, self.mode, *(spec.sha256 for spec in drawing if spec)])

    def scan_photos(
        self, photos: Iterable[Photo], stage: Stage, face: int | None = 1, aligned: bool = False
    ) -> Iterator[Scan]:
        """Stream one `Scan` a photo, in order and in bounded memory. A bad photo does not stop the rest."""
        pick(face)
        self.warm_up(stage, aligned)
        alone = isinstance(photos, Sequence) and len(photos) == 1
        work = partial(self.scan_batch, stage=stage, face=face, aligned=aligned, threads=self.threads if alone else 1)
        return map_batches(work, photos, self.threads)

    def warm_up(self, stage: Stage, aligned: bool = False) -> None:
        """Open what the stage needs, so that a damaged pack fails at once and no two threads open one model."""
        wanted = {
            "appearance": stage == "encode" or self._draws(stage),
            "decoder": stage == "encode" or self._draws(stage),
            "encoder": stage != "detect",
            "detector": not aligned,
            "adapter": True,
        }
        unopened = [name for name, needed in wanted.items() if needed and name not in vars(self)]
        map_each(partial(getattr, self), unopened, self.threads)

    def scan_batch(
        self,
        photos: Sequence[Photo],
        stage: Stage,
        face: int | None,
        aligned: bool,
        threads: int = 1,
        effort: Effort = "photo",
    ) -> list[Scan]:
        """More `threads` share out each photo's tiles and faces."""

        def cut_faces(photo: Photo) -> Task[tuple[Scan, list[Cut]]]:
            try:
                picture = open_picture(photo)
                search = self._search(picture, face, aligned, effort)
                alone = picture.width * picture.height > _MOST_SHARING_PIXELS
                faces = finish(search, threads) if alone else (yield from search)
                found = [self.cut(picture, one, stage) for one in faces]
            except PhotoError as error:
                return Scan(name_of(photo), error=error), []
            return Scan.of(name_of(photo), [sighting for sighting, _ in found], face), found

        results = finish(together(map(cut_faces, photos)), threads)
        cuts = [cut for _, found in results for cut in found]
        map_each(
            partial(self.describe, stage=stage), [cuts[start::threads] for start in range(len(cuts))[:threads]], threads
        )
        return [scan for scan, _ in results]

    def locate(
        self, image: Pixels | Picture, face: int | None = 1, aligned: bool = False, effort: Effort = "photo"
    ) -> list[Face]:
        """The chosen face of a decoded photo, or all of them for None; empty if it is not there."""
        return finish(self._search(Picture.of(image), face, aligned, effort))

    def _search(self, picture: Picture, face: int | None, aligned: bool, effort: Effort) -> Task[list[Face]]:
        faces = [_whole_picture(picture)] if aligned else (yield from self.detector.find(picture, face, effort))
        return faces[pick(face)]

    def cut(self, image: Pixels | Picture, face: Face, stage: Stage) -> Cut:
        """A new sighting, and the crops that `describe` needs for it, so that the photo can be let go."""
        sighting, picture, crops = Sighting(face), Picture.of(image), {}
        if stage != "detect":
            sighting.head = picture.warped(fit_similarity(face.landmarks, HEAD_LANDMARKS), HEAD_SIZE)
        for model in self._crop_models(stage):
            within_head = model.size == CROP_SIZE and model.template is None
            crops[model] = sighting.head[_INNER, _INNER] if within_head else model.cut(picture, face.landmarks)
        return sighting, crops

    def describe(self, cuts: Iterable[Cut], stage: Stage) -> list[Sighting]:
        """Run the stage's models, and fill in the sightings."""
        described = []
        for batch in batches(cuts):
            sightings = [sighting for sighting, _ in batch]
            outputs = {model: model(np.stack([crops[model] for _, crops in batch])) for model in batch[0][1]}
            if outputs:
                self._fill(sightings, outputs, stage)
            described += sightings
        return described

    def describe_heads(self, heads: Iterable[Pixels], stage: Stage) -> list[Sighting]:
        """Sightings anew from the `head` crops of earlier ones."""
        face = Face(np.array([0.0, 0.0, HEAD_SIZE, HEAD_SIZE]), HEAD_LANDMARKS, 1.0)
        return self.describe((self.cut(head, face, stage) for head in heads), stage)

    def draw(self, sightings: Sequence[Sighting]) -> None:
        """Give encoded sightings their portraits."""
        for batch in batches(sightings):
            embeddings, codes = (
                np.stack([one.embedding for one in batch]),
                np.stack([one.appearance for one in batch]),
            )
            _assign(batch, "portrait", self.decoder(embeddings, codes))

    def _draws(self, stage: Stage) -> bool:
        return stage == "normalize" or (stage == "embed" and self.mode != "raw")

    def _crop_models(self, stage: Stage) -> set[CropModel]:
        if stage == "detect":
            return set()
        models = {self.recognizer if self.adapter else self.encoder}
        if stage == "embed" and self.mode != "normalized":
            models.add(self.recognizer)
        if stage == "encode" or self._draws(stage):
            models.add(self.appearance)
        return models

    def _fill(self, sightings: list[Sighting], outputs: dict[CropModel, Floats], stage: Stage) -> None:
        embeddings = (
            self.adapter(_vectors(outputs[self.recognizer])) if self.adapter else _vectors(outputs[self.encoder])
        )
        _assign(sightings, "embedding", embeddings)
        if stage == "encode" or self._draws(stage):
            _assign(sightings, "appearance", outputs[self.appearance])
        if self._draws(stage):
            self.draw(sightings)
        if stage == "embed":
            views = [] if self.mode == "normalized" else [outputs[self.recognizer]]
            if self.mode != "raw":
                landmarks = np.array(self.decoder.spec.landmarks)
                views.append(
                    self.recognizer(np.stack([self.recognizer.cut(one.portrait, landmarks) for one in sightings]))
                )
            # Side by side, the two views' dot product is the mean of their scores.
            _assign(sightings, "signature", unit_rows(np.hstack(list(map(_vectors, views)))))


def _vectors(outputs: Floats) -> Floats:
    return unit_rows(outputs.reshape(len(outputs), -1))


def _assign(sightings: Sequence[Sighting], name: str, values: np.ndarray) -> None:
    for sighting, value in zip(sightings, values, strict=True):
        setattr(sighting, name, value)


def _whole_picture(picture: Picture) -> Face:
    width, height = picture.width, picture.height
    landmarks = (arcface_template() + 0.5) * [width / CROP_SIZE, height / CROP_SIZE] - 0.5
    return Face(np.array([0.0, 0.0, width, height]), landmarks, 1.0)
