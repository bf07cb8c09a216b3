"""Known people, and naming faces after them."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np

from enface.arrays import Floats
from enface.batching import batches, map_batches
from enface.errors import EnfaceError, GalleryError, NoFaceError, PhotoError, explain
from enface.files import sha256_of
from enface.media.folders import MEDIA_SUFFIXES, find_people
from enface.media.photos import Photo, name_of, read_photo, to_jpeg
from enface.models.pack import Pack
from enface.models.recognizers import UNNAMED
from enface.pipeline import Pipeline
from enface.recognition.gallery_file import Entry, GalleryFile, clean_name, name_key
from enface.recognition.inputs import Photos, as_many, is_one, readable
from enface.recognition.scanning import scan_media
from enface.recognition.search import Identity, Templates
from enface.recognition.thresholds import DEFAULT_FAR, bar_for, search_rate
from enface.scans import Scan, Sighting

log = logging.getLogger(__name__)

_RIVAL = 0.7  # A second face this prominent, against the first, makes it unclear who is meant.
_COMMIT_EVERY = 64


@dataclass(frozen=True)
class Enrolment:
    """What became of one photo."""

    path: str
    name: str
    status: Literal["added", "known", "skipped", "failed"]
    """`known`: already this person's. `skipped`: no face, or no clear one. `failed`: unreadable, or someone else's."""
    reason: str | None = None


class Gallery:
    """A gallery file, made if it is missing. `model` comes from `enface.load`; default: the bundled pack."""

    def __init__(self, path: str | os.PathLike[str], model: Pipeline | None = None, *, create: bool = True) -> None:
        self._file, self._given_model = GalleryFile(Path(path), create), model
        self._loaded: tuple[tuple[int, int], Templates] | None = None
        self._unsaved: dict[int, Floats] = {}

    @cached_property
    def model(self) -> Pipeline:
        return self._given_model or Pipeline(Pack.open())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def people(self) -> dict[str, int]:
        """How many photos each person has, in name order."""
        return self._file.people()

    def add(self, name: str, photos: Photos, *, face: int | None = None, aligned: bool = False) -> list[Enrolment]:
        """Enrol photos of one person. Raises if none of them could be used; else see each one's status."""
        results = list(self.enrol(((name, photo) for photo in as_many(photos)), face=face, aligned=aligned))
        if all(result.reason for result in results):
            raise GalleryError("; ".join(str(result.reason) for result in results[:3]) or f"no photos of {name}")
        return results

    def import_folder(self, folder: str | os.PathLike[str], *, aligned: bool = False) -> list[Enrolment]:
        """Enrol each subfolder's photos under its name."""
        people, _ = find_people(Path(folder), MEDIA_SUFFIXES)
        return list(self.enrol(((name, path) for name, paths in people.items() for path in paths), aligned=aligned))

    def enrol(
        self, named: Iterable[tuple[str, Photo]], *, face: int | None = None, aligned: bool = False
    ) -> Iterator[Enrolment]:
        """Stream the fate of each (name, photo), once it is safe on disk. Only new photos are embedded."""
        for chunk in batches(named, max(_COMMIT_EVERY, 16 * self.model.threads)):
            results: dict[int, Enrolment] = {}
            new: dict[int, str] = {}
            for row, (name, photo) in enumerate(chunk):
                try:
                    clean_name(name)
                    photo_hash = _content_hash(photo)
                except EnfaceError as error:
                    results[row] = Enrolment(name_of(photo), name, "failed", str(error))
                    continue
                if owner := self._file.owner(photo_hash, face or 1):
                    results[row] = _outcome(name, photo, owner)
                else:
                    new[row] = photo_hash
            entries: dict[int, Entry] = {}
            scans = scan_media(self.model, [chunk[row][1] for row in new], "embed", face, aligned, face)
            for (row, photo_hash), scan in zip(new.items(), scans, strict=True):
                name = chunk[row][0]
                if problem := scan.error or _ambiguity(scan):
                    status: Any = "failed" if isinstance(problem, PhotoError) else "skipped"
                    results[row] = Enrolment(scan.name, name, status, str(problem))
                else:
                    main = scan.main
                    entries[row] = Entry(
                        name,
                        photo_hash,
                        face or 1,
                        main.quality,
                        main.turn,
                        to_jpeg(main.head, 95),
                        main.signature,
                    )
            owners = self._file.insert(entries.values(), self._stored_as) if entries else []
            results |= {row: _outcome(*chunk[row], owner) for row, owner in zip(entries, owners, strict=True)}
            yield from (results[row] for row in range(len(chunk)))

    def rename(self, old: str, new: str) -> None:
        self._file.rename(old, new)

    def remove(self, name: str) -> None:
        """Forget a person, and erase their bytes from the file."""
        self._file.remove(name)

    def identify(
        self,
        photos: Photos,
        *,
        top: int = 1,
        far: float = DEFAULT_FAR,
        threshold: float | None = None,
        aligned: bool = False,
    ) -> Any:
        """An `Identity` for every face in a photo or track in a video; a list a photo for many."""
        scans = readable(scan_media(self.model, as_many(photos), "embed", None, aligned))
        found = [self.search(scan.sightings, top=top, far=far, threshold=threshold) for scan in scans]
        return found[0] if is_one(photos) else found

    def search(
        self,
        sightings: Sequence[Sighting],
        *,
        top: int = 1,
        far: float = DEFAULT_FAR,
        threshold: float | None = None,
    ) -> list[Identity]:
        """Name faces that this gallery's model has scanned at the `embed` stage."""
        templates = self._templates()
        return templates.search(sightings, bar_for(self.model, search_rate(far, len(templates.names)), threshold), top)

    @property
    def _stored_as(self) -> str | None:
        return None if self.model.fingerprint.startswith(UNNAMED) else self.model.fingerprint

    def _templates(self) -> Templates:
        revision = self._file.revision()
        if self._loaded is None or self._loaded[0] != revision:
            rows = self._file.rows(self.model.fingerprint)
            self._embed_again([row.face for row in rows if row.signature is None and row.face not in self._unsaved])
            self._unsaved = {
                row.face: self._unsaved[row.face] for row in rows if row.signature is None and row.face in self._unsaved
            }
            rows = [row for row in rows if row.signature is not None or row.face in self._unsaved]
            signatures = [self._unsaved[row.face] if row.signature is None else row.signature for row in rows]
            qualities, turns = np.array([(row.quality, row.turn) for row in rows]).reshape(-1, 2).T
            self._loaded = (
                revision,
                Templates.pooled([row.name for row in rows], signatures, qualities, turns),
            )
        return self._loaded[1]

    def _embed_again(self, faces: list[int]) -> None:
        """Faces enrolled by another encoder get this one's signatures, from their stored crops."""
        if not faces:
            return
        log.warning("%s: re-embedding %d faces that another model enrolled", self._file.path, len(faces))
        self.model.warm_up("embed", aligned=True)
        fingerprint = self._stored_as
        for chunk in batches(map_batches(self._embed_heads, faces, self.model.threads), 1024):
            self._unsaved.update(chunk)
            try:
                if fingerprint:
                    self._file.store_signatures(dict(chunk), fingerprint)
            except GalleryError as error:  # A read-only gallery can still be searched.
                log.warning("%s; the new embeddings are not saved", error)
                fingerprint = None

    def _embed_heads(self, faces: list[int]) -> list[tuple[int, Floats]]:
        heads = {face: jpeg for face in faces if (jpeg := self._file.head(face))}
        sightings = self.model.describe_heads(map(read_photo, heads.values()), "embed")
        return [(face, one.signature) for face, one in zip(heads, sightings, strict=True)]


def _outcome(name: str, photo: Photo, earlier_owner: str | None) -> Enrolment:
    if earlier_owner is None or name_key(earlier_owner) == name_key(name):
        return Enrolment(name_of(photo), name, "known" if earlier_owner else "added")
    return Enrolment(
        name_of(photo), name, "failed", f"{name_of(photo)}: this face is already enrolled as {earlier_owner}"
    )


def _ambiguity(scan: Scan) -> NoFaceError | None:
    count = sum(one.face.prominence > _RIVAL * scan.main.face.prominence for one in scan.sightings)
    return (
        NoFaceError(f"{scan.name}: {count} faces are about equally prominent; pick one with --face")
        if count > 1
        else None
    )


def _content_hash(photo: Photo) -> str:
    if isinstance(photo, bytes):
        return hashlib.sha256(photo).hexdigest()
    if isinstance(photo, str | os.PathLike):
        try:
            return sha256_of(Path(cast(str, photo)))
        except OSError as error:
            raise PhotoError(f"{name_of(photo)}: {explain(error)}") from error
    pixels = read_photo(photo)
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()
