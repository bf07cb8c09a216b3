"""A trained EdgeNeXt-XS as the starting weights of a SwiftNet, which would take far longer to learn from nothing.

The result is only near the original. Block-by-block training closes the gap.
"""

from typing import Any

import torch
from torch import Tensor, nn

from enface.errors import ConfigError
from enface.models.pack import Pack
from enface.training.distillation import recording
from enface.training.encoder.network import SIZE, Block
from enface.training.expert import pack_expert

_SOURCE = "edgenext_x_small"
_GELU_SLOPE = 1.702  # GELU(x) is close to SiLU(1.702 x) / 1.702.


@torch.no_grad()
def convert(pack: Pack, network: Any, examples: Tensor) -> None:
    """Overwrite `network`. The spreads that stand in for layer norms are measured on prepared `examples`."""
    spec = pack.manifest.encoder
    if (spec.architecture, spec.size, spec.dimensions) != (_SOURCE, SIZE, network.head[2].out_channels):
        raise ConfigError(
            f"{pack.folder}: convert_from needs an {_SOURCE} encoder of {SIZE} pixels, as wide as the teacher"
        )
    source: Any = pack_expert(pack).network
    blocks = [block for stage in source.stages for block in stage.blocks]
    with recording([block.norm for block in blocks]) as calls:
        source(examples)
    ours = [block for block in network.modules() if isinstance(block, Block)]
    for block, theirs, (normed, _) in zip(ours, blocks, calls, strict=True):
        _convert_block(block, theirs, normed)
    _copy_layer(network.stem[0], source.stem[0])
    _copy_norm(network.stem[1], source.stem[1])
    for stage, theirs in zip(network.stages[1:], source.stages[1:], strict=True):
        _copy_norm(stage.downsample[0], theirs.downsample[0])
        _copy_layer(stage.downsample[1], theirs.downsample[1])
    _copy_norm(network.head[1], source.head.norm)
    _copy_layer(network.head[2], source.head.fc)


def _convert_block(block: Block, theirs: Any, normed: Tensor) -> None:
    if block.places is None:
        _copy_spread(block.spread, theirs.conv_dw.weight, theirs.conv_dw.bias)
    else:
        # Theirs spreads all but the last few channels, in groups.
        weight, bias = (torch.cat([getattr(conv, name) for conv in theirs.convs]) for name in ("weight", "bias"))
        unchanged = nn.functional.pad(torch.ones(len(theirs.gamma) - len(weight), 1, 1, 1), (1, 1, 1, 1))
        _copy_spread(block.spread, torch.cat([weight, unchanged]), bias)
        _fill(block.places, theirs.pos_embd((1, *normed.shape[1:3])) if theirs.pos_embd else 0 * block.places)
    if block.attention:
        _copy_norm(block.attention.norm, theirs.norm_xca)
        _copy_layer(block.attention.qkv, theirs.xca.qkv)
        _copy_layer(block.attention.project, theirs.xca.proj, theirs.gamma_xca)
        _fill(block.attention.temperature, theirs.xca.temperature)
    slope = 1.0 if isinstance(block.activation, nn.ReLU) else _GELU_SLOPE
    _copy_layer(block.expand, theirs.mlp.fc1, slope)
    _copy_layer(block.project, theirs.mlp.fc2, 1 / slope)
    _fill(block.get_parameter("gamma"), theirs.gamma)
    if block.norm:
        _copy_norm(block.norm, theirs.norm)
    elif block.gains is not None:
        weight = block.expand.weight[:, :, 0, 0]
        block.expand.get_parameter("bias").add_(weight @ theirs.norm.bias)
        weight *= theirs.norm.weight
        weight -= weight.mean(1, keepdim=True)
        block.gains.copy_(normed.var(-1, correction=0).add(theirs.norm.eps).rsqrt().mean(0))


def _copy_spread(layer: Any, weight: Tensor, bias: Tensor) -> None:
    _fill(layer.weight, nn.functional.pad(weight, [(layer.weight.shape[-1] - weight.shape[-1]) // 2] * 4))
    _fill(layer.bias, bias)


def _copy_norm(ours: Any, theirs: nn.LayerNorm) -> None:
    # Spare channels start at zero, which narrows the spread that a norm divides by.
    _fill(ours.norm.weight, theirs.weight * (len(theirs.weight) / len(ours.norm.weight)) ** 0.5)
    _fill(ours.norm.bias, theirs.bias)


def _copy_layer(ours: Any, theirs: Any, scale: Tensor | float = 1.0) -> None:
    scales = scale * torch.ones_like(theirs.bias)
    weight = theirs.weight if theirs.weight.ndim == 4 else theirs.weight[:, :, None, None]
    _fill(ours.weight, weight * scales[:, None, None, None])
    _fill(ours.bias, theirs.bias * scales)


def _fill(parameter: Tensor, values: Tensor) -> None:
    """Zeros where `values` are smaller."""
    parameter.zero_()[tuple(slice(side) for side in values.shape)] = values
