"""The root's 11 x 11 filters: AlexNet's, or oriented edge and colour filters like those it learns."""

from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from enface.errors import ConfigError, explain
from enface.training.expert import read_weights

KERNEL = 11


def oriented_filters() -> Tensor:
    """(96, 3, 11, 11) for RGB, each of unit length: 72 grey edges and lines, 12 colour edges and 12 blobs."""
    y, x = torch.meshgrid(*[torch.arange(KERNEL) - KERNEL // 2] * 2, indexing="ij")

    def wave(length: float, turn: float, phase: float) -> Tensor:
        window = torch.exp(-(x**2 + y**2) / (2 * min(0.45 * length, 3.2) ** 2))
        angle = torch.tensor(turn * torch.pi)
        pattern = window * torch.cos(2 * torch.pi * ((x * angle.cos() + y * angle.sin()) / length + phase))
        return pattern - window * pattern.sum() / window.sum()

    grey, red_green, blue_yellow = torch.tensor([[1.0, 1, 1], [1, -1, 0], [-1, -1, 2]])[:, :, None, None]
    # Neighbours inhibit each other in the normalization that follows, so like filters are kept apart.
    filters = [
        grey * wave(length, turn / 6, phase / 4) for length, phase, turn in product((5, 9, 16), range(4), range(6))
    ]
    filters += [hue * wave(16, turn / 3, 0.25) for hue, turn in product((red_green, blue_yellow), range(6))]
    blobs = [torch.exp(-(x**2 + y**2) / (2 * radius**2)) for radius in (1.5, 3)]
    filters += [sign * hue * blob for blob, sign, hue in product(blobs, (1, -1), (grey, red_green, blue_yellow))]
    stacked = torch.stack(filters)
    return stacked / stacked.flatten(1).norm(dim=1)[:, None, None, None]


def alexnet_filters(path: Path) -> Tensor:
    """(64 or 96, 3, 11, 11) for RGB, of unit length on average. torchvision's has 64, the original 96."""
    try:
        weights = read_weights(path)
    except Exception as error:  # torch and safetensors each raise their own kinds.
        raise ConfigError(f"{path}: {explain(error)}") from error
    for name, filters in weights.items():
        if filters.shape[1:] == (3, KERNEL, KERNEL):
            # Caffe calls the layer conv1, and feeds it BGR.
            filters = filters.float().flip(1) if name.startswith("conv1") else filters.float()
            return filters / filters.flatten(1).norm(dim=1).mean()
    raise ConfigError(f"{path}: has no layer of 11 x 11 colour filters, so it is not an AlexNet")
