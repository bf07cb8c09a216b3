"""Skin, beard and hair colour, read at places that five landmarks give at any yaw."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from enface.arrays import Floats
from enface.geometry import estimate_yaw

_ONE_SIDE_YAW = 20  # Past this, the far side of the face is out of sight.
_STEPS = np.stack(np.meshgrid(np.linspace(0, 1, 4), np.linspace(0, 1, 4)), -1).reshape(-1, 2).T
_TO_LUMA_CHROMA = [[0.3, 0.59, 0.11], [0.7, -0.59, -0.11], [-0.3, -0.59, 0.89]]
_REGION_WEIGHTS = [[1.0], [0.4], [0.55]]


def colour_places(landmarks: Floats) -> Floats:
    """(3, 32, 2) points on the cheeks, the chin and the hair of the face with these (5, 2) landmarks."""
    points, yaw = landmarks @ [1, 1j], estimate_yaw(landmarks)
    eyes, mouth = points[:2].mean(), points[3:].mean()
    down, turn = mouth - eyes, abs(np.sin(np.radians(yaw)))
    along, across = _STEPS
    sides = (0, 1) if abs(yaw) < _ONE_SIDE_YAW else (int(yaw < 0),) * 2
    places = []
    for side in sides:
        outward = down * (-1j if side else 1j)
        cheek = points[side] + down * (0.35 + 0.3 * along) + outward * (-0.08 + 0.24 * across)
        chin = mouth + down * (0.38 + 0.15 * along) + outward * (0.25 * across + 0.2 * turn)
        arc = 0.2 + 0.7 * across + 0.4 * turn
        hair = eyes + (1.5 + 0.2 * along + 0.3 * turn) * (
            -down * np.cos(arc) + outward * np.sin(arc) * (0.75 + 0.25 * turn)
        )
        places.append(np.stack([cheek, chin, hair]))
    joined = np.concatenate(places, axis=1)
    return np.stack([joined.real, joined.imag], -1).astype(np.float32)


def read_colours(pictures: Tensor, places: Tensor, size: int) -> Tensor:
    """(N, 3 regions, 32 points, 3) RGB from (N, 3, any, any) pictures; `places` are in a frame of `size`."""
    grid = ((places + 0.5) * 2 / size - 1).expand(len(pictures), -1, -1, -1)
    return functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False).permute(0, 2, 3, 1)


def photo_colouring(samples: Tensor) -> Tensor:
    """(N, 3 regions, 3) luma and two chromas from `read_colours` of photos; NaN where a photo cannot tell."""
    beyond_photo = (samples < -0.999).all(-1, keepdim=True)
    colours = (samples @ torch.tensor(_TO_LUMA_CHROMA).T).masked_fill(beyond_photo, torch.nan).nanmedian(2).values
    colours[beyond_photo.float().mean((2, 3)) > 0.6] = torch.nan
    # Skin is redder than grey under any plain light. If it is not, the photo is monochrome or tinted.
    redness = colours[:, 0, 1] / (colours[:, 0, 0] + 1.1)
    colours[~((redness > 0.05) & (redness < 0.45)), :, 1:] = torch.nan
    return colours


def colouring_error(samples: Tensor, wanted: Tensor) -> Tensor:
    """The mean error of `read_colours` of portraits against `photo_colouring`, where that is known."""
    colours = samples.mean(2) @ torch.tensor(_TO_LUMA_CHROMA).T
    errors = (colours - torch.where(wanted.isnan(), colours.detach(), wanted)).abs()
    return (errors * torch.tensor(_REGION_WEIGHTS)).sum((1, 2)).mean() / 2
