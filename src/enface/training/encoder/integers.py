"""A SwiftNet's twin in 8-bit integers."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional

from enface.models.session import open_session
from enface.training.device import computing_on
from enface.training.encoder.balancing import balance
from enface.training.encoder.network import SwiftNet
from enface.training.export import to_onnx

log = logging.getLogger(__name__)

_IN_INTEGERS = re.compile(r"stages\.0\.|expand|activation|project|qkv")
_LEAST_COSINE = 0.97
_WEIGHT_STEPS = 64  # Each side of zero: seven bits, since processors without VNNI saturate on eight.


@computing_on("cpu")
@torch.no_grad()
def to_integers(network: SwiftNet, examples: Tensor) -> bytes | None:
    """ONNX, with ranges set on prepared `examples`. None if its embeddings would stray from the network's."""
    network, examples = deepcopy(network).cpu().eval(), examples.cpu().contiguous()
    wanted = torch.cat([network(some) for some in examples.split(32)])
    balance(network, examples)
    _round_weights(network, examples)
    model = onnx.load_from_string(to_onnx(network, {"crop": examples[:3]}, ["embedding"], half=False, folded=True))
    in_floats = [node.name for node in model.graph.node if not _IN_INTEGERS.search(node.name.replace("/", "."))]
    with TemporaryDirectory() as scratch, ExitStack() as quiet:
        logging.disable(logging.WARNING)  # Its advice on graph formats is not for our users.
        quiet.callback(logging.disable, logging.NOTSET)
        logging.root.addHandler(placeholder := logging.NullHandler())  # Or it would add one that repeats our messages.
        quiet.callback(logging.root.removeHandler, placeholder)
        quantization.quantize_static(
            model,
            path := Path(scratch, "integers.onnx"),
            _Examples(examples),
            quantization.QuantFormat.QOperator,
            ["Conv", "Add", "Mul", "Relu", "Clip", "Sigmoid"],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=in_floats,
        )
        graph = path.read_bytes()
    session = open_session(graph, "the 8-bit encoder")
    got = torch.from_numpy(np.concatenate([session.run(None, feed)[0] for feed in _Examples(examples)]))
    cosine = functional.cosine_similarity(got, wanted).mean().item()
    log.info("The 8-bit encoder agrees with the trained one at a cosine of %.4f", cosine)
    return graph if cosine >= _LEAST_COSINE else None


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, examples: Tensor) -> None:
        self._feeds: Iterator[dict[str, np.ndarray]] = ({"crop": some.numpy()} for some in examples.split(8))

    def get_next(self) -> Any:
        return next(self._feeds, None)


def _round_weights(network: nn.Module, examples: Tensor) -> None:
    """Round each weight to the steps that it will be stored in, and make up for the error in those still to come.

    This is GPTQ (Frantar et al. 2023), with the bias as a last weight that is never rounded.
    """
    layers = [
        layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d) and _IN_INTEGERS.search(name)
    ]
    moments = dict.fromkeys(layers, torch.zeros(()))

    def note(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        patches = functional.unfold(inputs[0], layer.kernel_size, 1, layer.padding, layer.stride)
        columns = functional.pad(
            patches.transpose(0, 1).reshape(layer.groups, layer.weight[0].numel(), -1), (0, 0, 0, 1), value=1
        )
        moments[layer] = moments[layer] + columns @ columns.mT

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        for some in examples.split(8):
            network(some)
    for layer, moment in moments.items():
        bias, count = layer.get_parameter("bias"), layer.weight[0].numel()
        rows = torch.cat([layer.weight.flatten(1), bias[:, None]], 1).view(layer.groups, -1, count + 1).double()
        damping = 0.003 * moment.diagonal(0, 1, 2)[:, :count].mean(1)[:, None, None] + 1e-6 * moment[:, -1:, -1:]
        factor = torch.linalg.cholesky(torch.linalg.inv((moment + damping * torch.eye(count + 1)).double()), upper=True)
        peaks, places = rows[..., :count].abs().max(2)
        steps, ends = peaks / _WEIGHT_STEPS + 1e-30, rows.gather(2, places[..., None])[..., 0]
        for column in range(count):
            # A row's largest weight stays as it is, since the step size is read from it.
            rounded = (rows[..., column] / steps).round().clamp(-_WEIGHT_STEPS, _WEIGHT_STEPS) * steps
            error = rows[..., column] - torch.where(places == column, ends, rounded)
            rows[..., column:] -= (
                error[..., None] * (factor[:, column, column:] / factor[:, column, column, None])[:, None]
            )
        layer.weight.copy_(rows[..., :count].reshape(layer.weight.shape))
        bias.copy_(rows[..., count].flatten())
