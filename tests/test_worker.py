import asyncio
import time
from types import SimpleNamespace

import pytest

pytest.importorskip("fastapi")

from enface.scans import Scan
from enface.web.worker import Worker


def test_steady_load_builds_no_backlog_for_other_work_to_wait_behind():
    batches = []

    def scan_batch(photos, *_):
        time.sleep(0.001)
        batches.append(len(photos))
        return [Scan(photo) for photo in photos]

    async def load():
        worker, finished = Worker(SimpleNamespace(threads=1, scan_batch=scan_batch)), asyncio.Event()

        async def client(name):
            while not finished.is_set():
                assert await worker.scan(name, "detect", 1, False, lambda scan: scan.name) == name

        clients = asyncio.gather(*(client(str(number)) for number in range(16)))
        while len(batches) < 100:
            await asyncio.sleep(0.01)
        before = len(batches)
        waited = await worker.call(lambda: len(batches)) - before
        finished.set()
        await clients
        worker.close()
        return waited

    assert asyncio.run(load()) <= 2 * 16
    assert max(batches) > 1
