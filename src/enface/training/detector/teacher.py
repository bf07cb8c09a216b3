"""A pack's detector as a teacher, with its inner layers in view."""

import onnx
import torch
from torch import Tensor

from enface.arrays import Pixels
from enface.models.detector_grid import OUTPUT_NAMES
from enface.models.pack import Pack
from enface.models.session import open_session


class DetectorTeacher:
    def __init__(self, pack: Pack) -> None:
        self._pixels = pack.manifest.detector.pixels
        graph = pack.read(pack.manifest.detector)
        model = onnx.load_from_string(graph)
        self._layers = [node.input[0] for node in model.graph.node if node.op_type == "Relu"]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, self._layers))
        self._input = model.graph.input[0].name
        # Two sessions, since showing inner layers stops the runtime from fusing them.
        self._plain = open_session(graph, str(pack.folder))
        self._opened = open_session(model.SerializeToString(), str(pack.folder))

    def outputs(self, pictures: Pixels) -> list[Tensor]:
        """(N, height, width, 3) RGB to (N, cells, values) outputs in OUTPUT_NAMES order."""
        results = self._plain.run(OUTPUT_NAMES, {self._input: self._pixels.to_input(pictures)})
        return list(map(torch.from_numpy, results))

    def layers(self, pictures: Pixels) -> list[Tensor]:
        """Each inner layer's (N, channels, rows, columns) values before its ReLU."""
        if not self._layers:
            return []
        results = self._opened.run(self._layers, {self._input: self._pixels.to_input(pictures)})
        return [torch.from_numpy(layer).contiguous(memory_format=torch.channels_last) for layer in results]
