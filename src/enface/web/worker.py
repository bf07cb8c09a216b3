"""Inference off the event loop. Photos that wait together are scanned as one batch."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from enface.batching import BATCH
from enface.errors import PhotoError
from enface.media.photos import Upload
from enface.pipeline import Pipeline, Stage
from enface.scans import Scan


@dataclass(eq=False)
class _Job:
    photo: Upload
    request: tuple[Stage, int | None, bool]
    finish: Callable[[Scan], Any]
    future: Future[Any]


class Worker:
    def __init__(self, model: Pipeline) -> None:
        self._model, self._threads = model, ThreadPoolExecutor(model.threads)
        self._waiting: list[_Job] = []
        self._turns = 0  # Calls of `_take_a_batch` that have yet to start.
        self._in_progress = 0
        self._lock = threading.Lock()

    async def call[Result](self, function: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._threads.submit(function))

    async def scan[Result](
        self, photo: Upload, stage: Stage, face: int | None, aligned: bool, finish: Callable[[Scan], Result]
    ) -> Result:
        """`finish` runs on the same thread as the scan. An unreadable photo raises."""
        job = _Job(photo, (stage, face, aligned), finish, Future())
        job.future.set_running_or_notify_cancel()
        self._in_progress += 1
        with self._lock:
            self._waiting.append(job)
            # A turn takes several jobs, so with one for each the spare turns would pile up under steady load.
            if self._turns < len(self._waiting):
                self._turns += 1
                self._threads.submit(self._take_a_batch)
        try:
            return await asyncio.wrap_future(job.future)
        finally:
            self._in_progress -= 1

    def close(self) -> None:
        self._threads.shutdown()

    def _take_a_batch(self) -> None:
        with self._lock:
            self._turns -= 1
            alike = [job for job in self._waiting if job.request == self._waiting[0].request]
            batch = alike[: min(BATCH, -(-len(alike) // self._model.threads))]
            self._waiting = [job for job in self._waiting if job not in batch]
        if batch:
            self._run(batch)

    def _run(self, batch: list[_Job]) -> None:
        try:
            threads = self._model.threads if self._in_progress == 1 else 1
            scans = self._model.scan_batch([job.photo for job in batch], *batch[0].request, threads)
            for job, scan in zip(batch, scans, strict=True):
                if isinstance(scan.error, PhotoError):
                    job.future.set_exception(scan.error)
                else:
                    job.future.set_result(job.finish(scan))
        except Exception as error:  # Every request must get an answer, and only the one at fault this error.
            for job in [job for job in batch if not job.future.done()]:
                if len(batch) == 1:
                    job.future.set_exception(error)
                else:
                    self._run([job])
