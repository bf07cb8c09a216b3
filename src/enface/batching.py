"""Work in batches on several threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCH = 8  # Larger batches leave the processor's cache and run no faster.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(items: Iterable[Item], size: int = BATCH) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def map_batches(
    work: Callable[[list[Item]], list[Result]], items: Iterable[Item], threads: int, size: int = BATCH
) -> Iterator[Result]:
    """`work` over batches of at most `size` items, reading only a little ahead."""
    if isinstance(items, Sequence):
        size = min(size, max(1, -(-len(items) // threads)))
        if 0 < len(items) <= size:
            yield from work(list(items))
            return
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
