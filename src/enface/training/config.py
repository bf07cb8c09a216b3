"""Settings that every trainer shares, and how a config is put together."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, ValidationError

from enface.errors import ConfigError, explain
from enface.files import read_text

Rate = Annotated[float, Field(gt=0, lt=1)]
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
"""Stored absolute, so that a run resumes from any working folder."""


class Settings(BaseModel):
    """Immutable, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TrainConfig(Settings):
    minutes: PositiveFloat = 60
    """Of training steps alone. Schedules follow this clock, so a run ends well at any length."""
    seed: NonNegativeInt = 0
    pack: Location | None = None
    """Finds the faces, and supplies the models that this run does not train. Default: the bundled pack."""
    aligned: bool = False
    leave_out: list[str] = []
    """Folders or files not to train on, as glob patterns matched from the right: `Ada_Lovelace`, `cfp/22?`."""
    licence: str = "that of the photos and models it was trained from"


class DeviceConfig(TrainConfig):
    """For the trainers that a GPU speeds up."""

    device: Literal["cpu", "cuda"] = "cpu"


def resolve_config[Config: TrainConfig](
    kind: type[Config], file: Path | None, options: dict[str, Any], settings: Sequence[str] = ()
) -> Config:
    """Later sources win: a TOML file, the options that are not None, then `key.subkey=value` settings."""
    fields: dict[str, Any] = {}
    if file:
        try:
            fields = tomllib.loads(read_text(file))
        except (OSError, ValueError, RecursionError) as error:
            raise ConfigError(f"{file}: {explain(error)}") from error
    fields = merged(fields, {key: value for key, value in options.items() if value is not None})
    for setting in settings:
        try:
            fields = merged(fields, tomllib.loads(setting))
        except (ValueError, RecursionError) as error:
            raise ConfigError(f'--set {setting}: expected TOML, such as batch=8 or licence="MIT"') from error
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        faults = (": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]])) for fault in error.errors())
        raise ConfigError(f"{file or 'settings'}: {'; '.join(faults)}") from error


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | nested
