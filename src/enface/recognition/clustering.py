"""Grouping unlabelled faces by person."""

import numpy as np

from enface.arrays import Floats, Indices
from enface.recognition.thresholds import Bar

CLUSTER_FAR = 3e-3
"""Looser than for one pair, since a group is judged on the mean of many."""
_SCORES_AT_ONCE = 4_000_000


def cluster_faces(signatures: Floats, turns: Floats, bar: Bar) -> Indices:
    """(N,) group numbers from 0, largest group first, for (N, D) unit signatures and their (N,) turns.

    This is average linkage: two groups join while their faces' mean score is above their poses' mean
    threshold. Both means follow from each group's mean row, so memory grows with N and not its square.
    """
    # With two more columns, a dot product of a left row and a right row is the score less the threshold.
    left = np.column_stack([signatures, np.ones(len(turns)), turns]).astype(np.float32)
    right = np.column_stack([signatures, -bar.between(turns, 0.0), bar.between(turns, 0.0) - bar.between(turns, 1.0)])
    right = right.astype(np.float32)
    sizes, parents = np.ones(len(left), np.float32), np.arange(len(left))
    nearest, margins = parents.copy(), np.zeros(len(left), np.float32)
    active = stale = parents.copy()
    while len(active) > 1:
        candidates = right[active]
        for rows in np.array_split(stale, 1 + len(stale) * len(active) // _SCORES_AT_ONCE):
            scores = left[rows] @ candidates.T
            scores[np.arange(len(rows)), np.searchsorted(active, rows)] = -np.inf
            nearest[rows], margins[rows] = active[scores.argmax(axis=1)], scores.max(axis=1)
        # Joining never brings a group nearer to a third, so one with no neighbour now is finished.
        active = active[margins[active] >= 0]
        keep, merged = _disjoint_pairs(active, nearest, margins)
        share = (sizes[merged] / (sizes[keep] + sizes[merged]))[:, None]
        for means in (left, right):
            means[keep] += share * (means[merged] - means[keep])
        sizes[keep] += sizes[merged]
        parents[merged] = keep
        active = np.setdiff1d(active, merged)
        stale = active[np.isin(active, keep) | ~np.isin(nearest[active], np.setdiff1d(active, keep))]
    while (parents != parents[parents]).any():
        parents = parents[parents]
    _, labels, counts = np.unique(parents, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[labels]


def _disjoint_pairs(active: Indices, nearest: Indices, margins: Floats) -> tuple[Indices, Indices]:
    """Groups that are each other's nearest. Near-ties count, or copies of one photo would never pair up."""
    mutual = active[margins[nearest[active]] <= margins[active] + 1e-5]
    free, pairs = set(active.tolist()), []
    for row, other in zip(mutual.tolist(), nearest[mutual].tolist(), strict=True):
        if row in free and other in free:
            free -= {row, other}
            pairs.append(sorted([row, other]))
    keep, merged = np.array(pairs, int).reshape(-1, 2).T
    return keep, merged
