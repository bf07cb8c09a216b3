"""Models that turn aligned crops into arrays: encoders, appearance models and other people's recognisers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnxruntime import InferenceSession

from enface.arrays import Floats, Pixels
from enface.errors import PackError, explain
from enface.geometry import arcface_template, fit_similarity
from enface.media.pictures import Picture
from enface.models.pack import Pack
from enface.models.specs import CropModelSpec, PixelFormat


def unit_rows(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True, eq=False)
class CropModel:
    function: Callable[[Pixels], Floats]
    """Maps (N, size, size, 3) uint8 RGB crops to (N, ...) values. Several threads may call it at once."""
    name: str
    """Stands for this model in galleries and thresholds, so it must change whenever the weights do."""
    size: int = 112
    template: Floats | None = None
    """The (5, 2) landmarks of a crop. Default: the ArcFace template."""

    def cut(self, image: Pixels | Picture, landmarks: Floats) -> Pixels:
        template = arcface_template(self.size) if self.template is None else self.template
        return Picture.of(image).warped(fit_similarity(landmarks, template), self.size)

    def __call__(self, crops: Pixels) -> Floats:
        values = np.asarray(self.function(crops), np.float32)
        if values.ndim < 2 or len(values) != len(crops) or not np.isfinite(values).all():
            raise PackError(
                f"{self.name}: expected a row of finite values for each of {len(crops)} crops, got {values.shape}"
            )
        return values


def pack_model(pack: Pack, spec: CropModelSpec) -> CropModel:
    return CropModel(onnx_function(pack.session(spec), spec.pixels, spec.file), spec.sha256, spec.size)


def onnx_function(session: InferenceSession, pixels: PixelFormat, source: str) -> Callable[[Pixels], Floats]:
    """Runs a graph on (N, size, size, 3) RGB crops, and gives its first output."""
    entry, output = session.get_inputs()[0], session.get_outputs()[0]
    # Published models often declare a batch of one, on the input or only on the output.
    one_by_one = any(port.shape[:1] == [1] for port in (entry, output))

    def run(crops: Pixels) -> Floats:
        planes = pixels.to_input(crops)
        try:
            parts = planes[:, None] if one_by_one else [planes]
            return np.concatenate([session.run([output.name], {entry.name: part})[0] for part in parts])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise PackError(
                f"{source}: takes {entry.type} {entry.shape}, not {planes.shape}: {explain(error)}"
            ) from error

    return run
