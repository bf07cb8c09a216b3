"""`enface cluster`."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Context, Option

from enface.api import load
from enface.cli import options
from enface.cli.batch import Batch, progress_for
from enface.cli.engine import share_out
from enface.cli.printing import emit_faces
from enface.errors import ConfigError
from enface.media.outputs import OutputFolder
from enface.media.photos import read_photo, to_jpeg
from enface.media.sheets import MAX_CELLS, contact_sheet
from enface.recognition.clustering import CLUSTER_FAR, cluster_faces
from enface.recognition.thresholds import bar_for
from enface.scans import HEAD_SIZE, Scan


def cluster(
    context: Context,
    paths: options.Paths,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write a contact sheet a group.")
    ] = None,
    all_faces: Annotated[bool, Option("--all-faces", help="Every face, not only the main one.")] = False,
    far: options.Far = CLUSTER_FAR,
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
    """Group faces by person, without labels. Groups are numbered from 1, largest first."""
    if all_faces and face:
        raise ConfigError("--all-faces cannot go with --face")
    batch = Batch(paths, [output], progress or progress_for(output, is_folder=True))
    model = load(pack, recognizer=recognizer, mode=mode.value, device=device.value)
    share_out(context, model, workers, scheduler)
    bar = bar_for(model, far, threshold)
    sheets = output and OutputFolder(output, batch.inputs, ".jpg", one_each=False)
    scans: list[Scan] = []
    turns, heads = [], []
    needs = ["signature", "head"] if sheets else ["signature"]
    for _, scan in batch.scans(model, "embed", None if all_faces else face or 1, aligned, face, needs):
        scans.append(scan)
        for one in scan.sightings:
            turns.append(one.turn)
            heads.append(to_jpeg(one.head, 80) if sheets else b"")
            vars(one).pop("head", None)  # Kept whole, the crops would be most of the memory.
    if turns:
        signatures = np.stack([one.signature for scan in scans for one in scan.sightings])
        groups = (cluster_faces(signatures, np.array(turns), bar) + 1).tolist()
        remaining = iter(groups)
        for scan in scans:
            found = [(one, next(remaining)) for one in scan.sightings]
            emit_faces(
                as_json,
                scan.name,
                [(one.span, one.face.as_record() | {"cluster": n}, f"group {n}") for one, n in found],
            )
        if sheets:
            _write_sheets(batch, sheets, groups, heads)
    batch.finish()


def _write_sheets(batch: Batch, folder: OutputFolder, groups: list[int], heads: list[bytes]) -> None:
    members = defaultdict(list)
    for group, head in zip(groups, heads, strict=True):
        members[group].append(head)
    targets = {group: folder.claim(Path(f"group-{group:03d}")) for group in members}
    for group, target in targets.items():
        batch.save(target, contact_sheet(list(map(read_photo, members[group][:MAX_CELLS])), 8, HEAD_SIZE))
    # An earlier run's extra sheets would pass for groups of this one.
    for stale in set(folder.folder.glob("group-[0-9][0-9][0-9]*.jpg")) - set(targets.values()):
        if folder.is_replaceable(stale):
            stale.unlink()
