"""Published YuNet and EdgeFace files as a pack."""

from pathlib import Path

from enface.errors import PackError
from enface.geometry import CROP_SIZE
from enface.models.detector_grid import OUTPUT_NAMES
from enface.models.pack import BUNDLED, MANIFEST, Pack, Part, write_pack
from enface.models.session import open_session
from enface.models.specs import PixelFormat, Thresholds
from enface.training.expert import ExpertConfig, named_expert

YUNET_PIXELS = PixelFormat(channels="BGR", mean=(0, 0, 0), std=(1, 1, 1))
_YUNET_MIN_SCORE = 0.6
_EDGEFACE_XS = "401fadae55614f99"
# Fitted as the bundled pack's are, on the same people: see recipes/calibration.py.
_EDGEFACE_XS_THRESHOLDS = Thresholds(
    frontal={0.3: 0.04953, 0.1: 0.10747, 0.01: 0.1932, 0.001: 0.26359, 0.0001: 0.32191},
    mixed={0.3: 0.04624, 0.1: 0.10337, 0.01: 0.18709, 0.001: 0.26468, 0.0001: 0.3474},
    turned={0.3: 0.05472, 0.1: 0.1166, 0.01: 0.20975, 0.001: 0.30453},
)


def import_pack(yunet: Path, edgeface: Path, folder: Path) -> Pack:
    """Write a pack of these two models, with the bundled decoder if it fits their embedding space."""
    detector = _yunet_part(yunet)
    expert = named_expert(
        ExpertConfig(
            architecture="edgenext_x_small",
            weights=edgeface,
            dimensions=512,
            size=CROP_SIZE,
            pixels=PixelFormat(),
            licence="EdgeFace (George et al. 2024): treat as CC BY-NC-SA 4.0",
        )
    )
    parts = {"detector": detector, "encoder": expert.to_part()}
    # Rebuilding the bundled pack starts here, so there may be none yet.
    if (BUNDLED / MANIFEST).exists() and (bundled := Pack.open()).manifest.encoder.space == expert.fields["space"]:
        parts |= bundled.parts("appearance", "decoder")
    return write_pack(
        folder, parts, {"raw": _EDGEFACE_XS_THRESHOLDS} if expert.fields["space"] == _EDGEFACE_XS else None
    )


def _yunet_part(path: Path) -> Part:
    graph = path.read_bytes()
    session = open_session(graph, str(path))
    if not set(OUTPUT_NAMES) <= {output.name for output in session.get_outputs()}:
        raise PackError(f"{path}: not a YuNet model; it lacks the outputs {', '.join(OUTPUT_NAMES)}")
    if any(isinstance(side, int) for side in session.get_inputs()[0].shape[2:]):
        raise PackError(f"{path}: its input size is fixed; use a YuNet of free size, such as yunet_n_dynamic.onnx")
    licence = "YuNet (Wu, Peng and Yu 2023): Apache-2.0"
    return Part(graph, {"pixels": YUNET_PIXELS, "min_score": _YUNET_MIN_SCORE, "licence": licence})
