"""Between uint8 pictures and tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from enface.arrays import Pixels


def to_tensor(pictures: Pixels | Sequence[Pixels]) -> Tensor:
    """(N, height, width, 3) uint8 RGB to (N, 3, height, width) in -1..1, stored channels-last."""
    return torch.as_tensor(np.array(pictures)).permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def to_pixels(pictures: Tensor) -> Pixels:
    """The inverse of `to_tensor`."""
    values = (pictures.detach().float() * 127.5 + 128).clamp(0, 255).byte()
    return values.permute(0, 2, 3, 1).contiguous().numpy(force=True)
