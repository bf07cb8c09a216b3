"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class ModeName(StrEnum):
    raw = "raw"
    normalized = "normalized"
    fused = "fused"


class DeviceName(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Photos, videos, or folders to search.")]
PackPath = Annotated[Path | None, Option("--pack", help="A pack or a training run. Default: the bundled pack.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Aligned = Annotated[bool, Option("--aligned", help="The inputs are ready-cut faces; skip detection.")]
FaceNumber = Annotated[int | None, Option("--face", min=1, help="Take the Nth most prominent face.", metavar="N")]
RecognizerName = Annotated[
    str | None,
    Option(
        "--recognizer",
        help="Another recogniser: dlib, sface, buffalo_l, buffalo_s, auraface, or an ONNX file with a JSON spec.",
    ),
]
Mode = Annotated[ModeName, Option("--mode", case_sensitive=False, help="Compare the photos, their portraits, or both.")]
Far = Annotated[float, Option("--far", help="The false-match rate to set the threshold for.")]
Threshold = Annotated[float | None, Option("--threshold", help="A fixed cosine threshold, in place of --far.")]
Device = Annotated[DeviceName, Option("--device", case_sensitive=False, help="`cuda` uses the GPU or fails.")]
Workers = Annotated[int | None, Option("--workers", min=1, max=512, metavar="N", help="Scan in N processes.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Scan on a Dask cluster that sees the same files.")
]
Progress = Annotated[
    Path | None,
    Option("--progress", metavar="FILE", help="Where to keep progress for resuming. Default: beside the output."),
]
