"""The gallery's SQLite file. Every change is one transaction, on disk before it is acknowledged."""

import os
import sqlite3
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from enface.arrays import Floats
from enface.errors import GalleryError, UnknownPersonError, explain

FORMAT_VERSION = 1
MAX_NAME_LENGTH = 200
_APPLICATION_ID = int.from_bytes(b"enfa")
_WAIT_SECONDS = 120
_SCHEMA = (
    "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL, key TEXT NOT NULL UNIQUE)",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        photo_hash TEXT NOT NULL, face_number INTEGER NOT NULL, quality REAL NOT NULL, turn REAL NOT NULL,
        UNIQUE (photo_hash, face_number))""",
    "CREATE INDEX faces_by_person ON faces (person)",
    "CREATE TABLE heads (face INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE, jpeg BLOB NOT NULL)",
    "CREATE TABLE encoders (id INTEGER PRIMARY KEY, fingerprint TEXT NOT NULL UNIQUE)",
    """CREATE TABLE signatures (
        face INTEGER NOT NULL REFERENCES faces ON DELETE CASCADE, encoder INTEGER NOT NULL REFERENCES encoders,
        vector BLOB NOT NULL, PRIMARY KEY (face, encoder))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


@dataclass(frozen=True)
class Entry:
    """One enrolled face."""

    name: str
    photo_hash: str
    face_number: int
    quality: float
    turn: float
    head: bytes
    signature: Floats


@dataclass(frozen=True)
class Row:
    face: int
    name: str
    quality: float
    turn: float
    signature: Floats | None
    """None if the encoder asked for has not seen this face."""


