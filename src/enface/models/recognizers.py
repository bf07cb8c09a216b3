"""Other people's recognisers: by name, as an ONNX file with a spec, or as any function."""

import hashlib
import json
import logging
import os
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from enface.arrays import Floats, Pixels
from enface.errors import PackError, explain
from enface.extras import needs_extra
from enface.files import read_text
from enface.geometry import ARCFACE_TEMPLATE
from enface.models.encoder import CropModel, onnx_function
from enface.models.session import Device, open_session
from enface.models.specs import PixelFormat, Record

log = logging.getLogger(__name__)

Recognizer = str | os.PathLike[str] | CropModel | Callable[[Pixels], Floats]

UNNAMED = "unnamed-"
_DLIB_CHIP = 150


class RecognizerSpec(Record, frozen=True):
    """The JSON file beside an ONNX recogniser. It has no defaults that could silently be wrong."""

    size: Annotated[int, Meta(gt=0, le=1024)]
    channels: str
    mean: float | tuple[float, float, float]
    std: float | tuple[float, float, float]

    @property
    def pixels(self) -> PixelFormat:
        scaling = {
            "mean": np.broadcast_to(self.mean, 3).tolist(),
            "std": np.broadcast_to(self.std, 3).tolist(),
        }
        return PixelFormat.checked({"channels": self.channels.strip().upper(), **scaling})


@dataclass(frozen=True)
class HubModel:
    repository: str
    file: str
    spec: RecognizerSpec
    licence: str
    sha256: str | None = None


_SIGNED = RecognizerSpec(size=112, channels="RGB", mean=127.5, std=127.5)
_INSIGHTFACE = "InsightFace: non-commercial research only"
HUB_MODELS = {
    "sface": HubModel(
        "opencv/face_recognition_sface",
        "face_recognition_sface_2021dec.onnx",
        RecognizerSpec(size=112, channels="RGB", mean=0, std=1),
        "Apache-2.0",
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    ),
    "buffalo_l": HubModel("immich-app/buffalo_l", "recognition/model.onnx", _SIGNED, _INSIGHTFACE),
    "buffalo_s": HubModel("immich-app/buffalo_s", "recognition/model.onnx", _SIGNED, _INSIGHTFACE),
    "auraface": HubModel("fal/AuraFace-v1", "glintr100.onnx", _SIGNED, "Apache-2.0"),
}


def load_recognizer(recognizer: Recognizer, device: Device = "cpu") -> CropModel:
    if isinstance(recognizer, CropModel):
        return recognizer
    if callable(recognizer):
        # Nothing tells one function's weights from another's, so nothing stored may be taken for its work.
        return CropModel(_one_at_a_time(recognizer), UNNAMED + secrets.token_hex(8))
    name = os.fspath(recognizer).lower()
    if name == "dlib":
        return dlib_recognizer()
    if name in HUB_MODELS:
        return hub_recognizer(name, HUB_MODELS[name], device)
    path = Path(recognizer)
    if not path.is_file():
        raise PackError(f"{path}: neither an ONNX file nor one of {', '.join(['dlib', *HUB_MODELS])}")
    return _onnx_recognizer(path, _read_spec(path.with_suffix(".json")), device)


def dlib_recognizer() -> CropModel:
    """The recogniser behind `face_recognition`, on chips cut by our landmarks: its own detector misses profiles."""
    # The models' package imports the retired pkg_resources, so only its files are used.
    models = find_spec("face_recognition_models")
    if not (models and models.origin and find_spec("dlib")):
        raise PackError(
            "dlib: not installed; get dlib (conda-forge has it built) and pip install face_recognition_models"
        )
    import dlib
    from threadpoolctl import ThreadpoolController

    weights = Path(models.origin).parent / "models" / "dlib_face_recognition_resnet_model_v1.dat"
    network = dlib.face_recognition_model_v1(str(weights))
    libraries = ThreadpoolController()

    def describe(chips: Pixels) -> Floats:
        # OpenBLAS's threads spin while they wait for each other, which on busy cores is up to 20 times slower.
        with libraries.limit(limits=1, user_api="blas"):
            return np.array([network.compute_face_descriptor(chip) for chip in chips])

    return CropModel(
        _one_at_a_time(describe), "dlib", _DLIB_CHIP, (ARCFACE_TEMPLATE - [5.7, 17.6]) * _DLIB_CHIP / 101.8
    )


def hub_recognizer(name: str, model: HubModel, device: Device) -> CropModel:
    with needs_extra("hub"):
        from huggingface_hub import hf_hub_download
    log.warning("%s comes from huggingface.co/%s. Licence: %s", name, model.repository, model.licence)
    try:
        path = Path(hf_hub_download(model.repository, model.file))
    except Exception as error:  # The hub's client passes on its HTTP library's errors too.
        raise PackError(f"{name}: cannot fetch {model.repository}/{model.file}: {explain(error)}") from error
    return _onnx_recognizer(path, model.spec, device, model.sha256)


def _read_spec(path: Path) -> RecognizerSpec:
    try:
        spec = RecognizerSpec.checked(json.loads(read_text(path)))
        _ = spec.pixels
    except (OSError, ValueError, RecursionError) as error:
        example = json.dumps(_SIGNED.as_dict())
        raise PackError(f"{path}: {explain(error)}. It should state the model's input, like {example}") from error
    return spec


def _onnx_recognizer(path: Path, spec: RecognizerSpec, device: Device, sha256: str | None = None) -> CropModel:
    graph = path.read_bytes()
    digest = hashlib.sha256(graph)
    if sha256 and digest.hexdigest() != sha256:
        raise PackError(f"{path}: its SHA-256 is not the published one")
    digest.update(f"{spec.size} {spec.pixels.channels} {spec.pixels.mean} {spec.pixels.std}".encode())
    session = open_session(graph, str(path), device)
    return CropModel(onnx_function(session, spec.pixels, str(path)), digest.hexdigest(), spec.size)


def _one_at_a_time(function: Callable[[Pixels], Floats]) -> Callable[[Pixels], Floats]:
    lock = threading.Lock()

    def locked(crops: Pixels) -> Floats:
        with lock:
            return function(crops)

    return locked
