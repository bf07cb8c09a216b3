"""Work in batches on several threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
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


def map_each(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if threads == 1 or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def map_batches(
    work: Callable[[list[Item]], list[Result]], items: Iterable[Item], threads: int, size: int = BATCH
) -> Iterator[Result]:
    """`work` over batches of at most `size` items, on threads."""
    if isinstance(items, Sequence):
        size = min(size, max(1, -(-len(items) // threads)))
        if 0 < len(items) <= size:
            yield from work(list(items))
            return
    with ThreadPoolExecutor(threads) as pool:
        for results in map_ahead(pool, work, batches(items, size), 2 * threads):
            yield from results


def map_ahead(
    executor: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `executor.map`, but reading only so far `ahead` of the results."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
