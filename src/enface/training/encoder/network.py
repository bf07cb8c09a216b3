"""EdgeNeXt-XS (Maaz et al. 2022) reshaped for 8-bit inference.

ONNX Runtime has integer kernels for convolutions, ReLU and SiLU, and none for GELU, layer norm or attention.
Those stay only where the maps are small or the accuracy needs them.
"""

from typing import Any

import torch
from timm.models import register_model
from torch import Tensor, nn
from torch.nn import functional

NAME, SIZE = "enface_swift", 112
# Integer kernels are fastest on multiples of 16, hence 112 where EdgeNeXt has 100.
_WIDTHS, _HIDDEN_WIDTHS = (32, 64, 112, 192), (128, 256, 400, 768)
_DEPTHS, _KERNELS = (3, 3, 9, 3), (3, 5, 7, 5)
_HEADS = 4


class ChannelNorm(nn.Module):
    """Layer normalization across channels, which runs in floating point."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.restore: nn.Module = nn.Identity()  # In the 8-bit twin, gives channels their own scales back.
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(self.restore(maps.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


class Attention(nn.Module):
    """Across channels (El-Nouby et al. 2021), so that each place hears from the whole face."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv, self.project = (
            ChannelNorm(width),
            nn.Conv2d(width, 3 * width, 1),
            nn.Conv2d(width, width, 1),
        )
        self.temperature = nn.Parameter(torch.ones(_HEADS, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        width, side = self.project.in_channels, SIZE // 8
        rows = self.qkv(self.norm(maps)).reshape(-1, 3 * _HEADS, width // _HEADS, side * side)
        queries_and_keys, values = rows.split([2 * _HEADS, _HEADS], 1)
        queries, keys = functional.normalize(queries_and_keys, dim=3).split(_HEADS, 1)
        shares = (queries @ keys.transpose(2, 3) * self.temperature).softmax(3)
        return maps + self.project((shares @ values).reshape(-1, width, side, side))


class Block(nn.Module):
    def __init__(self, depth: int, index: int) -> None:
        super().__init__()
        width, hidden, kernel, side = _WIDTHS[depth], _HIDDEN_WIDTHS[depth], _KERNELS[depth], SIZE // 4 >> depth
        closing = depth > 0 and index == _DEPTHS[depth] - 1
        self.spread = nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width)
        self.places = nn.Parameter(0.02 * torch.randn(1, width, side, side)) if closing else None
        self.attention = Attention(width) if closing and depth == 1 else None
        self.norm = ChannelNorm(width) if depth > 1 or closing or depth == index == 0 else None
        # On aligned faces, what a norm would divide by depends mostly on the place.
        self.gains = nn.Parameter(torch.ones(1, width, side, side)) if self.norm is None else None
        self.expand, self.project = nn.Conv2d(width, hidden, 1), nn.Conv2d(hidden, width, 1)
        self.gamma: nn.Parameter | None = nn.Parameter(torch.ones(width))
        # Bounded, since one outlier would coarsen the 8-bit steps of all the rest.
        self.activation = nn.Sequential(nn.Hardtanh(-6, 6), nn.SiLU()) if depth else nn.ReLU()

    def forward(self, maps: Tensor) -> Tensor:
        spread = self.spread(maps)
        if self.places is not None:
            spread = spread + self.places.to(spread.dtype)
        if self.gains is not None:
            spread = spread * self.gains.to(spread.dtype)
        for layer in filter(None, (self.attention, self.norm)):
            spread = layer(spread)
        change = self.project(self.activation(self.expand(spread)))
        return maps + (change if self.gamma is None else change * self.gamma[:, None, None].to(change.dtype))


class Stage(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.downsample = nn.Sequential()
        if depth:
            self.downsample.extend(
                [ChannelNorm(_WIDTHS[depth - 1]), nn.Conv2d(_WIDTHS[depth - 1], _WIDTHS[depth], 2, 2)]
            )
        self.blocks = nn.Sequential(*(Block(depth, index) for index in range(_DEPTHS[depth])))

    def forward(self, maps: Tensor) -> Tensor:
        return self.blocks(self.downsample(maps))


class SwiftNet(nn.Module):
    """Maps (N, 3, 112, 112) to (N, dimensions), with the methods of a timm model that the trainers use."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, _WIDTHS[0], 4, 4), ChannelNorm(_WIDTHS[0]))
        self.stages = nn.Sequential(*map(Stage, range(len(_WIDTHS))))
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), ChannelNorm(_WIDTHS[-1]), nn.Conv2d(_WIDTHS[-1], dimensions, 1), nn.Flatten()
        )

    def forward(self, pictures: Tensor) -> Tensor:
        return self.head(self.stages(self.stem(pictures)))

    def forward_intermediates(self, pictures: Tensor, indices: int) -> tuple[Tensor, list[Tensor]]:
        maps = [self.stem(pictures)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-1], maps[-indices:]

    def forward_head(self, maps: Tensor) -> Tensor:
        return self.head(maps)


@register_model
def enface_swift(num_classes: int = 512, **_: Any) -> SwiftNet:
    return SwiftNet(num_classes)
