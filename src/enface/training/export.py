"""Torch modules as ONNX graphs, each checked against the module it came from."""

import io
import warnings
from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from enface.errors import PackError
from enface.models.session import open_session
from enface.training.device import computing_on
from enface.training.saved_networks import exportable

_HALF_SUFFIX = ".half"
_TOLERANCE = 0.01  # Root-mean-square error over the output's own size; half-precision weights use about a tenth.


@computing_on("cpu")
def to_onnx(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    *,
    half: bool = True,
    free_size: bool = False,
    folded: bool = False,
) -> bytes:
    """Export with a free batch size. Weights keep their names unless `folded`; `half` stores them in 16 bits."""
    module, inputs = deepcopy(module).cpu().eval(), {name: example.cpu() for name, example in inputs.items()}
    axes = {name: {0: "batch"} for name in [*inputs, *outputs]}
    if free_size:
        axes |= {name: {0: "batch", 2: "height", 3: "width"} for name in inputs}
        axes |= {name: {0: "batch", 1: f"{name}_cells"} for name in outputs}
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        examples = tuple(example[:2] for example in inputs.values())
        torch.onnx.export(
            exportable(module, examples),
            examples,
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
            do_constant_folding=folded,
            opset_version=20,
            dynamo=False,
        )
        expected = module(*inputs.values())
    model = onnx.load_from_string(buffer.getvalue())
    if half:
        _store_in_half_precision(model.graph)
    graph = model.SerializeToString()
    _check(graph, inputs, [expected] if isinstance(expected, Tensor) else expected)
    return graph


def weights_of(graph: bytes) -> dict[str, Tensor]:
    """The named weights of a graph that `to_onnx` made."""
    model = onnx.load_from_string(graph)
    weights = {
        entry.name.removesuffix(_HALF_SUFFIX): torch.from_numpy(numpy_helper.to_array(entry).copy())
        for entry in model.graph.initializer
    }
    # The exporter stores equal tensors once, and names the copies with Identity nodes.
    copies = [node for node in model.graph.node if node.op_type == "Identity" and node.input[0] in weights]
    return weights | {node.output[0]: weights[node.input[0]] for node in copies}


def _store_in_half_precision(graph: onnx.GraphProto) -> None:
    """ONNX Runtime folds the casts when it loads the model, so this halves the file and costs no speed."""
    for entry in graph.initializer:
        values, name = numpy_helper.to_array(entry), entry.name
        if values.dtype == np.float32 and values.size > 4096 and np.abs(values).max() < 6e4:
            entry.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + _HALF_SUFFIX))
            graph.node.insert(0, helper.make_node("Cast", [entry.name], [name], to=onnx.TensorProto.FLOAT))


def _check(graph: bytes, inputs: dict[str, Tensor], expected: Sequence[Tensor]) -> None:
    session = open_session(graph, "the exported model")
    results = session.run(None, {entry.name: inputs[entry.name].numpy() for entry in session.get_inputs()})
    for result, wanted in zip(results, expected, strict=True):
        error = float((torch.from_numpy(result) - wanted).norm() / wanted.norm().clamp(min=1e-6))
        if not error <= _TOLERANCE:
            raise PackError(f"the exported model differs from the trained one by {error:.1%}")
