"""Matching a student's layers to a teacher's."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def recording(blocks: Sequence[nn.Module]) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Yield a list that fills with each block's input and output as the network runs."""
    calls: list[tuple[Tensor, Tensor]] = []
    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(
                block.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0], output)))
            )
        yield calls


def unexplained(outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """The mean share of the targets' variance that the outputs miss, for pairs shaped (N, channels, ...).

    Channels count nearly alike: a few huge ones would otherwise be all that a student learns.
    """
    errors = []
    for output, target in zip(outputs, targets, strict=True):
        rows, wanted = _by_channel(output), _by_channel(target)
        some = wanted[:: 1 + len(wanted) // 2048 | 1]
        variance = (some - some.mean(0)).square().mean(0)
        errors.append(((rows - wanted).square().mean(0) / (variance + 0.3 * variance.mean() + 1e-8)).mean())
    return torch.stack(errors).mean()


class Sensitivity:
    """How much an error in each block's output would turn the network's embedding.

    Variance is a poor guide to that: a faint channel can matter more than a loud one.
    """

    def __init__(self, network: nn.Module, blocks: Sequence[nn.Module], batches: Iterable[Tensor]) -> None:
        samples = []
        for pictures in batches:
            with recording(blocks) as calls:
                embeddings = nn.functional.normalize(network(pictures.requires_grad_()))
            samples.append(
                torch.autograd.grad(embeddings, [output for _, output in calls], torch.randn_like(embeddings))
            )
        # Each block's Fisher matrix, taken as a weight a place times a matrix over channels.
        self._places, self._channels = [], []
        for gradients in map(torch.cat, zip(*samples, strict=True)):
            places = gradients.square().mean((0, 1)).sqrt()
            places = places + 0.1 * places.mean() + 1e-20
            rows = _by_channel(gradients / places)
            fisher = (rows.T @ rows / len(rows)).double()
            floor = 0.03 * fisher.diagonal().median() + 1e-9
            self._places.append(places)
            self._channels.append(torch.linalg.cholesky(fisher + floor * torch.eye(len(fisher))).float())

    def of(self, block: int, output: Tensor, target: Tensor) -> Tensor:
        """About the 1 - cosine that this block's error alone would cause. What the target lacks is free."""
        # Sliced with channels last, or the gradient would come back in a layout that is twice as slow.
        ours = output.movedim(1, -1)[: len(target), ..., : target.shape[1]]
        errors = (ours.float() - target.movedim(1, -1)) * self._places[block][..., None]
        return (errors.flatten(0, -2) @ self._channels[block]).square().sum() / (2 * len(target))


def _by_channel(values: Tensor) -> Tensor:
    return values.movedim(1, -1).flatten(0, -2).float()
