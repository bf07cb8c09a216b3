"""The two decoders. Each maps an embedding and an appearance code to (N, 3, 224, 224) RGB in -1..1."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from enface.training.fnm.appearance import APPEARANCE_WIDTH
from enface.training.fnm.bases import TEXTURE_SIZE, FaceBases, warped
from enface.training.fnm.config import FirstStageConfig
from enface.training.fnm.frame import SIZE
from enface.training.fnm.grain import PATTERNS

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
    """Doubles a texture's size and adds what linear bases cannot draw: edges, hair and skin.

    It works in the mean shape, where an eye is always in one place, and before the head is cut out, so that
    it can leave no mark on the backdrop.
    """

    grain: Tensor

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 96)
        self.entry = nn.Conv2d(4, widths[0], 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(before, after, 3, 2, 1) for before, after in pairwise(widths))
        self.places = nn.ParameterList(
            torch.zeros(1, width, *[TEXTURE_SIZE >> depth] * 2) for depth, width in enumerate(widths[1:], 1)
        )
        self.middle = Residual(widths[-1], False)
        self.up = nn.ModuleList(nn.Conv2d(before, after, 1) for before, after in pairwise(widths[::-1]))
        self.blocks = nn.ModuleList(Residual(width, False) for width in widths[-2::-1])
        # A transposed convolution of stride 2, in the form that runs fastest.
        self.to_rgb = nn.Conv2d(widths[0], 3 * 4, 3, padding=1)
        self.to_gains = nn.Conv2d(widths[1], PATTERNS, 1)
        for layer in (self.entry, *self.down):
            nn.init.kaiming_normal_(layer.weight)
        nn.init.zeros_(self.to_rgb.weight)
        self.register_buffer("grain", torch.zeros(1, PATTERNS, SIZE, SIZE))

    def forward(self, draft: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 4, 112, 112) to the sharpened (N, 4, 224, 224) texture, and the grain to add to it."""
        features = functional.relu(self.entry(draft.contiguous(memory_format=torch.channels_last)))
        skips = []
        for down, place in zip(self.down, self.places, strict=True):
            skips.append(features)
            features = down(features)
            features = functional.relu(features + place.to(features.dtype))
        levels = [self.middle(features)]
        for up, block in zip(self.up, self.blocks, strict=True):
            # Plain enlargement: given transposed convolutions here, the critics get a woven pattern for skin.
            enlarged = functional.interpolate(up(levels[-1]), scale_factor=2.0, mode="bilinear")
            levels.append(block(functional.relu(enlarged + skips.pop())))
        detail = functional.pixel_shuffle(self.to_rgb(levels[-1]).float().contiguous(), 2)
        base = functional.interpolate(draft, SIZE, mode="bilinear")
        colours = base[:, :3] + detail
        gains = 0.1 * torch.sigmoid(self.to_gains(levels[-2]).float().contiguous() - 2)
        grain = (functional.interpolate(gains, SIZE, mode="bilinear") * self.grain).sum(1, keepdim=True)
        # Grain is shading, so it scales with the colour. It also frays the outline where there is hair.
        return torch.cat([colours, base[:, 3:]], 1), grain * torch.cat(
            [colours.detach() + 1.2, torch.full_like(grain, 0.4)], 1
        )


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

    def unwarped(self, embedding: Tensor, appearance: Tensor) -> tuple[Tensor, Tensor]:
        """The portraits in the mean shape, and the flows that give each its own."""
        coefficients = self.coefficients(embedding, appearance)
        sharpened, grain = self.refiner(self.bases.texture(coefficients))
        return self.bases.on_backdrop(sharpened + grain, SIZE), self.bases.flow(coefficients)

    def forward(self, embedding: Tensor, appearance: Tensor) -> Tensor:
        return warped(*self.unwarped(embedding, appearance))


def _normed(layer: nn.Conv2d | nn.ConvTranspose2d, batch_norm: bool) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels)) if batch_norm else layer
