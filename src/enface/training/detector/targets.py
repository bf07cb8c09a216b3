"""What the student should answer: the teacher's grid, corrected by what is known of the mosaic."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from enface.models.detector_grid import STRIDES, grid_cells
from enface.training.detector.mosaics import Mosaic

_SURE = 0.85  # The squared score that a known face's best cell should reach.
_TINY = 18  # A smaller face is as much as the teacher makes of it; boosting would teach false alarms.


@dataclass(frozen=True)
class Grid:
    """Every cell of every stride, for one mosaic or a batch. Boxes and landmarks are in cell units."""

    scores: Tensor
    """(..., cells): the class score times the object score."""
    boxes: Tensor
    """(..., cells, 4): centre offset and log size."""
    landmarks: Tensor
    """(..., cells, 10)."""


def join_strides(outputs: list[Tensor]) -> list[Tensor]:
    """Outputs in OUTPUT_NAMES order to one (N, cells, values) float32 tensor a head."""
    count = len(STRIDES)
    return [torch.cat(outputs[start : start + count], 1).float() for start in range(0, len(outputs), count)]


def corrected_grid(seen: Grid, mosaic: Mosaic) -> tuple[Grid, Tensor]:
    """The target for one mosaic, and (cells,) booleans for the cells that surely hold no face."""
    origins, strides = map(torch.from_numpy, grid_cells(*mosaic.pasted.shape))
    centres = (seen.boxes[:, :2] + origins) * strides
    sizes = seen.boxes[:, 2:].mean(1).exp() * strides[:, 0]
    columns, rows = centres.long().clamp(0, len(mosaic.pasted) - 1).T
    empty = ~torch.from_numpy(mosaic.pasted)[rows, columns]
    scores, landmarks = seen.scores * ~empty, seen.landmarks.clone()
    for points, size in zip(torch.from_numpy(mosaic.landmarks).float(), mosaic.sizes, strict=True):
        near = (centres - points.mean(0)).norm(dim=1) < 0.33 * size
        owned = near & (sizes > 0.5 * size) & (sizes < 1.5 * size) & ~empty
        if owned.any():
            landmarks[owned] = (points / strides[owned, None] - origins[owned, None]).flatten(1)
            if size >= _TINY:
                scores[owned] *= _SURE / scores[owned].max().clamp(min=0.01)
    return Grid(scores, seen.boxes, landmarks), empty


def grid_losses(logits: list[Tensor], wanted: Grid, empty: Tensor, negative_weight: float) -> dict[str, Tensor]:
    """The student's errors against a batch of targets, a face's cell."""
    classes, objects, boxes, landmarks = join_strides(logits)
    scores = (classes.sigmoid() * objects.sigmoid())[..., 0].clamp(1e-6, 1 - 1e-6)
    # Focal weighting: of thousands of empty cells, only the hard negatives count.
    errors = functional.binary_cross_entropy(scores, wanted.scores, reduction="none") * (scores - wanted.scores) ** 2
    weights = wanted.scores / (wanted.scores.sum() + 1)
    cells_across = wanted.boxes[..., 2:].mean(-1).exp().clamp(min=1)
    box_scale = torch.stack([cells_across, cells_across, *[torch.ones_like(cells_across)] * 2], -1)
    return {
        "faces": (errors * ~empty).sum() / (10 * len(scores)),
        "scenes": negative_weight * (errors * empty).sum() / (10 * len(scores)),
        "boxes": (weights * ((boxes - wanted.boxes) / box_scale).abs().mean(-1)).sum(),
        "landmarks": 6 * (weights * (landmarks - wanted.landmarks).abs().mean(-1) / cells_across).sum(),
    }
