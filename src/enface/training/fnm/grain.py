"""Hair strands and pores. No code can say where each one lies, so a pixel loss would only blur them away.

The refiner instead chooses how much of a few fixed patterns to lay on at each place, and is judged on how
much detail results, wherever exactly it falls.
"""

import torch
from torch import Tensor
from torch.nn import functional

from enface.training.fnm.frame import SIZE, oval
from enface.training.fnm.studio import StudioSet
from enface.training.tensors import to_tensor

PATTERNS = 3
_CANDIDATES = 40


def grain_patterns(studio: StudioSet) -> Tensor:
    """(1, PATTERNS, 224, 224) of about unit size: the fine detail of the sharpest heads with the most hair."""
    rows = torch.as_tensor(studio.weights).argsort(descending=True)[:_CANDIDATES].numpy(force=True)
    light = (to_tensor(studio.textures[rows, ..., :3]).mean(1, keepdim=True) + 1.2).log()
    detail = light - _smooth(light, 7)
    strength = _smooth(detail.abs(), 9)
    around_face = 1 - torch.as_tensor(oval(SIZE, 135, 66, 85, 10))
    coverage = (strength.clamp(max=0.04) * around_face)[:, :, : SIZE // 2].mean((1, 2, 3))
    chosen = coverage.argsort(descending=True)[torch.arange(PATTERNS) % len(rows)]
    # What all heads share is eyes, nostrils and lips. Those belong to the person, and not to a pattern.
    shared = _smooth(detail.mean(0, keepdim=True).abs(), 7)
    keep = 1 - (1 - around_face) * (shared / 0.015 - 0.4).clamp(0, 1)
    return ((detail / (strength + 0.006)).clamp(-3, 3) * keep)[chosen].transpose(0, 1)


def finest_detail(pictures: Tensor) -> Tensor:
    """How much a slight blur changes (N, 3, height, width) pictures, as a mean over pixels in 0..1."""
    kernel = pictures.new_tensor([[[[1, 2, 1], [2, 4, 2], [1, 2, 1]]]] * 3) / 16
    return (pictures - functional.conv2d(pictures, kernel, padding=1, groups=3)).abs().mean() / 2


def detail_error(textures: Tensor, real: Tensor) -> Tensor:
    """How far (N, 3, 224, 224) pictures are from having the real ones' local amount of detail."""
    return (_amounts(textures) - _amounts(real)).abs().mean()


def _amounts(pictures: Tensor) -> Tensor:
    grey = pictures.mean(1, keepdim=True)
    steps = [grey.roll(step, axis) - grey for step in (1, 3) for axis in (2, 3)]
    return functional.avg_pool2d(torch.cat(steps, 1).abs(), 8)


def _smooth(pictures: Tensor, width: int) -> Tensor:
    for _ in range(2):
        pictures = functional.avg_pool2d(pictures, width, 1, width // 2, count_include_pad=False)
    return pictures
