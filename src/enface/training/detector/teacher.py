"""A pack's detector as a teacher, with its inner layers in view."""

from collections.abc import Sequence

import numpy as np
import onnx
import torch
from torch import Tensor

from enface.arrays import Pixels
from enface.models.detector_grid import OUTPUT_NAMES, STRIDES
from enface.models.pack import Pack
from enface.models.session import open_session

BLANK = np.zeros((1, STRIDES[-1], STRIDES[-1], 3), np.uint8)


class DetectorTeacher:
    def __init__(self, pack: Pack, layers: Sequence[str] = ()) -> None:
        """Showing a layer stops the runtime from fusing it, so name no more `layers` than are needed."""
        self._pixels, self._layers = pack.manifest.detector.pixels, list(layers)
        model = onnx.load_from_string(pack.read(pack.manifest.detector))
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, layers))
        self._input, self._session = model.graph.input[0].name, open_session(model.SerializeToString(), "the teacher")

    def __call__(self, pictures: Pixels) -> tuple[list[Tensor], list[Tensor]]:
        """From (N, height, width, 3) RGB: (N, cells, values) outputs in OUTPUT_NAMES order, and the inner maps."""
        results = self._session.run(OUTPUT_NAMES + self._layers, {self._input: self._pixels.to_input(pictures)})
        tensors = list(map(torch.from_numpy, results))
        maps = [layer.contiguous(memory_format=torch.channels_last) for layer in tensors[len(OUTPUT_NAMES) :]]
        return tensors[: len(OUTPUT_NAMES)], maps


def inner_layers(pack: Pack, activated: bool) -> dict[str, torch.Size]:
    """In running order, the maps after or before each ReLU, with their shapes for the picture BLANK."""
    nodes = onnx.load_from_string(pack.read(pack.manifest.detector)).graph.node
    names = [(node.output if activated else node.input)[0] for node in nodes if node.op_type == "Relu"]
    return {name: layer.shape for name, layer in zip(names, DetectorTeacher(pack, names)(BLANK)[1], strict=True)}
