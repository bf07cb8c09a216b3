"""Hashing and reading files, and replacing them so that a kill never leaves half of one."""

import hashlib
import io
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

MAX_TEXT_BYTES = 512 * 2**20


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def open_text(path: Path) -> TextIO:
    """UTF-8 or UTF-16, with or without a byte-order mark."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"larger than the limit of {MAX_TEXT_BYTES // 2**20} MB")
    file = path.open("rb")
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)))


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block ends without error.

    `durable` also survives a power cut, at the price of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
