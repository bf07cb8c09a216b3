"""The scout: a network with the detector's outputs, in a third of its time, but with rough landmarks.

The detector does most of its work on large maps. This reaches an eighth of the picture's size in two layers.
"""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from enface.models.detector_grid import HEADS, STRIDES

_STEM_WIDTH, WIDTHS, _DEPTHS = 16, (48, 96, 96), (3, 3, 2)


class ScoutNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, _STEM_WIDTH, 6, 4, 1)
        entries = [nn.Conv2d(_STEM_WIDTH, WIDTHS[0], 3, 2, 1), *(_Unit(*pair, stride=2) for pair in pairwise(WIDTHS))]
        self.stages = nn.ModuleList(
            nn.Sequential(entry, nn.ReLU(), *(_Unit(width, width) for _ in range(depth)))
            for entry, width, depth in zip(entries, WIDTHS, _DEPTHS, strict=True)
        )
        self.laterals = nn.ModuleList(nn.Conv2d(coarser, width, 1) for width, coarser in pairwise(WIDTHS))
        self.necks = nn.ModuleList(_Unit(width, width) for width in WIDTHS)
        self.heads = nn.ModuleList(nn.Conv2d(width, sum(HEADS.values()), 1) for width in WIDTHS)
        for layer in (self.stem, entries[0]):
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """(N, 3, height, width) RGB in 0..255 to (N, cells, values) outputs in OUTPUT_NAMES order."""
        return [
            output.sigmoid() if index < 2 * len(STRIDES) else output
            for index, output in enumerate(self.logits(self.features(pictures)))
        ]

    def features(self, pictures: Tensor) -> list[Tensor]:
        """A (N, width, rows, columns) map for each stride."""
        # Scaled weights learn at the same rate as the others, though the pixels are a hundred times larger.
        levels = [functional.relu(functional.conv2d(pictures, self.stem.weight / 128, self.stem.bias, 4, 1))]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        maps = [self.necks[-1](levels.pop())]
        for neck, lateral in zip(self.necks[-2::-1], self.laterals[::-1], strict=True):
            maps.insert(0, neck(levels.pop() + functional.interpolate(lateral(maps[0]), scale_factor=2.0)))
        return maps

    def logits(self, maps: list[Tensor]) -> list[Tensor]:
        """Like `forward`, from `features`, and before the scores' sigmoid."""
        by_stride = []
        for head, level in zip(self.heads, maps, strict=True):
            cells = head(level.float()).permute(0, 2, 3, 1).reshape(level.shape[0], -1, sum(HEADS.values()))
            by_stride.append(cells.split(list(HEADS.values()), 2))
        return [output for outputs in zip(*by_stride, strict=True) for output in outputs]


class _Unit(nn.Module):
    """Looks at neighbours channel by channel, then mixes the channels."""

    def __init__(self, before: int, after: int, stride: int = 1) -> None:
        super().__init__()
        self.spreading = nn.Conv2d(before, before, 3, stride, 1, groups=before, bias=False)
        self.mixing, self.residual = nn.Conv2d(before, after, 1), stride == 1
        if not self.residual:
            nn.init.kaiming_normal_(self.spreading.weight, nonlinearity="linear")
            nn.init.kaiming_normal_(self.mixing.weight)

    def forward(self, features: Tensor) -> Tensor:
        mixed = self.mixing(self.spreading(features))
        return functional.relu(features + mixed) if self.residual else mixed
