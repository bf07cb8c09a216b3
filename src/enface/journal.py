"""The scans that a batch has finished, on disk, so that a stopped command need not make them again."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path

import numpy as np

from enface.errors import ConfigError, NoFaceError, explain
from enface.scans import Face, Scan, Sighting, Span

_APPLICATION = int.from_bytes(b"enfj")
_SAVE_SECONDS = 2.0


class Journal:
    """The file is first made after a few seconds, so a short batch leaves no trace."""

    def __init__(self, path: Path, job: str, fields: Sequence[str]) -> None:
        """`job` names all that decides a scan; `fields` are the arrays of a sighting to keep."""
        self._path, self._job, self._fields = path, f"{job} {fields}", fields
        self._db: sqlite3.Connection | None = None
        self._unsaved: list[tuple[bytes, str, bytes]] = []
        self._saved_at = time.monotonic()
        if path.exists():
            with self._database():
                pass

    def has(self, source: Path) -> bool:
        return self._row("1", source) is not None

    def read(self, source: Path) -> Scan | None:
        if (row := self._row("record, arrays", source)) is None:
            return None
        record, offset = json.loads(row[0]), 0
        if "problem" in record:
            return Scan(str(source), error=NoFaceError(f"{source}{record['problem']}"))
        sightings = []
        for box, landmarks, score, prominence, span, turn, layouts in record["sightings"]:
            sighting = Sighting(Face(np.array(box), np.array(landmarks), score, prominence), span and Span(*span))
            sighting.turn = turn
            for name, (kind, shape) in zip(self._fields, layouts, strict=True):
                values = np.frombuffer(row[1], kind, int(np.prod(shape)), offset).reshape(shape)
                setattr(sighting, name, values.copy())
                offset += values.nbytes
            sightings.append(sighting)
        return Scan(str(source), sightings)

    def entry(self, source: Path, scan: Scan) -> tuple[bytes, str, bytes]:
        """What `add` takes, made while the scan is still whole."""
        rows, arrays = [], []
        for one in scan.sightings:
            kept = [getattr(one, name) for name in self._fields]
            face = one.face.box.tolist(), one.face.landmarks.tolist(), one.face.score, one.face.prominence
            rows.append([*face, one.span and astuple(one.span), one.turn, [(a.dtype.str, a.shape) for a in kept]])
            arrays += [values.tobytes() for values in kept]
        record = {"problem": str(scan.error).removeprefix(scan.name)} if scan.error else {"sightings": rows}
        return _stamp(source), json.dumps(record), b"".join(arrays)

    def add(self, entry: tuple[bytes, str, bytes]) -> None:
        self._unsaved.append(entry)
        if time.monotonic() - self._saved_at >= _SAVE_SECONDS:
            with self._database() as db, db:
                db.executemany("INSERT OR REPLACE INTO scans VALUES (?, ?, ?)", self._unsaved)
            self._unsaved, self._saved_at = [], time.monotonic()

    def discard(self) -> None:
        if self._db:
            self._db.close()
            self._path.unlink(missing_ok=True)

    def _row(self, columns: str, source: Path) -> tuple | None:
        if self._db is None:
            return None
        with self._database() as db:
            return db.execute(f"SELECT {columns} FROM scans WHERE stamp = ?", [_stamp(source)]).fetchone()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._db is None:
                self._db = self._open()
            yield self._db
        except sqlite3.Error as error:
            raise ConfigError(f"{self._path}: cannot keep the progress: {explain(error)}") from error

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch(0o600)
        db = sqlite3.connect(self._path)
        if self._path.stat().st_size and db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise sqlite3.DatabaseError("it is some other file")
        db.executescript(
            f"""PRAGMA page_size = 32768; PRAGMA application_id = {_APPLICATION};
            CREATE TABLE IF NOT EXISTS job (name TEXT);
            CREATE TABLE IF NOT EXISTS scans (stamp BLOB PRIMARY KEY, record TEXT, arrays BLOB);"""
        )
        if db.execute("SELECT name FROM job").fetchall() != [(self._job,)]:
            with db:
                db.execute("DELETE FROM scans")
                db.execute("DELETE FROM job")
                db.execute("INSERT INTO job VALUES (?)", [self._job])
        return db


def _stamp(source: Path) -> bytes:
    """Changes when the file does."""
    try:
        stat = source.stat()
    except OSError:
        return b""
    return os.fsencode(f"{stat.st_size} {stat.st_mtime_ns} {os.path.abspath(source)}")  # noqa: PTH100
