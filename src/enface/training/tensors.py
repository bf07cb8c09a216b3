"""Between uint8 pictures and tensors, in the precision that this processor is fastest at."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from enface.arrays import Pixels


def to_tensor(pictures: Pixels | Sequence[Pixels]) -> Tensor:
    """(N, height, width, 3) uint8 RGB to (N, 3, height, width) in -1..1, stored channels-last."""
    return torch.from_numpy(np.array(pictures)).permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def to_pixels(pictures: Tensor) -> Pixels:
    """The inverse of `to_tensor`."""
    return (pictures.detach().float() * 127.5 + 128).clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().numpy()


def fast_precision() -> torch.autocast:
    """bfloat16 where the processor has it. Emulated, it is many times slower than float32."""
    return torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16())


def full_precision() -> torch.autocast:
    return torch.autocast("cpu", enabled=False)


@cache
def _has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()
