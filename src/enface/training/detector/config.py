"""Settings of `enface train detector`."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from enface.models.specs import Rate
from enface.training.config import Location, TrainConfig


class DetectorConfig(TrainConfig):
    """The teacher is the detector of `pack`."""

    faces: list[Location] = Field(min_length=1)
    """Folders of photos of faces, without labels."""
    scenes: list[Location] = Field(min_length=1)
    """Folders of photos that show no face at all."""
    start_from: Location | None = None
    """An earlier run whose student this one continues."""
    batch: PositiveInt = 6
    close_batch: PositiveInt = 24
    """Mosaics a step, and single large faces."""
    mosaic_size: int = Field(224, ge=64, multiple_of=32)
    learning_rate: PositiveFloat = 5e-3
    hint_weight: NonNegativeFloat = 0.2
    """Of matching the teacher's last inner layers. It falls to nothing over the run."""
    negative_weight: NonNegativeFloat = 3.0
    """Of a false face in a scene, against a missed one."""
    min_score: Rate = 0.63
    """Written into the pack: the score from which a candidate counts as a face."""
