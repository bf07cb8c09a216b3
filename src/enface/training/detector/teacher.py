"""A pack's detector as a teacher, with its last inner layers in view."""

import numpy as np
import onnx
import torch
from torch import Tensor

from enface.arrays import Pixels
from enface.models.detector_grid import OUTPUT_NAMES, STRIDES
from enface.models.pack import Pack
from enface.models.session import open_session


class DetectorTeacher:
    def __init__(self, pack: Pack) -> None:
        self._pixels = pack.manifest.detector.pixels
        graph = pack.read(pack.manifest.detector)
        model = onnx.load_from_string(graph)
        self._input = model.graph.input[0].name
        layers = [node.output[0] for node in model.graph.node if node.op_type == "Relu"]
        blank = np.zeros((1, STRIDES[-1], STRIDES[-1], 3), np.uint8)
        self._show(graph, layers)
        last = {STRIDES[-1] // shown.shape[-1]: name for name, shown in zip(layers, self(blank)[1], strict=True)}
        # No more than are needed, since showing a layer stops the runtime from fusing it.
        self._show(graph, [last[stride] for stride in STRIDES] if last.keys() >= set(STRIDES) else [])
        self.widths = [shown.shape[1] for shown in self(blank)[1]]

    def __call__(self, pictures: Pixels) -> tuple[list[Tensor], list[Tensor]]:
        """From (N, height, width, 3) RGB: (N, cells, values) outputs in OUTPUT_NAMES order, and the inner maps."""
        results = self._session.run(OUTPUT_NAMES + self._layers, {self._input: self._pixels.to_input(pictures)})
        tensors = list(map(torch.from_numpy, results))
        return tensors[: len(OUTPUT_NAMES)], tensors[len(OUTPUT_NAMES) :]

    def _show(self, graph: bytes, layers: list[str]) -> None:
        model = onnx.load_from_string(graph)
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, layers))
        self._layers, self._session = layers, open_session(model.SerializeToString(), "the teacher")
