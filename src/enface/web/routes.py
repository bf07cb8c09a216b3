"""The API. Each route ends in the same library calls as the command of its name."""

import asyncio
import base64
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, UploadFile

from enface.api import Model, Verdict
from enface.errors import UnknownPersonError
from enface.media.photos import Upload, to_jpeg, to_png
from enface.recognition.gallery import Gallery
from enface.recognition.gallery_file import MAX_NAME_LENGTH, clean_name
from enface.recognition.search import Identity
from enface.recognition.thresholds import DEFAULT_FAR, bar_for
from enface.scans import Scan
from enface.web import schemas
from enface.web.worker import Worker

MAX_PORTRAITS = 64
_REFUSALS = {
    400: "The request is malformed",
    401: "The token is missing or wrong",
    403: "Another site or host name",
    404: "Nobody has that name",
    409: "The gallery cannot make that change",
    413: "Too many bytes or pixels",
    422: "A bad value, a file that is no photo, or no face",
    429: "Too many requests are waiting",
}

FaceNumber = Annotated[int, Query(ge=1, le=1000, description="Counted from 1, in order of prominence")]
Aligned = Annotated[bool, Query(description="The photo is a ready-cut face")]
Far = Annotated[float, Query(ge=1e-12, le=0.5, description="The false-match rate")]
Name = Annotated[str, Query(min_length=1, max_length=MAX_NAME_LENGTH)]


class LazyGallery:
    """The file appears with the first enrolment, so that merely trying the page stores nothing."""

    def __init__(self, path: Path, model: Model) -> None:
        self._path, self._model, self._lock = path, model, threading.Lock()
        self._gallery: Gallery | None = None
        self.existing()

    def existing(self) -> Gallery | None:
        return self.opened() if self._gallery or self._path.exists() else None

    def opened(self) -> Gallery:
        with self._lock:
            self._gallery = self._gallery or Gallery(self._path, self._model)
            return self._gallery

    def holding(self, name: str) -> Gallery:
        if gallery := self.existing():
            return gallery
        raise UnknownPersonError(f"nobody is named {name}")

    def close(self) -> None:
        if self._gallery:
            self._gallery.close()


def make_router(model: Model, worker: Worker, people: LazyGallery) -> APIRouter:
    responses: dict[int | str, dict[str, Any]] = {
        status: {"model": schemas.Problem, "description": cause} for status, cause in _REFUSALS.items()
    }
    router = APIRouter(prefix="/api", responses=responses)

    @router.post("/detect", response_model=schemas.Detected)
    async def detect(photo: UploadFile, aligned: Aligned = False) -> Any:
        """Every face, most prominent first."""
        scan = await worker.scan(await _read(photo), "detect", None, aligned, _unchanged)
        return {"faces": [one.face.as_record() for one in scan.sightings]}

    @router.post("/embed", response_model=schemas.Embedded)
    async def embed(photo: UploadFile, face: FaceNumber = 1, aligned: Aligned = False) -> Any:
        """One face's embedding."""
        main = (await worker.scan(await _read(photo), "embed", face, aligned, _unchanged)).main
        return main.face.as_record() | {"embedding": main.signature.tolist()}

    @router.post("/normalize", response_model=schemas.Normalized)
    async def normalize(
        photo: UploadFile, all_faces: bool = False, face: FaceNumber = 1, aligned: Aligned = False
    ) -> Any:
        """A portrait of one face, or of up to 64; none if there is no face."""
        upload = await _read(photo)
        if not all_faces:
            return await worker.scan(upload, "normalize", face, aligned, _portraits)

        def draw(scan: Scan) -> Any:
            del scan.sightings[MAX_PORTRAITS:]
            model.draw(scan.sightings)
            return _portraits(scan)

        return await worker.scan(upload, "encode", None, aligned, draw)

    @router.post("/verify", response_model=schemas.Verified)
    async def verify(a: UploadFile, b: UploadFile, far: Far = DEFAULT_FAR, aligned: Aligned = False) -> Any:
        """Whether two photos' main faces are one person's."""
        first, second = await asyncio.gather(
            *[worker.scan(await _read(side), "embed", 1, aligned, _unchanged) for side in (a, b)]
        )
        return asdict(Verdict.on(first.main, second.main, bar_for(model, far))) | {"far": far}

    @router.post("/identify", response_model=schemas.Identified)
    async def identify(
        photo: UploadFile,
        top: Annotated[int, Query(ge=1, le=100)] = 1,
        far: Far = DEFAULT_FAR,
        aligned: Aligned = False,
    ) -> Any:
        """Every face, with its name in the gallery or null."""

        def name(scan: Scan) -> list[Identity]:
            if gallery := people.existing():
                return gallery.search(scan.sightings, top=top, far=far)
            return [Identity(one.face, None, None, None, []) for one in scan.sightings]

        return {
            "faces": [one.as_record() for one in await worker.scan(await _read(photo), "embed", None, aligned, name)]
        }

    @router.get("/people", response_model=list[schemas.Person])
    def list_people() -> Any:
        """Everyone in the gallery."""
        gallery = people.existing()
        return [{"name": name, "photos": photos} for name, photos in (gallery.people() if gallery else {}).items()]

    @router.post("/people", response_model=list[schemas.Enrolled])
    async def enrol(
        name: Annotated[str, Form(min_length=1, max_length=MAX_NAME_LENGTH)],
        photos: list[UploadFile],
        face: Annotated[
            int | None, Query(ge=1, le=1000, description="Needed where several are equally prominent")
        ] = None,
        aligned: Aligned = False,
    ) -> Any:
        """Add photos of one person. Each one's status says whether it was used."""
        named = [(clean_name(name), await _read(photo)) for photo in photos]
        return await worker.call(lambda: list(map(asdict, people.opened().enrol(named, face=face, aligned=aligned))))

    @router.patch("/people", status_code=204)
    def rename(name: Name, new_name: Name) -> None:
        """Give a person another name."""
        people.holding(name).rename(name, new_name)

    @router.delete("/people", status_code=204)
    def remove(name: Name) -> None:
        """Forget a person, and erase their bytes from the gallery's file."""
        people.holding(name).remove(name)

    return router


async def _read(file: UploadFile) -> Upload:
    return Upload(await file.read(), (file.filename or "the upload")[:200])


def _unchanged(scan: Scan) -> Scan:
    return scan


def _portraits(scan: Scan) -> dict[str, Any]:
    def text(data: bytes) -> str:
        return base64.b64encode(data).decode()

    return {
        "faces": [
            one.face.as_record() | {"portrait": text(to_png(one.portrait)), "crop": text(to_jpeg(one.head, 88))}
            for one in scan.sightings
        ]
    }
