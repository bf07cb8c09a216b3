"""What a protocol is made of, and what comes out of it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from enface.arrays import Floats, Indices

_YAW_BANDS = ("0-15", "15-30", "30-45", "45-60", "60-90")


@dataclass(frozen=True)
class Sample:
    """One face: the main one in a photo, unless the protocol points to another."""

    source: Path | bytes
    person: str | None = None
    box: tuple[float, ...] | None = None
    """x1, y1, x2, y2."""
    landmarks: tuple[float, ...] | None = None
    """Five x, y pairs, flat. With these there is no detection."""


@dataclass(frozen=True)
class Features:
    """What one mode made of every sample."""

    vectors: Floats
    """(N, D) unit rows; zero where no face was found."""
    yaws: Floats
    """(N,) estimated degrees; NaN where no face was found."""
    qualities: Floats

    def yaw_bands(self, *rows: Indices) -> list[str]:
        """A label for the most turned face among each column of sample rows."""
        yaws = np.abs(self.yaws[np.stack(rows)]).max(axis=0)
        return ["no face" if np.isnan(yaw) else _YAW_BANDS[min(int(yaw // 15), 4)] for yaw in yaws]


@dataclass(frozen=True)
class Mistake:
    samples: tuple[int, int]
    caption: str


@dataclass
class Result:
    protocol: str
    figures: dict[str, float]
    """In percent."""
    counts: dict[str, int]
    breakdowns: dict[str, dict[str, tuple[float, int]]] = field(default_factory=dict)
    """By factor and its value: percent right, and out of how many."""
    roc: tuple[Floats, Floats] | None = None
    cmc: Floats | None = None
    mistakes: list[Mistake] = field(default_factory=list)
    spreads: dict[str, float] = field(default_factory=dict)
    """Standard deviations of figures, over folds or splits."""
    mode: str = ""


class Trial(Protocol):
    def run(self, features: Features) -> Result: ...


@dataclass(frozen=True)
class Published:
    protocol: str
    method: str
    figures: dict[str, float]


@dataclass(frozen=True)
class Benchmark:
    name: str
    samples: list[Sample]
    trials: Sequence[Trial]
    """Those whose results name the same protocol are splits of it, and are averaged."""
    options: dict[str, object] = field(default_factory=dict)
    published: Sequence[Published] = ()
    aligned: bool = False


class Numbering(dict):
    """Gives each new key the next number, so that a photo in many pairs is embedded once."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self)
        return self[key]

    def of(self, keys: Iterable[Hashable]) -> Indices:
        return np.array([self[key] for key in keys], int)


def break_down(right: Indices, labels: Sequence[str]) -> dict[str, tuple[float, int]]:
    """Percent right and the count for each label that is not empty, with numbers in numeric order."""
    values, groups, counts = np.unique(np.array(labels, str), return_inverse=True, return_counts=True)
    shares = 100 * np.bincount(groups, right) / counts
    rows = {
        str(value): (float(share), int(count))
        for value, share, count in zip(values, shares, counts, strict=True)
        if value
    }
    return dict(sorted(rows.items(), key=lambda row: _natural(row[0])))


def average_splits(splits: list[Result]) -> Result:
    """Mean figures and summed counts. Curves and mistakes are the first split's."""
    merged = splits[0]
    if len(splits) > 1:
        columns = {name: [split.figures[name] for split in splits if name in split.figures] for name in merged.figures}
        merged.figures = {name: float(np.mean(values)) for name, values in columns.items()}
        merged.spreads = {name: float(np.std(values)) for name, values in columns.items()}
        merged.counts = {name: sum(split.counts[name] for split in splits) for name in merged.counts} | {
            "splits": len(splits)
        }
        for factor, cells in merged.breakdowns.items():
            for split in splits[1:]:
                for label, (share, count) in split.breakdowns[factor].items():
                    earlier, total = cells.get(label, (0.0, 0))
                    cells[label] = (earlier * total + share * count) / (total + count), total + count
    return merged


def _natural(label: str) -> tuple[float, str]:
    try:
        return float(label), label
    except ValueError:
        return np.inf, label
