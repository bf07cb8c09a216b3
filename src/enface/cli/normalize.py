"""`enface normalize`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from enface.api import Model, load
from enface.cli import options
from enface.cli.batch import Batch, progress_for
from enface.cli.engine import share_out
from enface.cli.printing import complain, emit, emit_faces
from enface.errors import ConfigError
from enface.media.outputs import OutputFolder, check_report_path
from enface.media.sheets import MAX_CELLS, SHEET_SUFFIXES, paired_sheet
from enface.recognition.templates import pool
from enface.scans import Sighting

_TO_DRAW = ["embedding", "appearance"]


def normalize(
    context: Context,
    paths: options.Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where the portraits go.")],
    all_faces: Annotated[bool, Option("--all-faces", help="Every face, not only the main one.")] = False,
    pooled: Annotated[bool, Option("--pool", help="All inputs show one person; make one portrait.")] = False,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Also one picture of faces beside their portraits.")
    ] = None,
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: Annotated[str | None, Option(help="The recogniser that the pack's adapter was fitted to.")] = None,
    device: options.Device = options.DeviceName.cpu,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    progress: options.Progress = None,
    as_json: options.Json = False,
) -> None:
    """Make a frontal, neutral, evenly lit portrait of the main face in each photo, and of each track in a video."""
    if all_faces and (face or pooled):
        raise ConfigError("--all-faces cannot go with --face or --pool")
    batch = Batch(paths, [output, sheet], progress or progress_for(output, is_folder=True))
    if sheet:
        check_report_path(sheet, SHEET_SUFFIXES, batch.inputs)
    model = load(pack, recognizer=recognizer, device=device.value)
    share_out(context, model, workers, scheduler)
    if recognizer and not model.adapter:
        raise ConfigError("--recognizer needs a --pack with an adapter for it, from `enface train adapter`")
    folder = OutputFolder(output, batch.inputs, ".png", reserved=[sheet] if sheet else [], one_each=not pooled)
    if pooled:
        stem = Path(paths[0].resolve().name or "pooled") if paths[0].is_dir() else Path(paths[0].stem)
        shown = _draw_pooled(model, batch, folder.claim(stem, Path(f"{stem}-pooled")), face or 1, aligned, as_json)
    else:
        shown = []
        needs = [*_TO_DRAW, "head"] if sheet else _TO_DRAW
        for path, scan in batch.scans(model, "normalize", None if all_faces else face or 1, aligned, face, needs):
            rows = []
            for number, sighting in enumerate(scan.sightings, 1):
                target = folder.path_for(path, number)
                if _is_saved(model, batch, sighting, target):
                    rows.append((sighting.span, sighting.face.as_record() | {"output": str(target)}, str(target)))
            emit_faces(as_json, scan.name, rows)
            shown += scan.sightings if sheet and len(shown) <= MAX_CELLS else []
    if sheet and shown:
        if len(shown) > MAX_CELLS:
            complain(f"{sheet}: shows the first {MAX_CELLS} faces")
        shown = shown[:MAX_CELLS]
        model.draw([one for one in shown if not hasattr(one, "portrait")])
        batch.save(sheet, paired_sheet([one.head for one in shown], [one.portrait for one in shown]))
    batch.finish()


def _is_saved(model: Model, batch: Batch, sighting: Sighting, target: Path) -> bool:
    """A resumed sighting has no portrait, and needs none if its file is there."""
    if not hasattr(sighting, "portrait"):
        if target.exists():
            return True
        model.draw([sighting])
    return batch.save(target, sighting.portrait)


def _draw_pooled(model: Model, batch: Batch, target: Path, face: int, aligned: bool, as_json: bool) -> list[Sighting]:
    used: list[str] = []

    def main_faces() -> Iterator[Sighting]:
        for _, scan in batch.scans(model, "encode", face, aligned, face, [*_TO_DRAW, "head"]):
            if scan.sightings:
                used.append(scan.name)
                yield scan.main

    if (person := pool(main_faces())) is None:
        return []
    model.draw([person])
    if batch.save(target, person.portrait):
        emit(as_json, {"paths": used, "output": str(target)}, f"{len(used)} pooled\t{target}")
    return [person]
