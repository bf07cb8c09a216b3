"""Training in several processes under `accelerate launch`. Each draws its own batches, and they average gradients.

In a single process, nothing here does anything.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

_PATIENCE = timedelta(days=2)  # The others wait while the leader aligns every photo.


def join(device: str) -> None:
    """Meet the other processes, and with `cuda` take this one's GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        from accelerate import PartialState

        PartialState(cpu=device == "cpu", timeout=_PATIENCE)


def rank() -> int:
    """0 for the leader, which alone writes to the run's folder."""
    return distributed.get_rank() if _in_team() else 0


@contextmanager
def leader_first() -> Iterator[None]:
    """The others enter the block once the leader has left it."""
    if rank():
        distributed.barrier()
    yield
    if _in_team() and not rank():
        distributed.barrier()


def average_gradients(parameters: Iterable[Tensor]) -> None:
    if _in_team():
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        joined = torch.cat([gradient.flatten() for gradient in gradients]) / distributed.get_world_size()
        distributed.all_reduce(joined)
        for gradient, mean in zip(gradients, joined.split([one.numel() for one in gradients]), strict=True):
            gradient.copy_(mean.view(gradient.shape))


def largest(values: Sequence[float]) -> list[float]:
    """Each value's maximum over the team."""
    if not _in_team():
        return list(values)
    distributed.all_reduce(joined := torch.tensor(values, dtype=torch.float64), distributed.ReduceOp.MAX)
    return joined.tolist()


@torch.no_grad()
def copy_leaders(networks: Iterable[object]) -> None:
    """Take the leader's weights. Rounding differs between machines, so equal steps can still drift apart."""
    for network in networks if _in_team() else []:
        for values in network.state_dict().values() if isinstance(network, nn.Module) else []:
            distributed.broadcast(shared := values.contiguous(), 0)
            values.copy_(shared)


def _in_team() -> bool:
    return distributed.is_available() and distributed.is_initialized()
