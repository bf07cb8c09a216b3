"""Matching a student's layers to a teacher's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def recording(blocks: Sequence[nn.Module]) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Yield a list that fills with each block's input and output as the network runs."""
    calls: list[tuple[Tensor, Tensor]] = []
    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0], output))))
        yield calls


def unexplained(outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """The mean share of the targets' variance that the outputs miss, for pairs shaped (N, channels, ...).

    Channels count nearly alike: a few huge ones would otherwise be all that a student learns.
    """
    errors = []
    for output, target in zip(outputs, targets, strict=True):
        rows, wanted = (values.movedim(1, -1).flatten(0, -2).float() for values in (output, target))
        some = wanted[:: 1 + len(wanted) // 2048 | 1]
        variance = (some - some.mean(0)).square().mean(0)
        errors.append(((rows - wanted).square().mean(0) / (variance + 0.3 * variance.mean() + 1e-8)).mean())
    return torch.stack(errors).mean()
