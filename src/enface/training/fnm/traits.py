"""What a face embedding leaves out: the broad traits, such as sex, age and build, that many people share.

A recogniser is trained to spread people evenly, so its embedding hides what they have in common, and a decoder
that only matches embeddings draws everyone young and androgynous. The expert's inner layers still hold
those traits, mixed with pose and light. They are the directions that change most between faces and least
between faces that the expert takes for the same person: a discriminant analysis that needs no labels.
"""

import numpy as np
import torch
from torch import Tensor, nn

from enface.arrays import Floats

TRAIT_COUNT = 32
_PAIRS, _NEIGHBOURS = 20_000, 12
_SAME_PERSON_COSINE = 0.36
_SHRINKAGE = 0.3
_LARGEST_NORM = 2.0


class TraitReader(nn.Module):
    mean: Tensor
    projection: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("projection", torch.zeros(width, TRAIT_COUNT))

    def forward(self, hidden: Tensor) -> Tensor:
        """The expert's (N, width) inner features to (N, 32) traits, whose squares sum to 1 on average."""
        traits = ((hidden.float() - self.mean) @ self.projection).float()
        # A crop unlike any face would otherwise be drawn as a monster.
        return traits / (traits.norm(dim=1, keepdim=True) / _LARGEST_NORM).clamp(min=1)

    def fit(self, embeddings: Tensor, hidden: Tensor, hidden_badly_lit: Tensor, odds: Floats) -> None:
        """From N faces' unit embeddings, their inner features in two views, and their chances of being drawn."""
        anchors = torch.as_tensor(np.random.default_rng(0).choice(len(odds), _PAIRS, p=odds))
        partners = _look_alikes(embeddings, anchors)
        mean, spread = hidden.mean(0), hidden.std(0, correction=0) + 1e-6
        faces = (hidden[anchors] - mean) / spread
        changes = (hidden_badly_lit[anchors] - hidden[partners]) / spread
        within = (changes.T @ changes / (2 * _PAIRS)).double() + _SHRINKAGE * torch.eye(len(mean))
        whitening = torch.linalg.inv(torch.linalg.cholesky(within))
        ratios, directions = torch.linalg.eigh(whitening @ (faces.T @ faces / _PAIRS).double() @ whitening.T)
        best = (whitening.T @ directions).flip(1)[:, :TRAIT_COUNT] / (ratios[-TRAIT_COUNT:].sum() + 1e-6).sqrt()
        self.mean.copy_(mean)
        self.projection[:, : best.shape[1]] = best / spread[:, None]


def shared_with_look_alikes(embeddings: Tensor, values: Tensor) -> Tensor:
    """Each face's (N, ...) values averaged with those of faces that the expert takes for the same person."""
    cosines, neighbours = _nearest(embeddings, torch.arange(len(embeddings)))
    others = values[neighbours]
    others[cosines <= _SAME_PERSON_COSINE] = torch.nan
    return others.nanmean(1)


def _nearest(embeddings: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    nearest = [(embeddings[some] @ embeddings.T).topk(min(_NEIGHBOURS, len(embeddings))) for some in rows.split(512)]
    return torch.cat([found.values for found in nearest]), torch.cat([found.indices for found in nearest])


def _look_alikes(embeddings: Tensor, anchors: Tensor) -> Tensor:
    """For each anchor row, a row that the expert takes for the same person; itself if there is no other."""
    rows, places = anchors.unique(return_inverse=True)
    cosines, neighbours = (values[places] for values in _nearest(embeddings, rows))
    chances = (cosines > _SAME_PERSON_COSINE) * (neighbours != anchors[:, None]) + 1e-9 * (
        neighbours == anchors[:, None]
    )
    chances[:, 0] += 1e-20  # Many copies of one photo can crowd an anchor out of its own list.
    picks = torch.multinomial(chances, 1, generator=torch.Generator(chances.device).manual_seed(0))
    return neighbours.gather(1, picks)[:, 0]
