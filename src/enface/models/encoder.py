"""Aligned crops to embeddings and appearance codes."""

import numpy as np

from enface.arrays import Floats, Pixels
from enface.models.pack import Pack
from enface.models.session import open_session
from enface.models.specs import CropModelSpec


def unit_rows(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class CropModel:
    """Runs a pack's encoder or appearance model."""

    def __init__(self, pack: Pack, spec: CropModelSpec) -> None:
        self.spec = spec
        self._session = open_session(pack.read(spec), str(pack.folder / spec.file))
        self._input = self._session.get_inputs()[0].name

    def __call__(self, crops: Pixels) -> Floats:
        """(N, size, size, 3) RGB crops to the model's first output, (N, ...) float32."""
        return self._session.run(None, {self._input: self.spec.pixels.to_input(crops)})[0]
