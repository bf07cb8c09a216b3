"""`enface evaluate`."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from enface.api import load
from enface.cli import options
from enface.cli.printing import FAILED, complain, emit, with_progress
from enface.errors import ConfigError
from enface.extras import needs_extra
from enface.models.pack import Pack
from enface.pipeline import Pipeline
from enface.recognition.classifier import Classifier

if TYPE_CHECKING:
    from enface.evaluation.benchmark import Result


class ProtocolName(StrEnum):
    cfp = "cfp"
    lfw = "lfw"
    pairs = "pairs"
    ijba = "ijba"
    ijbb = "ijbb"
    ijbc = "ijbc"
    multipie = "multipie"
    folder = "folder"


class SettingName(StrEnum):
    one = "1"
    two = "2"
    lfhn = "lfhn"


_ONLY_FOR = {
    "folds": ("cfp", "lfw", "pairs", "ijba"),
    "pairs": ("lfw",),
    "images": ("pairs",),
    "labels": ("folder",),
    "setting": ("multipie",),
    "gallery-light": ("multipie",),
    "split": ("multipie",),
    "model": ("multipie", "folder"),
}


def evaluate(
    protocol: Annotated[ProtocolName, Argument(case_sensitive=False)],
    data: Annotated[Path, Argument(metavar="DIR", help="The data set; for `pairs`, also a list or a .bin file.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For the JSON, the report and the cache.")
    ] = Path("enface-evaluation"),
    mode: Annotated[options.ModeName | None, Option(case_sensitive=False, help="Default: all three.")] = None,
    folds: Annotated[str | None, Option(metavar="LIST", help="Only these folds or splits, such as 6,7 or 1-5.")] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="lfw: the list, if it is not DIR/pairs.txt.")] = None,
    images: Annotated[Path | None, Option(metavar="DIR", help="pairs: the photos, if not beside the list.")] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE.csv", help="folder: labels and roles by photo or person.")
    ] = None,
    setting: Annotated[SettingName | None, Option(case_sensitive=False, help="multipie. Default: 1.")] = None,
    gallery_light: Annotated[int | None, Option(min=0, max=19, help="multipie. Default: 7, the frontal flash.")] = None,
    split: Annotated[Path | None, Option(metavar="DIR", help="multipie: only write FNM's training sets here.")] = None,
    model: Annotated[Path | None, Option(metavar="RUN", help="folder, multipie: test an LFHN run.")] = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    device: options.Device = options.DeviceName.cpu,
    as_json: options.Json = False,
) -> None:
    """Measure a pack or a recogniser on a benchmark, and write JSON and an HTML report."""
    from enface.evaluation import runner
    from enface.evaluation.protocols import folder, ijba, ijbc, multipie
    from enface.evaluation.protocols import pairs as pair_lists

    given = (folds, pairs, images, labels, setting, gallery_light, split, model)
    for (name, protocols), value in zip(_ONLY_FOR.items(), given, strict=True):
        if value is not None and protocol not in protocols:
            raise ConfigError(f"--{name} goes with {' or '.join(protocols)}, not {protocol}")
    if not data.exists():
        raise ConfigError(f"{data}: no such folder")
    light = multipie.FRONTAL_FLASH if gallery_light is None else gallery_light
    chosen: multipie.Setting = setting.value if setting else "lfhn" if model else "1"
    if split:
        counts = multipie.split_for_fnm(data, split, chosen)
        emit(as_json, counts, *(f"{count} photos\t{split / name}" for name, count in counts.items()))
        return
    with needs_extra("eval"):
        from enface.evaluation.report import write_report

    pipeline: Pipeline
    if model:
        if pack or recognizer or mode not in (None, "raw"):
            raise ConfigError("--model cannot go with --pack, --recognizer or --mode")
        classifier = Classifier(model, device=device.value)
        pipeline, classes = classifier.model, classifier.names
    else:
        widest = options.ModeName.fused if Pack.open(pack).manifest.decoder else options.ModeName.raw
        pipeline, classes = load(pack, recognizer=recognizer, mode=(mode or widest).value, device=device.value), None
    numbers = _fold_numbers(folds)
    benchmark = {
        "cfp": lambda: pair_lists.read_cfp(data, numbers),
        "lfw": lambda: pair_lists.read_lfw(data, numbers, pairs),
        "pairs": lambda: pair_lists.read_pairs(data, numbers, images),
        "ijba": lambda: ijba.read_ijba(data, numbers),
        "ijbb": lambda: ijbc.read_ijbc(data),
        "ijbc": lambda: ijbc.read_ijbc(data),
        "multipie": lambda: multipie.read_multipie(data, chosen, light, classes),
        "folder": lambda: folder.read_folder(data, labels, classes),
    }[protocol]()
    benchmark = replace(benchmark, aligned=benchmark.aligned or aligned)
    evaluation = runner.evaluate(benchmark, pipeline, output, with_progress, every_mode=mode is None)
    for row, result in zip(evaluation.rows, evaluation.results, strict=True):
        emit(as_json, row, *_text(result, benchmark.options.get("gallery_light")))
    evaluation.write_json(output / f"{benchmark.name}.json")
    write_report(evaluation, output / f"{benchmark.name}.html")
    complain(f"report: {output / benchmark.name}.html")
    if evaluation.unreadable:
        complain(f"{evaluation.unreadable} photos could not be read, and count as errors")
        raise typer.Exit(FAILED)


def _fold_numbers(text: str | None) -> set[int]:
    numbers: set[int] = set()
    for part in re.split(r"[,;\s]+", text.strip()) if text is not None else []:
        match = re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", part)
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise ConfigError(f"--folds {text}: expected numbers such as 6,7,8 or 1-5")
        numbers |= set(span)
    return numbers


def _text(result: Result, gallery_light: object) -> list[str]:
    figures = [f"{name} {value:.2f}" for name, value in result.figures.items()]
    figures += [
        f"{count} {name.replace('_', ' ')}" for name, count in result.counts.items() if count and "without" in name
    ]
    figures += [] if gallery_light is None else [f"gallery light {gallery_light:02}"]
    return [
        "\t".join([result.protocol, result.mode, *figures]),
        *(
            f"  by {factor}: " + "  ".join(f"{label}: {share:.1f}" for label, (share, _) in cells.items())
            for factor, cells in result.breakdowns.items()
            if not factor.startswith("estimated")
        ),
    ]
