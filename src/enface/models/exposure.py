"""Brightening faces in near darkness, whose faint detail an encoder's 8-bit steps would lose."""

import numpy as np

from enface.arrays import Pixels

_DARK = 51  # The mean of a face's middle, of 255. Dark skin in fair light lies well above it.
_HIGHLIGHT, _MOST_GAIN, _LEAST_GAMMA = 200, 10, 0.4


def brightened(crops: Pixels) -> Pixels:
    """(N, size, size, 3) RGB aligned crops, of which only the dark ones are changed."""
    size = crops.shape[1]
    means = crops[:, size // 4 : -size // 8 : 4, size // 4 : -size // 4 : 4].mean(axis=(1, 2, 3))
    dark = np.flatnonzero((means > 0) & (means < _DARK))
    crops = crops.copy() if len(dark) else crops
    for row in dark:
        # Gain undoes a short exposure. Where a highlight leaves no room for that, gamma lifts the shadows.
        gain = np.clip(min(_HIGHLIGHT / crops[row].max(), (_DARK / means[row]) ** 2), 1, _MOST_GAIN)
        gamma = np.clip(np.log(_DARK / 255) / np.log(gain * means[row] / 255), _LEAST_GAMMA, 1)
        crops[row] = 255 * (gain * crops[row] / 255) ** gamma + 0.5
    return crops
