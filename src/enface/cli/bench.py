"""`enface bench`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from enface.api import load
from enface.cli import options
from enface.cli.printing import emit
from enface.errors import ConfigError
from enface.evaluation.speed import made_up_photos, time_stages
from enface.media.folders import find_photos
from enface.media.photos import Photo

_MOST_PHOTOS = 200


def bench(
    paths: Annotated[list[Path] | None, Argument(metavar="[PATH]...", help="Default: small made-up faces.")] = None,
    seconds: Annotated[float, Option(min=0, max=600, help="How long to time each stage.")] = 0.5,
    threads: Annotated[int | None, Option(min=1, max=512, help="Default: every core.")] = None,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    device: options.Device = options.DeviceName.cpu,
    as_json: options.Json = False,
) -> None:
    """Time each stage on this machine, for one photo or face."""
    photos: list[Photo] = [photo.path for photo in find_photos(paths)] if paths else made_up_photos(load())
    if not photos:
        raise ConfigError(f"{', '.join(map(str, paths or []))}: no photos")
    model = load(pack, recognizer=recognizer, threads=threads, device=device.value)
    for timing in time_stages(model, photos[:_MOST_PHOTOS], seconds):
        rate, noun = 1000 / timing.milliseconds, "thread" if timing.threads == 1 else "threads"
        line = f"{timing.stage:18}{timing.milliseconds:9.2f} ms{rate:9.0f} a second  on {timing.threads} {noun}"
        emit(as_json, asdict(timing) | {"per_second": rate}, line)
