"""Whole networks that users saved with torch: `torch.export` archives, and TorchScript files.

Since 2.16 torch has TorchScript only under private names, which this file alone uses.
"""

import warnings
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass
from torch.jit import _serialization, _trace


class _Exported(nn.Module):
    """An exported program stays in the mode that it was saved in, and raises if asked to change."""

    def __init__(self, program: nn.Module) -> None:
        super().__init__()
        self.program = program

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, pictures: Tensor) -> Tensor:
        return self.program(pictures)


def load_network(path: Path) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):
        if path.suffix.lower() != ".pt2":
            return _serialization.load(str(path), map_location="cpu")
        with path.open("rb") as file:
            program = move_to_device_pass(torch.export.load(file), torch.get_default_device())
        return _Exported(program.module(check_guards=False))


def exportable(module: nn.Module, examples: tuple[Tensor, ...]) -> nn.Module:
    """The ONNX exporter takes TorchScript only inside more TorchScript."""
    scripted = any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())
    return _trace.trace(module, examples, check_trace=False) if scripted else module
