"""Rescaling a SwiftNet's channels to one range, without changing its answers.

In 8 bits all the channels of a map share one step size, and a faint channel can matter more than a loud one.
"""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from enface.training.encoder.network import Block, ChannelNorm

Ranges = dict[nn.Module, Tensor]


class _Scale(nn.Module):
    def __init__(self, scales: Tensor) -> None:
        super().__init__()
        self.scales = scales

    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.scales


def balance(network: Any, examples: Tensor) -> None:
    """In place, for the ranges that prepared `examples` give."""
    given, made = _ranges(network, examples)
    first, second, *_ = network.stages
    # The first stage runs wholly in integers. In the others the maps are small and matter more, so only
    # the layers that mix channels do.
    stream = torch.stack([made[layer] for layer in (network.stem[1], *first.blocks)]).amax(0)
    _divide_outputs(network.stem[1], stream)
    second.downsample[0].restore = _Scale(stream)
    for block in first.blocks:
        block.spread.weight.mul_(stream[:, None, None, None])
        _divide_outputs(block.project, stream / block.gamma)
        block.gamma = None
        if block.gains is not None:
            _divide_outputs(block.spread, made[block.spread])
            block.gains.mul_(made[block.spread][:, None, None])
    for block in (layer for layer in network.modules() if isinstance(layer, Block)):
        if block.gamma is not None:
            _divide_outputs(block.project, made[block.project])
            block.gamma.mul_(made[block.project])
        if block.gains is not None:
            block.gains.div_(given[block.expand][:, None, None])
            block.expand.weight.mul_(given[block.expand][:, None, None])
        if block.norm:
            _hand_on(block.norm, block.expand, given[block.expand])
        if block.attention:
            _hand_on(block.attention.norm, block.attention.qkv, given[block.attention.qkv])


def _hand_on(layer: nn.Module, reader: nn.Conv2d, scales: Tensor) -> None:
    _divide_outputs(layer, scales)
    reader.weight.mul_(scales[:, None, None])


def _divide_outputs(layer: nn.Module, scales: Tensor) -> None:
    for parameter in (layer.norm if isinstance(layer, ChannelNorm) else layer).parameters():
        parameter.movedim(0, -1).div_(scales)


def _ranges(network: nn.Module, examples: Tensor) -> tuple[Ranges, Ranges]:
    """For each layer, the largest size of each channel that it is given, and of each that it makes."""
    given: Ranges = {}
    made: Ranges = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        for ranges, maps in ((given, inputs[0]), (made, output)):
            sizes = maps.abs().amax((0, 2, 3))
            ranges[layer] = torch.maximum(ranges.get(layer, 1e-3 * sizes.median() + 1e-12), sizes)

    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | ChannelNorm | Block):
                hooks.enter_context(layer.register_forward_hook(note))
        for some in examples.split(32):
            network(some)
    return given, made
