"""`enface detect` and `enface embed`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from enface.api import load
from enface.cli import options
from enface.cli.batch import Batch
from enface.cli.printing import box_text, emit, emit_faces
from enface.files import replacing
from enface.media.outputs import check_report_path


def detect(
    paths: options.Paths,
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    as_json: options.Json = False,
) -> None:
    """List every face, most prominent first: box, five landmarks, score and estimated yaw."""
    batch = Batch(paths)
    for _, scan in batch.scans(load(pack), "detect", face, aligned, track=face):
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
    paths: options.Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.npz", help="Gets `paths` and `embeddings`.")],
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    mode: options.Mode = options.ModeName.raw,
    as_json: options.Json = False,
) -> None:
    """Save a unit embedding of the main face in each photo, and of each track in a video."""
    batch = Batch(paths)
    check_report_path(output, [".npz"], batch.inputs)
    names, rows, times = [], list[np.ndarray](), []
    for _, scan in batch.scans(
        load(pack, recognizer=recognizer, mode=mode.value), "embed", face or 1, aligned, track=face
    ):
        if as_json:
            records = [one.face.as_record() | {"row": row} for row, one in enumerate(scan.sightings, len(rows))]
            emit_faces(
                True,
                scan.name,
                [(one.span, record, "") for one, record in zip(scan.sightings, records, strict=True)],
            )
        for one in scan.sightings:
            names.append(scan.name)
            rows.append(one.signature)
            times.append((one.span.start, one.span.end) if one.span else (np.nan, np.nan))
    if rows:
        arrays = {"paths": np.array(names), "embeddings": np.stack(rows)}
        if not np.isnan(times).all():
            arrays["times"] = np.array(times)
        with replacing(output) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
        if not as_json:
            emit(False, {}, f"{len(rows)} embeddings\t{output}")
    batch.finish()
