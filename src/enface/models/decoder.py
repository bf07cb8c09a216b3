"""Embeddings and appearance codes to portraits."""

import cv2
import numpy as np

from enface.arrays import Floats, Pixels
from enface.errors import PackError
from enface.geometry import pull
from enface.models.pack import Pack
from enface.models.specs import CropModelSpec, DecoderSpec


def drawing_specs(pack: Pack) -> tuple[CropModelSpec, DecoderSpec]:
    """The appearance model and the decoder."""
    if pack.manifest.appearance is None or pack.manifest.decoder is None:
        raise PackError(f"{pack.folder}: this pack has no decoder; train one with `enface train fnm`")
    return pack.manifest.appearance, pack.manifest.decoder


class Decoder:
    def __init__(self, pack: Pack) -> None:
        self.spec = drawing_specs(pack)[1]
        self._session = pack.session(self.spec)
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def __call__(self, embeddings: Floats, appearances: Floats) -> Pixels:
        """(N, dimensions) unit embeddings and (N, ...) codes to (N, size, size, 3) RGB."""
        # The paper's decoder reads only the expert's feature map, which travels as the appearance code.
        offered = {"embedding": embeddings, "appearance": appearances}
        outputs = self._session.run(None, {name: offered[name] for name in self._inputs})
        portraits = np.stack([cv2.convertScaleAbs(picture) for picture in outputs[0]])
        if not self.spec.flow:
            return portraits
        # Left out of the graph, since ONNX Runtime's GridSample takes as long as all the rest.
        flows = (cv2.resize(flow, (self.spec.size,) * 2) for flow in outputs[1])
        return np.stack(
            [pull(portrait, flow, cv2.INTER_CUBIC) for portrait, flow in zip(portraits, flows, strict=True)]
        )
