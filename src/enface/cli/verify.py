"""`enface verify`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from enface.api import Model, Verdict, load
from enface.cli import options
from enface.cli.batch import Batch
from enface.cli.printing import FAILED, emit
from enface.recognition.templates import pool
from enface.recognition.thresholds import DEFAULT_FAR, bar_for
from enface.scans import Sighting

Side = Annotated[Path, Argument(help="A photo, a video, or a folder of one person's photos.")]


def verify(
    a: Side,
    b: Side,
    far: options.Far = DEFAULT_FAR,
    threshold: options.Threshold = None,
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    mode: options.Mode = options.ModeName.raw,
    device: options.Device = options.DeviceName.cpu,
    as_json: options.Json = False,
) -> None:
    """Tell whether A and B show one person. Exit 0: the same. 1: different. 2: could not tell."""
    model = load(pack, recognizer=recognizer, mode=mode.value, device=device.value)
    bar = bar_for(model, far, threshold)
    first, second = (_person(model, Batch([side]), face or 1, aligned) for side in (a, b))
    if first is None or second is None:
        emit(as_json, {"match": False, "score": None, "threshold": None}, "could not tell")
        raise typer.Exit(FAILED)
    verdict = Verdict.on(first, second, bar)
    answer = "same person" if verdict else "different people"
    emit(as_json, asdict(verdict), f"{answer}\tscore {verdict.score:.3f}\tthreshold {verdict.threshold:.3f}")
    raise typer.Exit(0 if verdict else 1)


def _person(model: Model, batch: Batch, face: int, aligned: bool) -> Sighting | None:
    person = pool(scan.main for _, scan in batch.scans(model, "embed", face, aligned, track=face) if scan.sightings)
    return None if batch.failed else person
