"""Where a run computes, and in which precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from enface.errors import ConfigError
from enface.training import team


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Make every new tensor and network on `cpu` or `cuda`. A missing GPU is an error, never a slow run."""
    if device == "cuda" and not torch.cuda.is_available():
        raise ConfigError("device: cuda was asked for, but torch finds no GPU")
    team.join(device)
    before = torch.get_default_device().type
    _set_default(device)
    try:
        yield
    finally:
        _set_default(before)


def fast_precision() -> torch.autocast:
    """bfloat16 where the device has it. Emulated, it is many times slower than float32."""
    device = torch.get_default_device().type
    return torch.autocast(device, torch.bfloat16, enabled=_has_bfloat16(device))


def full_precision() -> torch.autocast:
    return torch.autocast(torch.get_default_device().type, enabled=False)


def _set_default(device: str) -> None:
    # Any named default, even the CPU, sends each torch call through Python.
    torch.set_default_device(None if device == "cpu" else device)


@cache
def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
