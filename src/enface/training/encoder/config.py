"""Settings of `enface train encoder`."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from enface.training.config import DeviceConfig, Location
from enface.training.encoder import network
from enface.training.expert import ExpertConfig


class EncoderConfig(DeviceConfig):
    photos: list[Location] = []
    """Folders of unlabelled photos."""
    people: list[Location] = []
    """Folders with a subfolder a person."""
    teacher: ExpertConfig = ExpertConfig()
    student: str | None = None
    """`enface_swift` or a timm model name. Default: the teacher's own, since it can then learn block by block."""
    convert_from: Location | None = None
    """A pack or run with an EdgeNeXt-XS encoder, whose weights start an `enface_swift` student."""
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
    invention: NonNegativeFloat = 1.0
    """How much faces are bent and spliced into new people. At 0 they are only blended."""
    hard_share: float = Field(0.5, gt=0, lt=1)
    """Of each batch, on which the student must beat the teacher; the rest copies it."""
    pull: float = Field(0.5, ge=0, le=1)
    """How far a turned face's target moves from the teacher's view of it to the person's frontal photos."""

    @model_validator(mode="after")
    def _has_photos(self) -> Self:
        if not self.photos and not self.people:
            raise ValueError("name at least one folder of photos or of people")
        if self.convert_from and (self.start_from or self.student not in (None, network.NAME)):
            raise ValueError("convert_from cannot go with start_from or with another student")
        return self
