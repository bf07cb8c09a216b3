"""Settings of `enface train detector`, and of its `--scout`."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from enface.training.config import Location, Rate, TrainConfig


class MosaicConfig(TrainConfig):
    """The teacher is the detector of `pack`."""

    faces: list[Location] = Field(min_length=1)
    """Folders of photos of faces, without labels."""
    scenes: list[Location] = Field(min_length=1)
    """Folders of photos that show no face at all."""
    start_from: Location | None = None
    """An earlier run whose student this one continues."""
    batch: PositiveInt = 4
    mosaic_size: int = Field(224, ge=64, multiple_of=32)
    negative_weight: NonNegativeFloat = 3.0
    """Of a false face in a scene, against a missed one."""


class DetectorConfig(MosaicConfig):
    learning_rate: PositiveFloat = 3e-4
    layerwise_learning_rate: PositiveFloat = 1e-2
    layerwise_share: float = Field(0.25, ge=0, le=1)
    """The share of the run in which each layer learns alone. It needs a teacher of YuNet-n's shape."""
    min_score: Rate = 0.63
    """Written into the pack: the score from which a candidate counts as a face."""


class ScoutConfig(MosaicConfig):
    batch: PositiveInt = 10
    learning_rate: PositiveFloat = 5e-3
    hint_weight: NonNegativeFloat = 0.2
    """Of matching the teacher's last inner layers. It falls to nothing over the run."""
    min_score: Rate = 0.36
    """Written into the pack: the score from which a candidate is shown to the detector."""
