"""Prepared arrays, worked out once for a run and kept in its folder."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from enface.files import replacing


def job_name(*inputs: object) -> str:
    """A file name that changes whenever one of the job's inputs does."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def cached_arrays(stem: Path, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    path = stem.with_suffix(".npz")
    if not path.exists():
        arrays = compute()
        with replacing(path) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
    with np.load(path) as stored:
        return dict(stored)
