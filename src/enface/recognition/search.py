"""Finding a face among people's templates."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from enface.arrays import Floats, Indices
from enface.errors import ConfigError
from enface.models.encoder import unit_rows
from enface.recognition.thresholds import Bar
from enface.scans import Face, Sighting, Span


@dataclass(frozen=True)
class Candidate:
    name: str
    score: float


@dataclass(frozen=True)
class Identity:
    face: Face
    name: str | None
    """None when the best candidate is below the threshold."""
    score: float | None
    threshold: float | None
    """The best candidate's. Both are None for an empty gallery."""
    candidates: list[Candidate]
    """The nearest people, best first, whether or not they pass."""
    span: Span | None = None

    def as_record(self) -> dict[str, Any]:
        """For JSON. Its `score` is the match's, not the detector's."""
        verdict = {"name": self.name, "score": self.score, "threshold": self.threshold}
        return self.face.as_record() | verdict | {"candidates": list(map(asdict, self.candidates))}


def best_rows(scores: Floats, top: int) -> Indices:
    if top < 1:
        raise ConfigError(f"top is at least 1, got {top}")
    top = min(top, len(scores))
    rows = np.argpartition(scores, -top)[-top:] if top > 1 else scores.argmax(0, keepdims=True)
    return rows[np.argsort(-scores[rows], kind="stable")]


@dataclass(frozen=True)
class Templates:
    names: list[str]
    signatures: Floats
    """(people, D) unit rows."""
    turns: Floats

    @classmethod
    def pooled(cls, names: Sequence[str], signatures: Sequence[Floats], qualities: Floats, turns: Floats) -> Templates:
        """One template a name: the mean of its faces, weighted by their quality."""
        numbers: dict[str, int] = {}
        people = np.array([numbers.setdefault(name, len(numbers)) for name in names], int)
        sums = np.zeros((len(numbers), len(signatures[0]) if numbers else 0), np.float32)
        for person, signature, quality in zip(people.tolist(), signatures, qualities.tolist(), strict=True):
            sums[person] += quality * signature
        return cls(
            list(numbers),
            unit_rows(sums),
            np.bincount(people, qualities * turns) / np.bincount(people, qualities),
        )

    def search(self, sightings: Sequence[Sighting], bar: Bar, top: int) -> list[Identity]:
        return [self._identify(sighting, bar, top) for sighting in sightings]

    def _identify(self, sighting: Sighting, bar: Bar, top: int) -> Identity:
        if not self.names:
            return Identity(sighting.face, None, None, None, [], sighting.span)
        scores = self.signatures @ sighting.signature
        nearest = best_rows(scores, top)
        candidates = [Candidate(self.names[row], float(scores[row])) for row in nearest]
        best, threshold = candidates[0], float(bar.between(sighting.turn, self.turns[nearest[0]]))
        name = best.name if best.score >= threshold else None
        return Identity(sighting.face, name, best.score, threshold, candidates, sighting.span)
