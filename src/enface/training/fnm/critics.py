"""FNM's attention discriminators: WGAN-GP critics on fixed regions of the portrait."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from enface.training.fnm.config import CriticConfig
from enface.training.fnm.frame import REGIONS, SIZE, oval


class Critics(nn.Module):
    def __init__(self, config: CriticConfig, attention: bool) -> None:
        """Without `attention`, only the whole picture has a critic."""
        super().__init__()
        self.config = config
        # Hair and collars vary too much for small critics, which would answer them with blotches.
        self.detail_gain = 0.6 + 3.4 * torch.as_tensor(oval(SIZE, 134, 56, 64, 20))
        self.by_region = nn.ModuleDict(
            {name: _critic(name, config) for name in REGIONS if attention or name == "whole"}
        )

    def forward(self, portraits: Tensor) -> Tensor:
        """(N, 3, 224, 224) RGB in -1..1 to (N, critics) scores, higher for more real."""
        if self.config.detail_only:
            shading = functional.interpolate(functional.avg_pool2d(portraits, 8), SIZE, mode="bilinear")
            # Shifted at random, since strided convolutions would otherwise print their grid on the faces.
            shifts = torch.randint(-4, 4, (2,), device="cpu").tolist()
            portraits = ((portraits - shading) * self.detail_gain).roll(shifts, (2, 3))
        portraits = portraits.contiguous(memory_format=torch.channels_last)
        return torch.cat(
            [critic(portraits[:, :, *REGIONS[name]]) for name, critic in self.by_region.items()], 1
        ).float()

    def gradient_penalty(self, real: Tensor, fake: Tensor) -> Tensor:
        """The squared miss of the summed critics' slope, at random points between real and fake portraits."""
        count = min(len(real), len(fake), self.config.penalty_batch)
        between = real[:count].lerp(fake[:count], torch.rand(count, 1, 1, 1)).requires_grad_()
        (gradient,) = torch.autograd.grad(self(between).sum(), between, create_graph=True)
        return (gradient.flatten(1).norm(dim=1) - self.config.slope).square().mean()


def _critic(region: str, config: CriticConfig) -> nn.Module:
    widths = [3, *(config.width * factor for factor in (1, 2, 4, 8, 8)[: 5 if region == "whole" else 4])]
    rows, columns = (side.stop - side.start for side in REGIONS[region])
    layers: list[nn.Module] = []
    for depth, (before, after) in enumerate(pairwise(widths)):
        norm = [nn.GroupNorm(1, after)] if config.layer_norm and depth else []
        layers += [nn.Conv2d(before, after, 3, 2, 1), *norm, nn.LeakyReLU(0.2)]
        rows, columns = -(-rows // 2), -(-columns // 2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(widths[-1] * rows * columns, 1))