def clean_name(name: str) -> str:
    cleaned = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(cleaned) <= MAX_NAME_LENGTH or any(
        unicodedata.category(letter) in ("Cc", "Cs") for letter in cleaned
    ):
        raise GalleryError(f"{name[:40]!r}: a name has 1 to {MAX_NAME_LENGTH} printable characters")
    return cleaned


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or how an accent is encoded."""
    return clean_name(name).casefold()


class GalleryFile:
    def __init__(self, path: Path, create: bool) -> None:
        self.path, self._lock = path, threading.RLock()
        if not create and not path.exists():
            raise GalleryError(f"{path}: no such gallery; `enface gallery add` makes one")
        with self._guarded():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o600)  # It will hold faces.
            self._db = sqlite3.connect(
                path.absolute(), timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
        except GalleryError:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def revision(self) -> tuple[int, int]:
        """Changes whenever this or any other process changes the file."""
        with self._guarded():
            return self._db.execute("PRAGMA data_version").fetchone()[0], self._db.total_changes

    def people(self) -> dict[str, int]:
        with self._guarded():
            query = "SELECT name, count(*) FROM people JOIN faces ON person = people.id GROUP BY key ORDER BY key"
            return dict(self._db.execute(query))

    def owner(self, photo_hash: str, face_number: int) -> str | None:
        """Whose face this is, if it is enrolled."""
        with self._guarded():
            query = "SELECT name FROM faces JOIN people ON person = people.id WHERE photo_hash = ? AND face_number = ?"
            return next((name for (name,) in self._db.execute(query, (photo_hash, face_number)).fetchall()), None)

    def insert(self, entries: Iterable[Entry], fingerprint: str | None) -> list[str | None]:
        """Store the entries, all or none. Gives each one's earlier owner, or None where it is new."""
        owners = []
        with self._writing() as db:
            encoder = self._encoder(fingerprint) if fingerprint else None
            for entry in entries:
                owners.append(self.owner(entry.photo_hash, entry.face_number))
                if owners[-1] is None:
                    key = name_key(entry.name)
                    db.execute(
                        "INSERT OR IGNORE INTO people (name, key) VALUES (?, ?)",
                        (clean_name(entry.name), key),
                    )
                    face = db.execute(
                        "INSERT INTO faces SELECT NULL, id, ?, ?, ?, ? FROM people WHERE key = ?",
                        (entry.photo_hash, entry.face_number, entry.quality, entry.turn, key),
                    ).lastrowid
                    db.execute("INSERT INTO heads VALUES (?, ?)", (face, entry.head))
                    if encoder:
                        db.execute("INSERT INTO signatures VALUES (?, ?, ?)", (face, encoder, _blob(entry.signature)))
        return owners

    def rows(self, fingerprint: str) -> list[Row]:
        query = """SELECT faces.id, name, quality, turn, vector FROM faces JOIN people ON person = people.id
            LEFT JOIN signatures ON face = faces.id AND encoder = (SELECT id FROM encoders WHERE fingerprint = ?)"""
        with self._guarded():
            return [
                Row(face, name, quality, turn, None if vector is None else np.frombuffer(vector, "<f4"))
                for face, name, quality, turn, vector in self._db.execute(query, (fingerprint,))
            ]

    def head(self, face: int) -> bytes | None:
        with self._guarded():
            return next(
                (jpeg for (jpeg,) in self._db.execute("SELECT jpeg FROM heads WHERE face = ?", (face,)).fetchall()),
                None,
            )

    def store_signatures(self, signatures: dict[int, Floats], fingerprint: str) -> None:
        with self._writing() as db:
            encoder = self._encoder(fingerprint)
            rows = [(encoder, _blob(signature), face) for face, signature in signatures.items()]
            db.executemany("INSERT OR IGNORE INTO signatures SELECT id, ?, ? FROM faces WHERE id = ?", rows)

    def rename(self, old: str, new: str) -> None:
        with self._writing() as db:
            person = self._person(old)
            if db.execute("SELECT 1 FROM people WHERE key = ? AND id != ?", (name_key(new), person)).fetchall():
                raise GalleryError(f"{self.path}: someone else is already named {new}")
            db.execute("UPDATE people SET name = ?, key = ? WHERE id = ?", (clean_name(new), name_key(new), person))

    def remove(self, name: str) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM people WHERE id = ?", (self._person(name),))
        try:
            with self._guarded():
                # Deleted rows are zeroed, but SQLite can leave older copies of them in pages that it has split.
                self._db.execute("VACUUM")
        except GalleryError as error:
            raise GalleryError(f"{error}. {name} is removed, but traces may stay until the next removal") from error

    def _prepare(self) -> None:
        with self._guarded():
            # A rollback journal, not a write-ahead log: the gallery stays one file, and no log keeps erased faces.
            for setting in (
                "foreign_keys = ON",
                "secure_delete = ON",
                "synchronous = EXTRA",
                "trusted_schema = OFF",
            ):
                self._db.execute(f"PRAGMA {setting}")
            if self._identity() == (0, 0, 0):
                with self._writing() as db:
                    for statement in _SCHEMA if self._identity() == (0, 0, 0) else ():
                        db.execute(statement)
            application, version, _ = self._identity()
        if application != _APPLICATION_ID:
            raise GalleryError(f"{self.path}: not an enface gallery")
        if version > FORMAT_VERSION:
            raise GalleryError(f"{self.path}: format version {version} needs a newer enface")

    def _identity(self) -> tuple[int, int, int]:
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        return self._db.execute(query).fetchall()[0]

    def _person(self, name: str) -> int:
        for (person,) in self._db.execute("SELECT id FROM people WHERE key = ?", (name_key(name),)).fetchall():
            return person
        raise UnknownPersonError(f"{self.path}: nobody is named {name}")

    def _encoder(self, fingerprint: str) -> int:
        self._db.execute("INSERT OR IGNORE INTO encoders (fingerprint) VALUES (?)", (fingerprint,))
        return self._db.execute("SELECT id FROM encoders WHERE fingerprint = ?", (fingerprint,)).fetchall()[0][0]

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._guarded(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise GalleryError(f"{os.fspath(self.path)}: {explain(error)}") from error


def _blob(signature: Floats) -> bytes:
    return signature.astype("<f4").tobytes()
