"""What `pack.json` says about each model. Nothing is guessed from a graph."""

from typing import Annotated, Any, Literal, Self

import cv2
import msgspec
import numpy as np
from msgspec import Meta

from enface.arrays import Floats, Pixels

FORMAT_VERSION = 1
ROLES = ("detector", "scout", "encoder", "appearance", "decoder", "adapter", "classifier")
Rate = Annotated[float, Meta(gt=0, lt=1)]
PositiveFloat = Annotated[float, Meta(gt=0)]
PositiveInt = Annotated[int, Meta(gt=0)]


# Not pydantic, whose import alone would be a fifth of a short command's time.
class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable, and a misspelt key is an error."""

    @classmethod
    def checked(cls, fields: object) -> Self:
        """From dicts and records. Unlike the constructor, it raises ValueError for a bad value."""
        return msgspec.json.decode(msgspec.json.encode(fields), type=cls, strict=False)

    def as_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)


class PixelFormat(Record, frozen=True):
    """A model sees (pixel - mean) / std, for pixels in 0..255, with channels in this order."""

    channels: Literal["RGB", "BGR"] = "RGB"
    mean: tuple[float, float, float] = (127.5, 127.5, 127.5)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (127.5, 127.5, 127.5)

    def to_input(self, pictures: Pixels) -> Floats:
        """(N, height, width, 3) uint8 RGB to the model's (N, 3, height, width) float32."""
        split = np.empty((len(pictures), 3, *pictures.shape[1:3]), np.uint8)
        for picture, channels in zip(pictures, split, strict=True):
            cv2.split(picture, list(channels[::-1] if self.channels == "BGR" else channels))  # Twice NumPy's speed.
        planes = split.astype(np.float32)
        if any(self.mean):
            planes -= np.array(self.mean, np.float32)[:, None, None]
        if self.std != (1, 1, 1):
            planes /= np.array(self.std, np.float32)[:, None, None]
        return planes


class StoredFile(Record, frozen=True):
    file: Annotated[str, Meta(pattern=r"^[^/\\:]+$")]
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]


class ModelSpec(StoredFile, frozen=True, kw_only=True):
    licence: str
    integers: StoredFile | None = None
    """The same model in 8 bits, which a CPU runs in its place."""

    @property
    def files(self) -> list[StoredFile]:
        return [self, self.integers] if self.integers else [self]


class DetectorSpec(ModelSpec, frozen=True):
    """A detector of free input size with YuNet's outputs."""

    pixels: PixelFormat
    min_score: Rate


class CropModelSpec(ModelSpec, frozen=True):
    """A model that maps aligned crops of `size` pixels to one array each."""

    pixels: PixelFormat
    size: PositiveInt


class EncoderSpec(CropModelSpec, frozen=True):
    dimensions: PositiveInt
    space: str
    """Names the embedding space. A student keeps its teacher's, so that one decoder serves both."""
    architecture: str | None = None
    """The timm model whose weights the graph holds by name, if any; trainers rebuild it from that."""


class DecoderSpec(ModelSpec, frozen=True):
    """Maps `embedding` and `appearance` to (N, size, size, 3) RGB in 0..255."""

    size: PositiveInt
    space: str
    landmarks: Annotated[list[tuple[float, float]], Meta(min_length=5, max_length=5)]
    flow: bool = False
    """Whether a second output, (N, rows, columns, 2), gives x, y offsets in pixels to resample the first at."""


class AdapterSpec(ModelSpec, frozen=True):
    """Maps `foreign`, another recogniser's unit embeddings, into the decoder's space."""

    recognizer: str
    """That recogniser's name or hash."""
    known_as: Literal["dlib", "sface", "buffalo_l", "buffalo_s", "auraface"] | None = None


class ClassifierSpec(CropModelSpec, frozen=True):
    """Maps aligned crops to a probability for each of `names`."""

    names: Annotated[list[str], Meta(min_length=2)]


Curve = Annotated[dict[Rate, float], Meta(min_length=2)]


class Thresholds(Record, frozen=True):
    """Cosine score by false-match rate, for pairs in which neither, one or both faces are turned."""

    frontal: Curve
    mixed: Curve
    turned: Curve


class Manifest(Record, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    detector: DetectorSpec
    scout: DetectorSpec | None = None
    """A faster detector that proposes faces, for the detector to confirm."""
    encoder: EncoderSpec
    appearance: CropModelSpec | None = None
    decoder: DecoderSpec | None = None
    adapter: AdapterSpec | None = None
    classifier: ClassifierSpec | None = None
    thresholds: dict[str, Thresholds] = {}
    """By mode for the pack's encoder, and by `recogniser/mode` for others."""

    def __post_init__(self) -> None:
        if (self.decoder is None) != (self.appearance is None):
            raise ValueError("a decoder and its appearance model come together")
        if self.decoder and self.decoder.space != self.encoder.space:
            raise ValueError("the decoder was trained for another encoder's embedding space")

    @property
    def raw_thresholds(self) -> dict[str, Thresholds]:
        """Those that still hold when portraits are drawn another way."""
        return {matcher: curves for matcher, curves in self.thresholds.items() if matcher.endswith("raw")}

    @property
    def files(self) -> set[str]:
        return {stored.file for role in ROLES if (spec := getattr(self, role)) for stored in spec.files}
