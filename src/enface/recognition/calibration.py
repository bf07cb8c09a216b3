"""Fitting thresholds to labelled faces, and counting the errors that they leave."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from enface.arrays import Floats, Indices
from enface.errors import ConfigError
from enface.models.specs import Thresholds
from enface.recognition.thresholds import Bar
from enface.scans import Sighting

MAX_FACES = 5000
"""Pairs grow with the square of this, and already measure a rate of one in a million."""
_RATES = (0.3, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_FEWEST_ERRORS = 5  # A rate that so few false matches would show is left to extrapolation.
_FEWEST_PAIRS = 500


@dataclass(frozen=True)
class Errors:
    group: str
    people: int
    genuine_pairs: int
    impostor_pairs: int
    false_match_rate: float | None
    false_non_match_rate: float | None


@dataclass(frozen=True)
class LabelledFaces:
    signatures: Floats
    """(N, D) unit rows."""
    turns: Floats
    people: Indices
    """(N,) a label a person."""

    @classmethod
    def of(cls, sightings: Sequence[Sighting], people: Sequence[object]) -> LabelledFaces:
        signatures, turns = (
            np.array([one.signature for one in sightings]),
            np.array([one.turn for one in sightings]),
        )
        return cls(signatures, turns, np.unique(np.array(people, str), return_inverse=True)[1])

    def __getitem__(self, rows: Indices) -> LabelledFaces:
        return LabelledFaces(self.signatures[rows], self.turns[rows], self.people[rows])

    def pairs(self) -> tuple[Floats, Indices, Indices]:
        """(N, N) scores, then masks that hold each genuine and each impostor pair once."""
        same, once = self.people[:, None] == self.people, np.tri(len(self.people), k=-1, dtype=bool)
        return self.signatures @ self.signatures.T, once & same, once & ~same


def fit_thresholds(faces: LabelledFaces) -> Thresholds:
    scores, _, impostors = faces.pairs()
    if impostors.sum() < _FEWEST_PAIRS:
        raise ConfigError(
            f"calibration needs {_FEWEST_PAIRS} pairs of different people, about 35 photos; got {impostors.sum()}"
        )
    turned = (faces.turns > 0.5).astype(np.int8)
    kinds = turned[:, None] + turned
    # A pairing that is too rare to measure takes the curve of all pairs.
    masks = [mask if (mask := impostors & (kinds == kind)).sum() >= _FEWEST_PAIRS else impostors for kind in range(3)]
    frontal, mixed, both = (_curve(scores[mask]) for mask in masks)
    return Thresholds(frontal=frontal, mixed=mixed, turned=both)


def count_errors(faces: LabelledFaces, bar: Bar, group: str) -> Errors:
    scores, genuine, impostors = faces.pairs()
    turns = faces.turns.astype(np.float32)
    accepted = scores >= bar.between(turns[:, None], turns)
    return Errors(
        group,
        len(set(faces.people)),
        int(genuine.sum()),
        int(impostors.sum()),
        float(accepted[impostors].mean()) if impostors.any() else None,
        float(1 - accepted[genuine].mean()) if genuine.any() else None,
    )


def _curve(impostor_scores: Floats) -> dict[float, float]:
    rates = [rate for rate in _RATES if rate * len(impostor_scores) >= _FEWEST_ERRORS]
    scores = np.quantile(impostor_scores, 1 - np.array(rates), method="higher")
    return {rate: round(float(score), 5) for rate, score in zip(rates, scores, strict=True)}
