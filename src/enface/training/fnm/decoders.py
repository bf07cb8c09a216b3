"""The two decoders. Each maps an embedding and an appearance code to (N, 3, 224, 224) RGB in -1..1."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from enface.training.fnm.appearance import APPEARANCE_WIDTH
from enface.training.fnm.bases import TEXTURE_SIZE, FaceBases
from enface.training.fnm.config import FirstStageConfig
from enface.training.fnm.frame import SIZE

_LARGEST_COEFFICIENT = 4  # Standard deviations; no face in a normal set lies much further out.


class Residual(nn.Module):
    def __init__(self, width: int, batch_norm: bool) -> None:
        super().__init__()
        first, second = (nn.Conv2d(width, width, 3, padding=1, bias=not batch_norm) for _ in range(2))
        self.branch = nn.Sequential(_normed(first, batch_norm), nn.ReLU(inplace=True), _normed(second, batch_norm))

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.branch(features), inplace=True)


class PaperDecoder(nn.Module):
    """The authors' network. Its appearance code is the expert's last feature map; it ignores the embedding."""

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        # A 1 x 1 convolution for the paper's 7 x 7 map; other experts' maps are brought to that size.
        entry = (nn.Conv2d if side >= 7 else nn.ConvTranspose2d)(channels, 512, abs(side - 7) + 1, bias=False)
        layers = [_normed(entry, True), nn.ReLU(), *(Residual(512, True) for _ in range(4))]
        for before, after in pairwise((512, 256, 128, 64, 32, 32)):
            enlarge = nn.ConvTranspose2d(before, after, 4, 2, 1, bias=False)
            layers += [_normed(enlarge, True), nn.ReLU(), Residual(after, True)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(32, 3, 1, bias=False), nn.Tanh())
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.trunc_normal_(weight, std=0.02, a=-0.04, b=0.04)

    def forward(self, embedding: Tensor, appearance: Tensor) -> Tensor:
        return self.layers(appearance).float()


class Refiner(nn.Module):
    """Doubles the first stage's size and adds what linear bases cannot draw: edges, hair and skin."""

    grain: Tensor

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 96)
        self.entry = nn.Conv2d(4, widths[0], 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(before, after, 3, 2, 1) for before, after in pairwise(widths))
        self.place = nn.Parameter(torch.zeros(1, widths[-1], TEXTURE_SIZE // 8, TEXTURE_SIZE // 8))
        self.middle = Residual(widths[-1], False)
        self.up = nn.ModuleList(nn.ConvTranspose2d(before, after, 2, 2) for before, after in pairwise(widths[::-1]))
        self.blocks = nn.ModuleList(Residual(width, False) for width in widths[-2::-1])
        self.enlarge = nn.ConvTranspose2d(widths[0], widths[0], 4, 2, 1)
        self.to_rgb = nn.Conv2d(widths[0], 3, 1)
        for layer in (self.entry, *self.down):
            nn.init.kaiming_normal_(layer.weight)  # type: ignore[arg-type]
        nn.init.zeros_(self.to_rgb.weight)
        self.register_buffer("grain", torch.randn(1, 1, TEXTURE_SIZE, TEXTURE_SIZE))

    def forward(self, draft: Tensor) -> Tensor:
        # Texture needs noise. One fixed draw outside training gives one photo one portrait.
        grain = torch.randn_like(draft[:, :1]) if self.training else self.grain.expand(draft.shape[0], -1, -1, -1)
        features = torch.cat([draft, 0.2 * grain], 1).contiguous(memory_format=torch.channels_last)
        features = functional.relu(self.entry(features))
        skips = []
        for down in self.down:
            skips.append(features)
            features = functional.relu(down(features))
        features = self.middle(features + self.place.to(features.dtype))
        for up, block in zip(self.up, self.blocks, strict=True):
            features = block(functional.relu(up(features) + skips.pop()))
        detail = self.to_rgb(functional.relu(self.enlarge(features))).float().contiguous()
        # Taking out the detail's local mean keeps the skin tone that the first stage chose.
        tone = functional.interpolate(functional.avg_pool2d(detail, 16), TEXTURE_SIZE, mode="bilinear")
        return functional.interpolate(draft - tone, SIZE, mode="bilinear") + detail


class BasisDecoder(nn.Module):
    def __init__(self, dimensions: int, config: FirstStageConfig) -> None:
        super().__init__()
        self.bases = FaceBases(config)
        self.gain = dimensions**0.5
        self.direct = nn.Linear(dimensions + APPEARANCE_WIDTH, self.bases.count)
        self.hidden = nn.Sequential(
            nn.Linear(dimensions + APPEARANCE_WIDTH, 512),
            nn.SiLU(),
            nn.Linear(512, 512),
            nn.SiLU(),
            nn.Linear(512, self.bases.count),
        )
        nn.init.zeros_(self.direct.weight)
        self.refiner = Refiner()

    def coefficients(self, embedding: Tensor, appearance: Tensor) -> Tensor:
        joined = torch.cat([embedding * self.gain, appearance.float()], 1)
        return _LARGEST_COEFFICIENT * torch.tanh((self.direct(joined) + self.hidden(joined)) / _LARGEST_COEFFICIENT)

    def forward(self, embedding: Tensor, appearance: Tensor) -> Tensor:
        return self.refiner(self.bases(self.coefficients(embedding, appearance)))


def _normed(layer: nn.Conv2d | nn.ConvTranspose2d, batch_norm: bool) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels)) if batch_norm else layer
