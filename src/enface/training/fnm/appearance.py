"""Aligned crops, (N, 3, any, any) RGB in -1..1, to the code that the decoder takes beside the embedding."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from enface.training.expert import Expert
from enface.training.fnm.traits import TRAIT_COUNT, TraitReader

_COLOUR_WIDTH = 16
APPEARANCE_WIDTH = TRAIT_COUNT + _COLOUR_WIDTH


class FeatureMap(nn.Module):
    """The paper's code: the expert's last feature map."""

    def __init__(self, expert: Expert) -> None:
        super().__init__()
        self.expert = expert

    def forward(self, crops: Tensor) -> Tensor:
        return self.expert.describe(crops)[1][-1]


class TraitsAndColours(nn.Module):
    """(N, 48): traits from the expert's inner layers, then colours from a small network of its own."""

    def __init__(self, expert: Expert, traits: TraitReader) -> None:
        super().__init__()
        self.expert, self.traits = expert, traits
        layers: list[nn.Module] = [nn.Upsample(56, mode="bilinear")]
        for before, after in pairwise((3, 16, 32, 48, 64)):
            layers += [nn.Conv2d(before, after, 3, 2, 1), nn.SiLU()]
        self.colours = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, _COLOUR_WIDTH), nn.Tanh())
        for weight in self.colours[:-2].parameters():
            if weight.ndim > 1:
                nn.init.kaiming_normal_(weight)

    def join(self, traits: Tensor, crops: Tensor) -> Tensor:
        """The code for crops whose traits are known already."""
        return torch.cat([traits * TRAIT_COUNT**0.5, 4 * self.colours(crops).float()], 1)

    def forward(self, crops: Tensor) -> Tensor:
        return self.join(self.traits(hidden_features(self.expert.describe(crops)[1])), crops)


def hidden_features(maps: list[Tensor]) -> Tensor:
    """(N, width) from the expert's last maps. Rows are averaged across, so left and right profiles agree."""
    by_row = sum(features.shape[1] * features.shape[2] for features in maps) <= 2048
    return torch.cat([features.float().mean(3 if by_row else (2, 3)).flatten(1) for features in maps], 1)
