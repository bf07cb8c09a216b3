"""Verification and identification figures, as shares in 0..1. A score at or above a threshold is accepted."""

import numpy as np

from enface.arrays import Floats, Indices


def roc(scores: Floats, same: Indices) -> tuple[Floats, Floats, Floats]:
    """False and true accept rates at every distinct threshold, and those thresholds, from strictest to loosest."""
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    last_of_tie = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
    true = np.append(0, np.cumsum(same[order])[last_of_tie])
    false = np.append(0, last_of_tie + 1) - true
    return false / max(false[-1], 1), true / max(true[-1], 1), np.concatenate([[np.inf], ranked[last_of_tie]])


def area_under(far: Floats, tar: Floats) -> float:
    return float(np.trapezoid(tar, far))


def equal_error_rate(far: Floats, tar: Floats) -> float:
    """Where the curve crosses false accepts = false rejects."""
    return float(np.interp(1, far + tar, far))


def rate_at(far: Floats, tar: Floats, limit: float) -> float:
    """The best true rate of any threshold whose false rate is within `limit`."""
    return float(tar[np.searchsorted(far, limit * (1 + 1e-9), side="right") - 1])


def best_threshold(scores: Floats, same: Indices) -> float:
    """Halfway between the two scores that split these pairs with the fewest errors."""
    far, tar, thresholds = roc(scores, same)
    best = int(np.argmax(tar * same.sum() - far * (~same).sum()))
    below = thresholds[best + 1] if best + 1 < len(thresholds) else thresholds[best]
    return float((thresholds[best] + below) / 2)


def cross_validated(scores: Floats, same: Indices, folds: Indices) -> Indices:
    """(N,) whether each pair is judged rightly by the threshold that is best for the other folds."""
    right = np.zeros(len(scores), bool)
    for fold in np.unique(folds):
        if not (held := folds == fold).all():
            right[held] = (scores[held] >= best_threshold(scores[~held], same[~held])) == same[held]
    return right


def mate_ranks(scores: Floats, mated: Indices) -> Floats:
    """For (probes, gallery) scores and booleans: each probe's best mate's rank from 1. Ties count against it."""
    best = np.where(mated, scores, -np.inf).max(axis=1, keepdims=True)
    ranks = 1 + ((scores >= best) & ~mated).sum(axis=1)
    return np.where(np.isfinite(best[:, 0]), ranks, np.inf)


def open_set_rate(ranks: Floats, top_scores: Floats, stranger_scores: Floats, limit: float) -> float:
    """The share of mated probes that rank first above the score that at most `limit` of strangers' searches pass."""
    threshold = np.sort(stranger_scores)[::-1][int(limit * len(stranger_scores) * (1 + 1e-9))]
    return float(np.mean((ranks == 1) & (top_scores > threshold)))
