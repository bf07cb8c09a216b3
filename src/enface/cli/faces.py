"""`enface detect` and `enface embed`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Context, Option

from enface.api import load
from enface.cli import options
from enface.cli.batch import Batch, progress_for
from enface.cli.engine import share_out
from enface.cli.printing import box_text, emit, emit_faces
from enface.media.archives import RowArchive
from enface.media.outputs import check_report_path


def detect(
    context: Context,
    paths: options.Paths,
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    device: options.Device = options.DeviceName.cpu,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    progress: options.Progress = None,
    as_json: options.Json = False,
) -> None:
    """List every face, most prominent first: box, five landmarks, score and estimated yaw."""
    batch, model = Batch(paths, progress=progress), load(pack, device=device.value)
    share_out(context, model, workers, scheduler)
    for _, scan in batch.scans(model, "detect", face, aligned, track=face, needs=()):
        rows = [
            (
                one.span,
                one.face.as_record(),
                f"{box_text(one.face)}\tscore {one.face.score:.2f}\tyaw {one.face.yaw:.0f}",
            )
            for one in scan.sightings
        ]
        emit_faces(as_json, scan.name, rows)
    batch.finish()


def embed(
    context: Context,
    paths: options.Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.npz", help="Gets `paths` and `embeddings`.")],
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    mode: options.Mode = options.ModeName.raw,
    device: options.Device = options.DeviceName.cpu,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    progress: options.Progress = None,
    as_json: options.Json = False,
) -> None:
    """Save a unit embedding of the main face in each photo, and of each track in a video."""
    batch = Batch(paths, progress=progress or progress_for(output))
    check_report_path(output, [".npz"], batch.inputs)
    model = load(pack, recognizer=recognizer, mode=mode.value, device=device.value)
    share_out(context, model, workers, scheduler)
    names, times, rows = [], [], context.with_resource(RowArchive(output))
    for _, scan in batch.scans(model, "embed", face or 1, aligned, track=face, needs=["signature"]):
        if as_json:
            faces = [
                (one.span, one.face.as_record() | {"row": row}, "")
                for row, one in enumerate(scan.sightings, rows.count)
            ]
            emit_faces(True, scan.name, faces)
        for one in scan.sightings:
            names.append(scan.name)
            rows.append(one.signature)
            times.append((one.span.start, one.span.end) if one.span else (np.nan, np.nan))
    if names:
        rows.save(
            "embeddings", {"paths": np.array(names)} | ({} if np.isnan(times).all() else {"times": np.array(times)})
        )
        if not as_json:
            emit(False, {}, f"{rows.count} embeddings\t{output}")
    batch.finish()
