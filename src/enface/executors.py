"""Other processes and other machines, each as a standard `concurrent.futures.Executor`."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from enface.errors import ConfigError, EnfaceError, explain
from enface.extras import needs_extra

_CONNECT_SECONDS = 10
_LEAST_CLUSTER_SLOTS = 32  # A cluster may grow after the job starts.
_WORKER_DIED = "a worker died, perhaps for want of memory; the same command resumes"


@contextmanager
def local_processes(count: int) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many tasks it runs at once."""
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    try:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent) as pool:
            yield pool, count
    except BrokenProcessPool as error:
        raise EnfaceError(_WORKER_DIED) from error


@contextmanager
def dask_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many tasks to keep it fed with. Dask hands a dead worker's tasks to another."""
    with needs_extra("dask"):
        from distributed import Client, KilledWorker
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"--scheduler {address}: {explain(error)}") from error
    try:
        with client:
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), _LEAST_CLUSTER_SLOTS)
    except KilledWorker as error:
        raise EnfaceError(_WORKER_DIED) from error


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it: a pool's workers would outlive a killed one."""
    import multiprocessing

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
