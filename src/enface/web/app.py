"""The page, the API and the guard as one application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import cast

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.formparsers import MultiPartParser

from enface.api import Model
from enface.errors import EnfaceError, GalleryError, PackError, TooLargeError, UnknownPersonError
from enface.web.guard import Guard, Policy
from enface.web.routes import LazyGallery, make_router
from enface.web.worker import Worker

_STATIC = Path(__file__).parent / "static"
_STATUSES = ((TooLargeError, 413), (UnknownPersonError, 404), (GalleryError, 409), (PackError, 409))


def create_app(model: Model, gallery: Path, policy: Policy) -> FastAPI:
    model.warm_up("embed")
    if model.pack.manifest.decoder:
        model.warm_up("normalize")
    worker, people = Worker(model), LazyGallery(gallery, model)
    # Larger uploads would otherwise pass through a temporary file.
    MultiPartParser.spool_max_size = max(MultiPartParser.spool_max_size, policy.max_bytes)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        worker.close()
        people.close()

    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(title="enface", version=version("enface"), docs_url=None, redoc_url=None, lifespan=lifespan)
    # The guard checks the token; this only tells the OpenAPI description of it.
    described = [Depends(HTTPBearer(auto_error=False))] if policy.token else []
    app.include_router(make_router(model, worker, people), dependencies=described)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_middleware(Guard, policy=policy)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.exception_handler(EnfaceError)
    async def refuse(_: Request, error: Exception) -> JSONResponse:
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 422)
        return _problem(str(error).removeprefix(f"{gallery}: ").removeprefix(f"{model.pack.folder}: "), status)

    @app.exception_handler(RequestValidationError)
    async def refuse_values(_: Request, error: Exception) -> JSONResponse:
        faults = cast(RequestValidationError, error).errors()
        return _problem("; ".join(f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}" for fault in faults), 422)

    return app


def _problem(detail: str, status: int) -> JSONResponse:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)
