"""Settings of `enface train encoder`."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from enface.training.config import DeviceConfig, Location
from enface.training.expert import ExpertConfig


class EncoderConfig(DeviceConfig):
    photos: list[Location] = []
    """Folders of unlabelled photos."""
    people: list[Location] = []
    """Folders with a subfolder a person."""
    teacher: ExpertConfig = ExpertConfig()
    student: str = "edgenext_x_small"
    """A timm model name. With the teacher's own architecture it also learns layer by layer, far faster."""
    start_from: Location | None = None
    """An earlier run whose student this one continues."""
    batch: int = Field(32, ge=2)
    learning_rate: PositiveFloat = 5e-3
    blockwise_learning_rate: PositiveFloat = 2.5e-2
    """Both rates are shares of each parameter's size."""
    blockwise_share: float = Field(0.3, ge=0, le=1)
    """The share of the run in which each block learns alone, from the teacher's input to that block."""
    hint_weight: NonNegativeFloat = 1.0
    """Of matching the teacher's inner layers, once the student learns as a whole."""
    pull: float = Field(0.5, ge=0, le=1)
    """How far a turned face's target moves from the teacher's view of it to the person's frontal photos."""

    @model_validator(mode="after")
    def _has_photos(self) -> Self:
        if not self.photos and not self.people:
            raise ValueError("name at least one folder of photos or of people")
        return self
