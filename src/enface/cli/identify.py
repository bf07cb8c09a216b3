"""`enface identify`."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from enface.api import load
from enface.arrays import Pixels
from enface.cli import options
from enface.cli.batch import Batch, progress_for
from enface.cli.engine import share_out
from enface.cli.printing import box_text, emit_faces
from enface.errors import ConfigError
from enface.media.drawing import annotate
from enface.media.outputs import OutputFolder, check_report_path
from enface.media.photos import read_photo
from enface.media.tables import writing_table
from enface.media.video import is_video, read_frames
from enface.recognition.classifier import Classifier
from enface.recognition.gallery import Gallery
from enface.recognition.search import Identity
from enface.recognition.thresholds import DEFAULT_FAR

_COLUMNS = ["path", "face", "name", "score", "threshold", "x1", "y1", "x2", "y2", "start", "end"]


def identify(
    context: Context,
    paths: options.Paths,
    gallery: Annotated[Path | None, Option(metavar="FILE", help="The known people.")] = None,
    run: Annotated[
        Path | None, Option("--model", metavar="RUN", help="Or an LFHN run, which always gives a name.")
    ] = None,
    top: Annotated[int, Option("--top", "--top-k", "-k", min=1, help="List this many nearest people.")] = 1,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write each photo with boxes and names.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write a table with a row a face.")] = None,
    far: options.Far = DEFAULT_FAR,
    threshold: options.Threshold = None,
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
    """Name every face in each photo and every track in a video, or call it unknown."""
    if bool(gallery) == bool(run):
        raise ConfigError("give either --gallery FILE or --model RUN")
    if run and (pack or recognizer or mode != "raw" or threshold is not None or far != DEFAULT_FAR):
        raise ConfigError("--model cannot go with --pack, --recognizer, --mode, --far or --threshold")
    batch = Batch(paths, [draw], progress or progress_for(csv) or progress_for(draw, is_folder=True))
    drawings = draw and OutputFolder(draw, batch.inputs, ".jpg")
    with ExitStack() as stack:
        if run:
            classifier = Classifier(run, device=device.value)
            model, search = classifier.model, partial(classifier.search, top=top)
        elif gallery:
            model = load(pack, recognizer=recognizer, mode=mode.value, device=device.value)
            known = stack.enter_context(Gallery(gallery, model, create=False))
            search = partial(known.search, top=top, far=far, threshold=threshold)
        search([])  # Fails now, not after the first photo.
        share_out(context, model, workers, scheduler)
        if csv:
            check_report_path(csv, [".csv"], batch.inputs)
            table = stack.enter_context(writing_table(csv))
            table.write(
                _COLUMNS + [f"{column}_{rank}" for rank in range(1, top + 1) for column in ("nearest", "score")]
            )
        for path, scan in batch.scans(model, "embed", face, aligned, track=face, needs=["signature"]):
            identities = search(scan.sightings)
            emit_faces(as_json, scan.name, [(one.span, one.as_record(), _text(one)) for one in identities])
            for number, identity in enumerate(identities if csv else [], face or 1):
                table.write([scan.name, number, *_cells(identity)])
            if drawings and identities:
                for number, picture in _annotated(path, identities):
                    batch.save(drawings.path_for(path, number), picture)
    batch.finish()


def _text(identity: Identity) -> str:
    scores = [f"{one.name} {one.score:.3f}" for one in identity.candidates]
    detail = f"nearest: {', '.join(scores)}" if len(scores) > 1 else f"score {identity.score or 0:.3f}"
    return f"{identity.name or 'unknown'}\t{detail}\t{box_text(identity.face)}"


def _cells(identity: Identity) -> list[Any]:
    times = [identity.span.start, identity.span.end] if identity.span else ["", ""]
    cells = [
        identity.name or "",
        identity.score,
        identity.threshold,
        *identity.face.box.round(1).tolist(),
        *times,
    ]
    cells += [value for one in identity.candidates for value in (one.name, one.score)]
    return [round(cell, 4) if isinstance(cell, float) else cell for cell in cells]


def _annotated(path: Path, identities: list[Identity]) -> Iterator[tuple[int, Pixels]]:
    """A photo with all its faces, or each track's clearest frame, with the number that it is saved under."""
    if not is_video(path):
        yield 1, annotate(read_photo(path), [(one.face.box, one.name) for one in identities])
        return
    for time, frame in read_frames(path):
        for number, one in enumerate(identities, 1):
            if one.span and one.span.best == time:
                yield number, annotate(frame, [(one.face.box, one.name)])
