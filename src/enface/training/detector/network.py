"""A face detector in the shape of YuNet-n (Wu, Peng and Yu 2023): 75,000 weights, three strides."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from enface.models.detector_grid import HEADS, STRIDES
from enface.models.specs import PixelFormat

PIXELS = PixelFormat(mean=(0, 0, 0), std=(1, 1, 1))
"""Raw RGB, which saves inference a pass over the photo."""
_WIDTH = 64


class DetectorNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, 2, 1)
        widths = [(16, 16), (16, 16, _WIDTH, _WIDTH, _WIDTH), *[(_WIDTH,) * 3] * len(STRIDES)]
        self.stages = nn.ModuleList(_units(*pairwise(stage)) for stage in widths)
        self.merges, self.necks = (_units(*[(_WIDTH, _WIDTH)] * len(STRIDES)) for _ in range(2))
        self.heads = nn.ModuleDict({name: _units(*[(_WIDTH, n)] * len(STRIDES)) for name, n in HEADS.items()})

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """(N, 3, height, width) RGB in 0..255 to (N, cells, values) outputs in OUTPUT_NAMES order."""
        return [
            output.sigmoid() if index < 2 * len(STRIDES) else output
            for index, output in enumerate(self.logits(pictures))
        ]

    def logits(self, pictures: Tensor, activate: Callable[[Tensor], Tensor] = functional.relu) -> list[Tensor]:
        """Like `forward`, before the scores' sigmoid. `activate` follows each inner layer, in order."""
        # Scaled weights learn at the same rate as the others, though the pixels are a hundred times larger.
        features = activate(functional.conv2d(pictures, self.stem.weight / 128, self.stem.bias, 2, 1))
        levels = []
        for depth, stage in enumerate(self.stages):
            features = functional.max_pool2d(features, 2) if depth else features
            for unit in stage.children():
                features = activate(unit(features))
            levels.append(features)
        merged: list[Tensor] = []
        for merge in self.merges:
            coarser = [functional.interpolate(level, scale_factor=2.0) for level in merged[:1]]
            merged.insert(0, activate(merge(sum(coarser, levels.pop()))))
        necks = [activate(neck(level)) for neck, level in zip(self.necks, merged, strict=True)]
        return [
            unit(level).flatten(2).transpose(1, 2)
            for head in self.heads.values()
            for unit, level in zip(head.children(), necks, strict=True)
        ]


def _units(*widths: tuple[int, int]) -> nn.ModuleList:
    """Each mixes channels, then looks at its neighbours channel by channel."""
    units = nn.ModuleList()
    for before, after in widths:
        mixing, spreading = nn.Conv2d(before, after, 1), nn.Conv2d(after, after, 3, padding=1, groups=after)
        nn.init.kaiming_normal_(mixing.weight)
        with torch.no_grad():
            spreading.weight[:, :, 1, 1] += 0.5
        units.append(nn.Sequential(mixing, spreading))
    return units
