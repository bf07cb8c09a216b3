"""Pooling several sightings of one person by their quality."""

from collections.abc import Iterable
from dataclasses import replace

from enface.arrays import Floats
from enface.models.encoder import unit_rows
from enface.scans import Sighting

_DIRECTIONS = ("embedding", "signature")


class Pool:
    """Running sums, so that a track of any length takes the same memory."""

    def __init__(self, first: Sighting) -> None:
        self.best, self.count = first, 0
        self._weight = self._turn = self._prominence = 0.0
        self._sums = {name: 0 * getattr(first, name) for name in (*_DIRECTIONS, "appearance") if hasattr(first, name)}
        self.add(first)

    def add(self, sighting: Sighting) -> None:
        self.best = max(self.best, sighting, key=lambda one: one.quality)
        self.count += 1
        self._weight += sighting.quality
        self._turn += sighting.quality * sighting.turn
        self._prominence += sighting.face.prominence
        for name, total in self._sums.items():
            total += sighting.quality * getattr(sighting, name)

    @property
    def embedding(self) -> Floats:
        return unit_rows(self._sums["embedding"])

    def result(self) -> Sighting:
        """A sighting with the best member's face and head, and everyone's mean values."""
        pooled = Sighting(replace(self.best.face, prominence=self._prominence), self.best.span)
        pooled.head, pooled.quality, pooled.turn = (
            self.best.head,
            self.best.quality,
            self._turn / self._weight,
        )
        for name, total in self._sums.items():
            setattr(pooled, name, unit_rows(total) if name in _DIRECTIONS else total / self._weight)
        return pooled


def pool(sightings: Iterable[Sighting]) -> Sighting | None:
    remaining = iter(sightings)
    if (first := next(remaining, None)) is None:
        return None
    members = Pool(first)
    for sighting in remaining:
        members.add(sighting)
    return members.result()
