"""Telling the head from the background, in photos of the portrait frame with a margin around it."""

from functools import partial

import cv2
import numpy as np

from enface.arrays import Floats, Pixels
from enface.geometry import resize
from enface.training.fnm.frame import SIZE, oval

MARGIN = 48
_STUDIO_TRUST = 4.0
_PLAIN_WALL_SPREAD, _LIGHT_WALL, _OFF_WALL = 6, 190, 24  # Of 255.

_inside = partial(oval, (SIZE + 2 * MARGIN) // 2, feather=1, margin=MARGIN)


def head_outline(photo: Pixels) -> tuple[Floats, float]:
    """For (320, 320, 3) RGB: each portrait pixel's (224, 224) distance inside the outline, and how far to trust it."""
    small = resize(photo, len(photo) // 2, len(photo) // 2)
    corners = np.concatenate([small[:30, :15], small[:30, -15:]]).reshape(-1, 3)
    wall = np.median(corners, axis=0)
    if wall.min() > _LIGHT_WALL and np.quantile(np.abs(corners - wall), 0.9) < _PLAIN_WALL_SPREAD:
        head = (small < wall - _OFF_WALL).any(axis=2) | (_inside(120, 56, 84) > 0)
        trust = _STUDIO_TRUST
    else:
        head = _grab_cut(small)
        # Heads are nearly symmetric and backgrounds are not, so only what both sides agree on stays.
        trust = 1 / (1 + ((head != head[:, ::-1]).mean() / 0.12) ** 2)
        head &= head[:, ::-1]
    smooth = cv2.resize(cv2.GaussianBlur(head.astype(np.float32), (0, 0), 1.5), photo.shape[:2]) > 0.5
    inward, outward = (cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 5) for side in (smooth, ~smooth))
    return (inward - outward)[MARGIN:-MARGIN, MARGIN:-MARGIN], trust


def _grab_cut(small: Pixels) -> np.ndarray:
    labels = np.full(small.shape[:2], cv2.GC_BGD, np.uint8)
    labels[_inside(150, 112, 170) > 0] = cv2.GC_PR_BGD
    labels[(_inside(104, 86, 106) > 0) | (_inside(280, 110, 80) > 0)] = cv2.GC_PR_FGD
    # Every head has these: a skull with some hair, which shows GrabCut the hair's colour, a jaw and a neck.
    labels[(_inside(88, 68, 82) > 0) | (_inside(130, 60, 76) > 0) | (_inside(220, 46, 80) > 0)] = cv2.GC_FGD
    cv2.setRNGSeed(0)
    cv2.grabCut(small, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    return (labels & 1).astype(bool)
