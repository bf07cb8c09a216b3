"""Settings of `enface train fnm`, and its two presets."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from enface.training.config import DeviceConfig, Location, Settings, merged
from enface.training.expert import ExpertConfig


class FirstStageConfig(Settings):
    """Texture and warp in linear bases, which the convolutional layers then refine."""

    share: float = Field(default=0.25, ge=0, le=1)
    """Of the run's minutes, spent on this stage alone before the critics start."""
    head_components: PositiveInt = 40
    face_components: PositiveInt = 176
    shape_components: PositiveInt = 48
    batch: int = Field(default=32, ge=2)
    learning_rate: PositiveFloat = 1e-3
    prior_weight: NonNegativeFloat = 0.25
    """Of the coefficients' distance from those typical of the traits: higher gives cleaner, plainer faces."""
    colour_weight: NonNegativeFloat = 1.0
    trait_weight: NonNegativeFloat = 0.7


class CriticConfig(Settings):
    width: PositiveInt = 16
    layer_norm: bool = False
    detail_only: bool = True
    """Hide colour and shading, so that the critics cannot pull faces toward the normal set's majority."""
    slope: PositiveFloat = 1.0
    """The gradient norm that the penalty holds the critics to, for pixels in -1..1."""
    penalty_weight: NonNegativeFloat = 10.0
    penalty_batch: PositiveInt = 2
    learning_rate: PositiveFloat = 5e-4
    head_start: NonNegativeInt = 0
    """For this many steps, the critics get this many updates each."""


class FnmConfig(DeviceConfig):
    """The defaults are the `cpu` preset."""

    preset: Literal["cpu", "paper"] = "cpu"
    normal: list[Location] = Field(min_length=1)
    wild: list[Location] = Field(min_length=1)
    expert: ExpertConfig = ExpertConfig()
    start_from: Location | None = None
    """An earlier run whose networks this one continues."""
    pixel_loss: bool = True
    attention: bool = True
    batch: int = Field(3, ge=2)
    """Wild faces a step."""
    normal_batch: int = Field(3, ge=2)
    learning_rate: PositiveFloat = 1e-3
    decay_learning_rate: bool = True
    adversarial_weight: NonNegativeFloat = 0.01
    identity_weight: NonNegativeFloat = 0.1
    pixel_weight: NonNegativeFloat = 10.0
    """Of the mean absolute error of pixels in 0..1."""
    speckle_weight: NonNegativeFloat = 1.0
    """Of the refiner's finest detail. At 0 it is sharper, but past about 1,500 steps the critics draw out speckle."""
    weight_decay: NonNegativeFloat = 0.0
    critic: CriticConfig = CriticConfig()
    first_stage: FirstStageConfig | None = FirstStageConfig()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return merged(_PAPER, fields) if fields.get("preset") == "paper" else fields

    @model_validator(mode="after")
    def _paper_has_no_first_stage(self) -> Self:
        if self.preset == "paper" and self.first_stage:
            raise ValueError("first_stage belongs to the cpu preset")
        return self


# The authors' released settings. They sum the pixel error over 224 x 224 x 3 at weight 0.001, and take
# the critics' slope against pixels in 0..255.
_PAPER: dict[str, Any] = {
    "batch": 16,
    "normal_batch": 16,
    "learning_rate": 1e-4,
    "decay_learning_rate": False,
    "adversarial_weight": 1.0,
    "identity_weight": 100.0,
    "pixel_weight": 0.001 * 224 * 224 * 3,
    "weight_decay": 1e-5,
    "first_stage": None,
    "critic": {
        "width": 32,
        "layer_norm": True,
        "detail_only": False,
        "slope": 127.5,
        "penalty_weight": 10 / 127.5**2,
        "penalty_batch": 16,
        "learning_rate": 1e-4,
        "head_start": 25,
    },
}
