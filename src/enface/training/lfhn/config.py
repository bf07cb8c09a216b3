"""Settings of `enface train lfhn`."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from enface.training.config import DeviceConfig, Location


class LfhnConfig(DeviceConfig):
    minutes: PositiveFloat = 5
    people: Location
    """A subfolder a person, or Multi-PIE."""
    streams: list[Annotated[list[PositiveInt], Field(min_length=1)]] = Field([[200, 400], [300]], min_length=1)
    """The widths of each parallel stream's 1 x 1 layers."""
    merge_width: PositiveInt = 500
    dense_width: PositiveInt = 64
    """The paper gives none. Each unit costs 364,500 weights, and 64 is what a laptop can train in minutes."""
    alexnet: Location | None = None
    """An AlexNet state dict to take the root from. Without it, the root is edge and colour filters."""
    train_root: bool = False
    batch: int = Field(32, ge=2)
    learning_rate: PositiveFloat = 1e-3
