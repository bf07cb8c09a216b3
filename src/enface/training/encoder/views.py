"""Batches of changed faces, made on the training device so that a GPU never waits for them.

Pictures are (N, 3, size, size) RGB in -1..1.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from enface.arrays import Floats, Indices, Pixels


class Views:
    def __init__(self, crops: Pixels, yaws: Floats, size: int) -> None:
        """`crops` are (N, side, side, 3) RGB, with a margin around the ArcFace crop of `size`."""
        self._crops, self._yaws, self._size = torch.as_tensor(crops), torch.as_tensor(yaws), size

    def strangers(self, rows: Indices, invention: float) -> Tensor:
        """Mostly people who are in no photo: faces bent, and mixed with others of their pose, whole or in patches.

        A student that sees only real faces learns its few thousand people by heart.
        """
        pictures, yaws = self._jittered(rows, 1.3, bend=invention)
        pictures = _recoloured(pictures[(yaws + 5 * torch.randn_like(yaws)).argsort()])
        count = len(rows)
        patches = torch.sigmoid(4 * _smooth_noise(count, 1, 5, self._size))
        shares = torch.where(_chance(count, 0.5 * min(invention, 1)), patches, 0.5 * torch.rand(count, 1, 1, 1))
        mixed = pictures.lerp(pictures.roll(1, 0), shares * _chance(count, 0.75 if invention else 0.5))
        return _spoilt(mixed[torch.rand(count).argsort()], 0.2)

    def hard(self, rows: Indices) -> Tensor:
        """The people of these rows, most of them badly lit, blurred or partly hidden."""
        return _spoilt(_recoloured(self._jittered(rows, 1.0, bend=0)[0]), 0.6)

    def _jittered(self, rows: Indices, amount: float, bend: float) -> tuple[Tensor, Tensor]:
        """Mirrored half the time and misaligned as a detector might; with the yaw that each then has."""
        chosen, count = torch.as_tensor(rows), len(rows)
        crops = self._crops[chosen].permute(0, 3, 1, 2).float()
        mirror = torch.where(torch.rand(count) < 0.5, -1.0, 1.0)
        log_scale, angle = amount * 0.035 * torch.randn(count), amount * 0.05 * torch.randn(count)
        turn = torch.polar(log_scale.exp() * self._size / crops.shape[-1], angle)
        shift = torch.view_as_complex(amount * 0.021 * torch.randn(count, 2))
        x, y = _places(self._size)
        grid = torch.complex(x * mirror[:, None, None], y) * turn[:, None, None] + shift[:, None, None]
        offsets = 0.025 * bend * torch.rand(count, 1, 1, 1) * _smooth_noise(count, 2, 6, self._size) if bend else None
        places = torch.view_as_real(grid) + (0 if offsets is None else offsets.permute(0, 2, 3, 1))
        return functional.grid_sample(crops, places, align_corners=False) / 127.5 - 1, self._yaws[chosen] * mirror


def _recoloured(pictures: Tensor) -> Tensor:
    """Another exposure, contrast, white balance and saturation; a few go grey."""
    count, light = len(pictures), (pictures + 1) / 2
    grey = 0.3 * light[:, :1] + 0.59 * light[:, 1:2] + 0.11 * light[:, 2:]
    coloured = _chance(count, 0.93)
    gains = torch.exp(0.15 * torch.randn(count, 1, 1, 1) + 0.05 * torch.randn(count, 3, 1, 1) * coloured)
    light = grey.lerp(light, torch.exp(0.25 * torch.randn(count, 1, 1, 1)) * coloured) * gains
    return light.clamp(1e-4, 1) ** torch.exp(0.15 * torch.randn(count, 1, 1, 1)) * 2 - 1


def _spoilt(pictures: Tensor, share: float) -> Tensor:
    """The first `share` of the pictures each get one harm."""
    harms = (_relit, _coarse, _relit, _covered, _coarse, _noisy, _relit, _coarse)
    count = round(share * len(pictures))
    order = torch.randperm(len(harms), device="cpu").tolist()
    for harm, rows in zip(order, np.array_split(np.arange(count), len(harms)), strict=True):
        if len(rows):
            some = slice(rows[0], rows[-1] + 1)
            pictures[some] = harms[harm](pictures[some]).clamp(-1, 1)
    return pictures


def _relit(pictures: Tensor) -> Tensor:
    """Light from one side, with a shadow whose edge is anything from soft to hard."""
    shape, (x, y) = (len(pictures), 1, 1, 1), _places(pictures.shape[-1])
    angle = torch.pi * _chance(len(pictures), 0.5) + 0.7 * torch.randn(shape)
    lit = torch.tanh((x * angle.cos() + y * angle.sin() + 0.15 * torch.randn(shape)) * (2.5 * torch.rand(shape)).exp())
    return (pictures + 1) * torch.exp((0.1 + 0.7 * torch.rand(shape)) * (lit - 0.6)) - 1


def _coarse(pictures: Tensor) -> Tensor:
    size = pictures.shape[-1]
    side = int(torch.randint(size // 6, size // 2, (), device="cpu"))
    return functional.interpolate(functional.adaptive_avg_pool2d(pictures, side), size, mode="bilinear")


def _noisy(pictures: Tensor) -> Tensor:
    return pictures + torch.randn_like(pictures) * (0.02 + 0.09 * torch.rand(len(pictures), 1, 1, 1))


def _covered(pictures: Tensor) -> Tensor:
    """By a face mask, dark glasses or some other object."""
    shape, (x, y) = (len(pictures), 1, 1, 1), _places(pictures.shape[-1])
    kind, (first, second, third, fourth) = torch.randint(3, shape), torch.rand(4, *shape)
    mask = torch.hypot(x / (0.64 + 0.14 * first), (y - 0.64 - 0.18 * second) / 0.5)
    glasses = torch.hypot((x.abs() - 0.32) / 0.27, (y + 0.05) / (0.14 + 0.07 * first))
    thing = torch.hypot(
        (x + 0.8 - 1.6 * first) / (0.14 + 0.3 * second), (y + 0.8 - 1.6 * third) / (0.14 + 0.3 * fourth)
    )
    colour = torch.where(kind == 1, 0.4 * second, 2 * torch.rand(len(pictures), 3, 1, 1)) - 1
    return torch.where(torch.where(kind == 0, mask, torch.where(kind == 1, glasses, thing)) < 1, colour, pictures)


def _places(size: int) -> tuple[Tensor, Tensor]:
    """(1, size) x and (size, 1) y of the pixels' centres, in -1..1."""
    steps = (torch.arange(size) + 0.5) * (2 / size) - 1
    return steps[None], steps[:, None]


def _smooth_noise(count: int, channels: int, knots: int, size: int) -> Tensor:
    spread = functional.interpolate(torch.eye(knots)[None, None], (size, knots), mode="bicubic")[0, 0]
    return spread @ torch.randn(count, channels, knots, knots) @ spread.T


def _chance(count: int, share: float) -> Tensor:
    return torch.rand(count, 1, 1, 1) < share
