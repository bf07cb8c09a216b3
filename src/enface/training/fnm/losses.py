"""Equations 3 to 5 of the paper. Portraits are (N, 3, 224, 224) RGB in -1..1."""

import torch
from torch import Tensor

from enface.training.fnm.frame import expert_view


def wasserstein(real: Tensor | float, from_wild: Tensor, from_normal: Tensor) -> Tensor:
    """Equation 3 from (N, critics) scores. The two kinds of fake count half each, to balance the real."""
    return (from_wild.mean() + from_normal.mean()) / 2 - torch.as_tensor(real).mean()


def identity_error(of_portraits: Tensor, of_photos: Tensor) -> Tensor:
    """Equation 4 from (N, D) unit embeddings: 1 - cosine, which is half their squared distance."""
    return (1 - (of_portraits * of_photos).sum(1)).mean()


def disturbed_view(portraits: Tensor, size: int) -> Tensor:
    """Crops for the expert, shifted, recoloured and noisy, so that no pattern tuned to its weights survives."""
    views, count = expert_view(portraits, size, shake=1.0), len(portraits)
    gain = torch.exp(0.12 * torch.randn(count, 1, 1, 1) + 0.04 * torch.randn(count, 3, 1, 1))
    return (views + 1) * gain - 1 + torch.randn_like(views[:, :1]) * (0.05 * torch.rand(count, 1, 1, 1))


def pixel_error(portraits: Tensor, real: Tensor) -> Tensor:
    """Equation 5, for pixels in 0..1."""
    return (portraits - real).abs().mean() / 2
