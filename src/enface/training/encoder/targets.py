"""What the student should answer: better embeddings than the teacher gives for any one view."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from enface.arrays import Floats

_FRONTAL_YAW = 30
_SAME_PERSON_COSINE = 0.1  # Below this, the main face of a labelled photo is probably a bystander.


def person_targets(embeddings: Tensor, yaws: Floats, people: Sequence[Hashable], pull: float) -> Tensor:
    """Move each of (N, D) unit embeddings toward the mean of the same person's frontal ones.

    Turned faces move by `pull`; frontal ones by half of it, since the teacher is already sure of them.
    """
    numbers: dict[Hashable, int] = {}
    labels = torch.tensor([numbers.setdefault(person, len(numbers)) for person in people])
    frontal = torch.as_tensor(np.abs(yaws) < _FRONTAL_YAW)
    sums = embeddings.new_zeros(len(numbers), embeddings.shape[1]).index_add_(0, labels[frontal], embeddings[frontal])
    centres = functional.normalize(sums)[labels]
    trusted = (centres * embeddings).sum(1) > _SAME_PERSON_COSINE
    shares = torch.where(frontal, pull / 2, pull) * trusted
    return functional.normalize(embeddings.lerp(centres, shares[:, None]))
