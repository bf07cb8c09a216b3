"""The decoder's first stage: a face as a sum of textures, warped by a sum of flow fields."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from enface.geometry import resize
from enface.training.fnm.config import FirstStageConfig
from enface.training.fnm.frame import BACKDROP, SIZE, oval
from enface.training.fnm.studio import OUTLINE_REACH, StudioSet
from enface.training.tensors import to_tensor

TEXTURE_SIZE, FLOW_SIZE = SIZE // 2, SIZE // 4
_CROWN_ROWS = 80


class FaceBases(nn.Module):
    """Only left halves are stored, so every face that it draws is symmetric: frontal and evenly lit."""

    texture_mean: Tensor
    textures: Tensor
    flows: Tensor
    backdrop: Tensor
    mirror_flow: Tensor
    taper: Tensor

    def __init__(self, config: FirstStageConfig) -> None:
        super().__init__()
        self.config = config
        self.texture_count = config.head_components + config.face_components
        self.count = self.texture_count + config.shape_components
        self.register_buffer("texture_mean", torch.zeros(4 * TEXTURE_SIZE**2 // 2))
        self.register_buffer("textures", torch.zeros(self.texture_count, 4 * TEXTURE_SIZE**2 // 2))
        self.register_buffer("flows", torch.zeros(config.shape_components, FLOW_SIZE**2))
        self.register_buffer("backdrop", torch.tensor(BACKDROP)[:, None, None] / 127.5 - 1, persistent=False)
        self.register_buffer("mirror_flow", torch.tensor([-1.0, 1.0])[:, None, None], persistent=False)
        rows = (torch.arange(FLOW_SIZE)[:, None] + 0.5) * (SIZE / FLOW_SIZE)
        # A flow that reached above the texture would smear its first row into streaks.
        self.register_buffer(
            "taper", (rows / _CROWN_ROWS).clamp(max=1).mul(torch.pi / 2).sin().square(), persistent=False
        )

    def forward(self, coefficients: Tensor) -> Tensor:
        """(N, count) coefficients of about unit variance to (N, 3, 112, 112) RGB in about -1..1."""
        return warped(self.on_backdrop(self.texture(coefficients), TEXTURE_SIZE), self.flow(coefficients))

    def texture(self, coefficients: Tensor) -> Tensor:
        """(N, 4, 112, 112) in the mean shape: RGB, then the distance inside the head's outline."""
        halves = self.texture_mean + coefficients[:, : self.texture_count] @ self.textures
        halves = halves.float().view(-1, 4, TEXTURE_SIZE, TEXTURE_SIZE // 2)
        return torch.cat([halves, halves.flip(3)], 3)

    def flow(self, coefficients: Tensor) -> Tensor:
        """(N, 2, 56, 56) x, y in portrait pixels: how far from each point of a portrait its texture lies."""
        halves = (coefficients[:, self.texture_count :] @ self.flows).float().view(-1, 2, FLOW_SIZE, FLOW_SIZE // 2)
        return torch.cat([halves, halves.flip(3) * self.mirror_flow], 3) * self.taper

    def on_backdrop(self, textures: Tensor, size: int) -> Tensor:
        """(N, 4, size, size) textures cut out along their outlines, as (N, 3, size, size) RGB."""
        # Blended masks would blur. Blended distances from the outline still cross zero at one sharp edge.
        alpha = torch.sigmoid(textures[:, 3:] * (OUTLINE_REACH * 2 * size / SIZE))
        return self.backdrop + alpha * (textures[:, :3] - self.backdrop)

    def fit(self, studio: StudioSet) -> None:
        """Fit the bases by principal components.

        A few components draw the whole head. The rest are spent inside the face, where identity is,
        and so cannot mottle the hair.
        """
        # Softer than the critics' weights: a blurred photo still shows what faces are like.
        weights = functional.normalize(torch.as_tensor(studio.weights).float().sqrt(), p=1, dim=0)
        self.texture_mean.copy_(weights @ self._symmetric_halves(studio)[0])
        self.project(studio, fit_with=weights)

    def project(self, studio: StudioSet, fit_with: Tensor | None = None) -> Tensor:
        """The (N, count) coefficients nearest to each face; with (N,) weights, each basis is fitted first."""

        def scores(rows: Tensor, basis: Tensor, emphasis: Tensor | float) -> Tensor:
            if fit_with is not None:
                basis.copy_(_components(rows, fit_with, len(basis), emphasis))
            seen = basis * emphasis
            return (rows * emphasis) @ seen.T / seen.square().sum(1).clamp(min=1e-8)

        textures, flows = self._symmetric_halves(studio)
        textures = textures - self.texture_mean
        face_mask = _face_mask(TEXTURE_SIZE, [1, 1, 1, 0])
        head_basis, face_basis = self.textures.split([self.config.head_components, self.config.face_components])
        head = scores(textures, head_basis, 0.3 + face_mask)
        face = scores((textures - head @ head_basis) * face_mask, face_basis, 1.0)
        return torch.cat([head, face, scores(flows, self.flows, 0.25 + _face_mask(FLOW_SIZE, [1, 1]))], 1)

    def _symmetric_halves(self, studio: StudioSet) -> tuple[Tensor, Tensor]:
        textures = to_tensor([resize(texture, TEXTURE_SIZE, TEXTURE_SIZE) for texture in studio.textures])
        flows = torch.as_tensor(studio.flows).permute(0, 3, 1, 2)
        return _left_half(textures + textures.flip(3)) / 2, _left_half(flows + flows.flip(3) * self.mirror_flow) / 2


def warped(pictures: Tensor, flows: Tensor) -> Tensor:
    """(N, 3, size, size) pictures in the mean shape, pulled into each face's own."""
    size = pictures.shape[-1]
    places = (torch.arange(size) + 0.5) * (2 / size) - 1
    offsets = functional.interpolate(flows * (2 / SIZE), size, mode="bilinear")
    grid = offsets + torch.stack(torch.meshgrid(places, places, indexing="xy"))
    return functional.grid_sample(pictures, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)


def _left_half(pictures: Tensor) -> Tensor:
    return pictures[..., : pictures.shape[-1] // 2].flatten(1)


def _face_mask(size: int, channels: list[int]) -> Tensor:
    return _left_half(torch.as_tensor(oval(size, 130, 62, 76, 20)) * torch.tensor(channels)[None, :, None, None])


def _components(rows: Tensor, weights: Tensor, count: int, emphasis: Tensor | float) -> Tensor:
    """The (count, D) basis in which (N, D) rows have unit variance; zero past what the rows can span."""
    roots = weights.sqrt()[:, None]
    emphasised = rows * roots * emphasis
    variances, vectors = torch.linalg.eigh((emphasised @ emphasised.T).double())
    vectors = (vectors * (variances > 1e-4)).flip(1)[:, :count].float()
    return functional.pad(vectors, (0, count - vectors.shape[1])).T @ (rows * roots)
