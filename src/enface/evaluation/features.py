"""Embedding a benchmark's samples, with a cache that is keyed by content and by model."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from enface.arrays import Floats, Pixels
from enface.batching import batches, map_batches
from enface.errors import ConfigError, PhotoError, explain
from enface.evaluation.benchmark import Features, Sample
from enface.files import sha256_of
from enface.geometry import box_sizes, overlap
from enface.media.photos import read_photo
from enface.models.encoder import unit_rows
from enface.pipeline import Pipeline
from enface.scans import Face, Sighting

log = logging.getLogger(__name__)

Progress = Callable[[Iterable[Any], int], Iterable[Any]]
_NO_FACE = np.array([np.nan, 0], np.float32)


def extract_features(
    model: Pipeline, samples: Sequence[Sample], aligned: bool, cache: Path, progress: Progress
) -> tuple[dict[str, Features], int]:
    """Features by mode, and the number of unreadable files. A `fused` model gives all three modes in one pass."""
    model.warm_up("embed", aligned)
    table, unreadable = np.zeros((len(samples), 2), np.float32), 0
    try:
        with closing(sqlite3.connect(cache, timeout=120)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB NOT NULL)")
            for number, row in enumerate(progress(_rows(model, samples, aligned, db), len(samples))):
                unreadable += row is None
                row = _NO_FACE if row is None else row
                if len(row) > table.shape[1]:
                    table = np.pad(table, [(0, 0), (0, len(row) - 2)])
                table[number, : len(row)] = row
    except sqlite3.Error as error:
        raise ConfigError(f"{cache}: {explain(error)}; it is only a cache, and can be deleted") from error
    if table.shape[1] == 2:
        raise ConfigError(f"no face in any of {len(samples)} photos; ready-cut faces need --aligned")
    whole = Features(table[:, 2:], table[:, 0], table[:, 1])
    if model.mode != "fused":
        return {model.mode: whole}, unreadable
    raw, normalized = (replace(whole, vectors=unit_rows(half)) for half in np.hsplit(whole.vectors, 2))
    return {"raw": raw, "normalized": normalized, "fused": whole}, unreadable


def locate_sample(model: Pipeline, image: Pixels, sample: Sample, aligned: bool) -> Face | None:
    if sample.landmarks:
        landmarks = np.reshape(sample.landmarks, (5, 2))
        return Face(np.concatenate([landmarks.min(axis=0), landmarks.max(axis=0)]), landmarks, 1.0)
    if sample.box is None or aligned:
        return next(iter(model.locate(image, 1, aligned)), None)
    box = np.array(sample.box)
    left, top, right, bottom = (box + 0.4 * box_sizes(box) * np.array([-1, -1, 1, 1])).clip(0).astype(int)
    region, corner = image[top:bottom, left:right], np.array([left, top])
    for face in model.locate(region, None) if region.size else []:
        moved = replace(face, box=face.box + np.tile(corner, 2), landmarks=face.landmarks + corner)
        if overlap(box, moved.box[None])[0] > 0.5:
            return moved
    return None


def _rows(model: Pipeline, samples: Sequence[Sample], aligned: bool, db: sqlite3.Connection) -> Iterator[Floats | None]:
    """For each sample: yaw, quality, then its signature if it has a face. None if it cannot be read."""
    manifest = model.pack.manifest
    # An 8-bit twin shares its original's fingerprint, but not its exact answers.
    setting = (model.fingerprint, manifest.detector, manifest.scout, manifest.encoder, model.pack.device, aligned)
    for chunk in batches(samples, 256):
        keys = [_key(sample, setting) for sample in chunk]
        stored = db.execute(f"SELECT key, row FROM features WHERE key IN ({','.join('?' * len(keys))})", keys)
        rows: dict[bytes, Floats | None] = {key: np.frombuffer(row, np.float32) for key, row in stored}
        new = {key: sample for key, sample in zip(keys, chunk, strict=True) if key not in rows}
        computed = dict(
            zip(
                new,
                map_batches(partial(_embed, model, aligned), list(new.values()), model.threads),
                strict=True,
            )
        )
        with db:
            fresh = [(key, row.tobytes()) for key, row in computed.items() if row is not None]
            db.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", fresh)
        rows |= computed
        yield from (rows[key] for key in keys)


def _key(sample: Sample, setting: object) -> bytes:
    try:
        content = (
            sha256_of(sample.source) if isinstance(sample.source, Path) else hashlib.sha256(sample.source).hexdigest()
        )
    except OSError:
        content = str(sample.source)  # Reading it will fail again, and say why.
    return hashlib.sha256(repr((content, sample.box, sample.landmarks, setting)).encode()).digest()


def _embed(model: Pipeline, aligned: bool, samples: list[Sample]) -> list[Floats | None]:
    cuts, outcomes = [], list[Sighting | Floats | None]()
    for sample in samples:
        try:
            image = read_photo(sample.source)
        except PhotoError as error:
            log.warning("%s", error)
            outcomes.append(None)
            continue
        if face := locate_sample(model, image, sample, aligned):
            cuts.append(model.cut(image, face, "embed"))
        outcomes.append(cuts[-1][0] if face else _NO_FACE)
    model.describe(cuts, "embed")
    return [
        np.concatenate([[one.face.yaw, one.quality], one.signature], dtype=np.float32)
        if isinstance(one, Sighting)
        else one
        for one in outcomes
    ]
