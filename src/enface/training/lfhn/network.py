"""The paper's network."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from enface.training.lfhn.config import LfhnConfig
from enface.training.lfhn.root import KERNEL

FACE_SIZE, VIEW_SIZE = 256, 227
_MAP_SIDE = 27
_NEIGHBOURS, _OFFSET, _STRENGTH, _POWER = 5, 2.0, 1e-4, 0.75  # AlexNet's local response normalization.
_CONTRAST = 150.0  # Those constants expect responses in the hundreds, as AlexNet's were.


class Root(nn.Module):
    """(N, 3, 227, 227) RGB in -1..1 to (N, filters, 27, 27)."""

    neighbours: Tensor

    def __init__(self, filters: Tensor, trained: bool) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(3, len(filters), KERNEL, 4, bias=False)
        self.convolution.weight = nn.Parameter(filters, trained)
        channels = torch.arange(len(filters))
        band = ((channels - channels[:, None]).abs() <= _NEIGHBOURS // 2).float()
        self.register_buffer("neighbours", band[:, :, None, None] * _STRENGTH / _NEIGHBOURS, persistent=False)

    def forward(self, views: Tensor) -> Tensor:
        # Equal contrast for every photo, or the normalization would not reach the dark ones.
        centred = views - views.mean((1, 2, 3), keepdim=True)
        scaled = centred * (_CONTRAST / (centred.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.01))
        return self.normalize(functional.relu(functional.max_pool2d(self.convolution(scaled), 3, 2)))

    def normalize(self, responses: Tensor) -> Tensor:
        """Equation 2. As a 1 x 1 convolution it is several times faster than torch's own layer."""
        return responses * (_OFFSET + functional.conv2d(responses.square(), self.neighbours)) ** -_POWER


class Lfhn(nn.Module):
    """(N, 3, 227, 227) RGB in -1..1 to (N, people) logits."""

    def __init__(self, config: LfhnConfig, filters: Tensor, people: int) -> None:
        super().__init__()
        self.root = Root(filters, config.train_root)
        # Fixed once training ends, so the exported network is the paper's with other weights.
        self.standardise = nn.BatchNorm2d(len(filters), affine=False)
        self.streams = nn.ModuleList(_pointwise(len(filters), *widths) for widths in config.streams)
        self.merge = _pointwise(sum(widths[-1] for widths in config.streams), config.merge_width)
        self.dense = nn.Linear(config.merge_width * _MAP_SIDE**2, config.dense_width)
        self.head = nn.Sequential(nn.BatchNorm1d(config.dense_width), nn.ReLU(), nn.Linear(config.dense_width, people))
        with torch.no_grad():
            self.dense.weight.mul_(0.1)

    def forward(self, views: Tensor) -> Tensor:
        local = self.standardise(self.root(views))
        merged = self.merge(torch.cat([stream(local) for stream in self.streams], 1))
        return self.head(self.dense(merged.permute(0, 2, 3, 1).flatten(1)).float())


class Probabilities(nn.Module):
    """(N, 3, 256, 256) faces to (N, people) probabilities, from the central view."""

    def __init__(self, network: Lfhn) -> None:
        super().__init__()
        self.network = network

    def forward(self, faces: Tensor) -> Tensor:
        middle = slice((FACE_SIZE - VIEW_SIZE) // 2, (FACE_SIZE + VIEW_SIZE) // 2)
        return self.network(faces[:, :, middle, middle]).softmax(1)


def _pointwise(*widths: int) -> nn.Sequential:
    layers = nn.Sequential()
    for before, after in pairwise(widths):
        convolution = nn.Conv2d(before, after, 1)
        nn.init.kaiming_normal_(convolution.weight)
        layers.extend([convolution, nn.ReLU(inplace=True)])
    return layers
