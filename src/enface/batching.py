"""Work in batches on several threads, in order and in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

BATCH = 8  # Larger batches leave the processor's cache and run no faster.


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def batches[Item](items: Iterable[Item], size: int = BATCH) -> Iterator[list[Item]]:
    return map(list, batched(items, size, strict=False))


def map_each[Item, Result](work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if threads == 1 or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def map_batches[Item, Result](
    work: Callable[[list[Item]], list[Result]], items: Iterable[Item], threads: int, size: int = BATCH
) -> Iterator[Result]:
    """`work` over batches of at most `size` items, on threads."""
    if isinstance(items, Sequence):
        size = min(size, max(1, -(-len(items) // threads)))
        if 0 < len(items) <= size:
            yield from work(list(items))
            return
    with ThreadPoolExecutor(threads) as pool:
        for results in pool.map(work, batches(items, size), buffersize=2 * threads):
            yield from results
