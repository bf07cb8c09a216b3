"""The score that two strangers reach no more often than a stated false-match rate."""

from statistics import NormalDist

import numpy as np

from enface.arrays import Floats
from enface.errors import ConfigError, PackError
from enface.models.specs import Thresholds
from enface.pipeline import Pipeline

DEFAULT_FAR = 1e-3
_FREE_COMPARISONS = 3
_HIGHEST = 0.999


class Bar:
    """The threshold at one false-match rate, for any two poses.

    Profiles look more alike to a recogniser than fronts do, so each pairing has its own.
    """

    def __init__(self, frontal: float, mixed: float, turned: float) -> None:
        self.frontal, self.mixed, self.turned = frontal, mixed, turned

    @classmethod
    def at(cls, thresholds: Thresholds, far: float) -> Bar:
        check_rate(far)
        return cls(*(_score_at(curve, far) for curve in (thresholds.frontal, thresholds.mixed, thresholds.turned)))

    def between(self, turn: Floats | float, other: Floats | float) -> Floats:
        """For faces with these `Sighting.turn` values, which broadcast."""
        facing_front = self.frontal + (self.mixed - self.frontal) * turn
        facing_profile = self.mixed + (self.turned - self.mixed) * turn
        return np.asarray(facing_front + (facing_profile - facing_front) * other)


def bar_for(pipeline: Pipeline, far: float, threshold: float | None = None) -> Bar:
    """From the pack's calibration for this recogniser and mode, unless a fixed `threshold` is given."""
    if threshold is not None:
        if not -1 <= threshold <= 1:
            raise ConfigError(f"a threshold is a cosine, between -1 and 1; got {threshold}")
        return Bar(threshold, threshold, threshold)
    thresholds = pipeline.pack.manifest.thresholds.get(pipeline.matcher)
    if thresholds is None:
        raise PackError(
            f"{pipeline.pack.folder}: has no thresholds for this recogniser in {pipeline.mode} mode. Fit them with "
            "`enface calibrate DIR -o PACK` and use that --pack, or give a --threshold"
        )
    return Bar.at(thresholds, far)


def check_rate(far: float) -> None:
    if not 0 < far < 1:
        raise ConfigError(f"a false-match rate lies between 0 and 1, such as 1e-3; got {far}")


def search_rate(far: float, people: int) -> float:
    """The rate for one comparison, such that a search of any size names a stranger about 3 x `far` of the time."""
    check_rate(far)
    return far * min(1, _FREE_COMPARISONS / max(people, 1))


def _score_at(curve: dict[float, float], far: float) -> float:
    """Linear in standard deviations of a normal tail, between the measured rates and beyond them."""
    rates = sorted(curve, reverse=True)
    deviations, scores = [-NormalDist().inv_cdf(rate) for rate in rates], [curve[rate] for rate in rates]
    wanted = -NormalDist().inv_cdf(far)
    anchor = max(len(rates) - 3, 0)  # Two decades back, since the last point alone is noisy.
    slope = (scores[-1] - scores[anchor]) / (deviations[-1] - deviations[anchor])
    beyond = max(wanted - deviations[-1], 0) + min(wanted - deviations[0], 0)
    return min(float(np.interp(wanted, deviations, scores)) + slope * beyond, _HIGHEST)
