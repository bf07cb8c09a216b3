"""`enface calibrate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from enface.api import load
from enface.cli import options
from enface.cli.batch import Batch
from enface.cli.printing import complain, emit
from enface.errors import ConfigError
from enface.media.folders import find_people
from enface.models.pack import BUNDLED, write_pack
from enface.recognition.calibration import MAX_FACES, Errors, LabelledFaces, count_errors, fit_thresholds
from enface.recognition.groups import read_groups
from enface.recognition.thresholds import DEFAULT_FAR, Bar, check_rate


def calibrate(
    folder: Annotated[Path, Argument(metavar="DIR", help="Has a subfolder of photos a person.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PACK", help="Write a copy of the pack with the new thresholds."),
    ] = None,
    groups: Annotated[
        Path | None, Option(metavar="FILE.csv", help="A `person` column, and any others to report errors by.")
    ] = None,
    far: options.Far = DEFAULT_FAR,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    mode: options.Mode = options.ModeName.raw,
    device: options.Device = options.DeviceName.cpu,
    as_json: options.Json = False,
) -> None:
    """Fit thresholds to your own photos, and report the errors that they leave."""
    check_rate(far)
    people, _ = find_people(folder)
    person_of = {path: name for name, paths in people.items() for path in paths}
    if len(person_of) > MAX_FACES:
        raise ConfigError(f"{folder}: {len(person_of)} photos, and the limit is {MAX_FACES}; a sample is enough")
    if output and output.resolve() == BUNDLED.resolve():
        raise ConfigError(f"{output}: is the bundled pack; choose another folder")
    members = {"all": set(people)} | (read_groups(groups, people) if groups else {})
    batch, model = Batch(list(person_of)), load(pack, recognizer=recognizer, mode=mode.value, device=device.value)
    found = [(scan.main, person_of[path]) for path, scan in batch.scans(model, "embed", 1, aligned) if scan.sightings]
    faces = LabelledFaces.of([sighting for sighting, _ in found], [name for _, name in found])
    try:
        thresholds = fit_thresholds(faces)
    except ConfigError as error:
        raise ConfigError(f"{folder}: {error}") from error
    bar = Bar.at(thresholds, far)
    if far < min(thresholds.frontal):
        complain(f"these photos measure rates down to {min(thresholds.frontal):g}; {far:g} is extrapolated")
    for group, names in members.items():
        errors = count_errors(faces[np.array([name in names for _, name in found])], bar, group)
        emit(as_json, asdict(errors) | {"far": far, "thresholds": vars(bar)}, _text(errors))
    if not as_json:
        emit(
            False,
            {},
            f"thresholds: two fronts {bar.frontal:.3f}, one turned {bar.mixed:.3f}, both {bar.turned:.3f}",
        )
    if output:
        write_pack(output, model.pack.parts(), model.pack.manifest.thresholds | {model.matcher: thresholds})
        complain(f"saved; use it with --pack {output}")
    batch.finish()


def _text(errors: Errors) -> str:
    def share(rate: float | None, pairs: int) -> str:
        return "no pairs" if rate is None else f"{rate:.3%} of {pairs}"

    false, missed = (
        share(errors.false_match_rate, errors.impostor_pairs),
        share(errors.false_non_match_rate, errors.genuine_pairs),
    )
    return f"{errors.group}\t{errors.people} people\tfalse matches {false}\tmissed matches {missed}"
