"""The portrait's frame: where the face sits, what the critics watch and what the expert sees."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from enface.geometry import ARCFACE_TEMPLATE, CROP_SIZE

SIZE = 224
BACKDROP = (216, 218, 217)
_SCALE, _EYE_ROW = 1.7, 104
_ORIGIN = np.array([(SIZE - 1) / 2, _EYE_ROW]) - _SCALE * np.array([56.0, 51.6])
LANDMARKS = ARCFACE_TEMPLATE * _SCALE + _ORIGIN
"""(5, 2): the ArcFace template, enlarged and moved to leave room for hair and chin."""

REGIONS = {
    "whole": (slice(0, SIZE), slice(0, SIZE)),
    "face": (slice(60, 204), slice(40, 184)),
    "eyes": (slice(76, 124), slice(48, 176)),
    "nose": (slice(96, 160), slice(88, 136)),
    "mouth": (slice(152, 200), slice(72, 152)),
}
"""Rows and columns of the five critics: the paper's regions, fitted to this frame."""


def oval(size: int, row: float, half_width: float, half_height: float, feather: float, margin: int = 0) -> np.ndarray:
    """A (size, size) float32 mask of the portrait and its `margin`, 1 inside a centred oval.

    Measures are in portrait pixels.
    """
    places = (np.arange(size, dtype=np.float32) + 0.5) * (SIZE + 2 * margin) / size - margin
    radius = np.hypot((places - SIZE / 2) / half_width, (places[:, None] - row) / half_height)
    return np.clip((1 - radius) * half_width / feather + 0.5, 0, 1)


def expert_view(portraits: Tensor, size: int, shake: float = 0.0) -> Tensor:
    """The (N, 3, size, size) ArcFace crops of (N, 3, any, any) portraits, misaligned at random by `shake`."""
    centre = (_ORIGIN + _SCALE * (CROP_SIZE - 1) / 2 + 0.5) * 2 / SIZE - 1
    zoom = _SCALE * CROP_SIZE / SIZE
    matrices = torch.tensor([[zoom, 0, centre[0]], [0, zoom, centre[1]]], dtype=torch.float32)
    noise = torch.randn(4, len(portraits)) * shake
    grow, turn, right, down = noise * torch.tensor([0.025, 0.03, 0.02, 0.02])[:, None]
    matrices = matrices + torch.stack([grow, -turn, right, turn, grow, down], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, [len(portraits), 3, size, size], align_corners=False)
    return functional.grid_sample(portraits.float(), grid, padding_mode="border", align_corners=False)
