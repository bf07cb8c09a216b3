"""`enface gallery`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from enface.api import Model, load
from enface.cli import options
from enface.cli.batch import Batch
from enface.cli.engine import share_out
from enface.cli.printing import FAILED, complain, emit, say, with_progress
from enface.media.folders import MEDIA_SUFFIXES, find_people
from enface.recognition.gallery import Gallery
from enface.recognition.gallery_file import clean_name

app = typer.Typer(help="Keep the people that `identify` knows, in one file.")

File = Annotated[Path, Argument(metavar="FILE", help="The gallery.")]


@app.command()
def add(
    context: typer.Context,
    file: File,
    name: str,
    paths: options.Paths,
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    mode: options.Mode = options.ModeName.raw,
    device: options.Device = options.DeviceName.cpu,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Enrol photos of one person. The gallery is made if it is missing."""
    named = [(clean_name(name), photo.path) for photo in Batch(paths).inputs]
    model = load(pack, recognizer=recognizer, mode=mode.value, device=device.value)
    share_out(context, model, workers, scheduler)
    _enrol(file, model, named, face, aligned, as_json)


@app.command("import")
def import_folder(
    context: typer.Context,
    file: File,
    folder: Annotated[Path, Argument(metavar="DIR", help="Has a subfolder a person, named after them.")],
    face: options.FaceNumber = None,
    aligned: options.Aligned = False,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    mode: options.Mode = options.ModeName.raw,
    device: options.Device = options.DeviceName.cpu,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Enrol a folder of people. Run it again to add only what is new."""
    people, loose = find_people(folder, MEDIA_SUFFIXES)
    for path in loose:
        complain(f"{path}: skipped; it is in nobody's subfolder")
    named = [(name, path) for name, paths in people.items() for path in paths]
    model = load(pack, recognizer=recognizer, mode=mode.value, device=device.value)
    share_out(context, model, workers, scheduler)
    _enrol(file, model, named, face, aligned, as_json)


@app.command("list")
def list_people(file: File, as_json: options.Json = False) -> None:
    """Show each person, and how many photos they have."""
    with Gallery(file, create=False) as gallery:
        for name, photos in gallery.people().items():
            emit(as_json, {"name": name, "photos": photos}, f"{name}\t{photos}")


@app.command()
def rename(file: File, old: str, new: str) -> None:
    """Give a person another name."""
    with Gallery(file, create=False) as gallery:
        gallery.rename(old, new)
    say(f"{old} is now {new}")


@app.command()
def remove(file: File, name: str) -> None:
    """Forget a person, and erase their bytes from the file."""
    with Gallery(file, create=False) as gallery:
        gallery.remove(name)
    say(f"{name} is removed")


def _enrol(
    file: Path, model: Model, named: list[tuple[str, Path]], face: int | None, aligned: bool, as_json: bool
) -> None:
    counts: Counter[str] = Counter()
    with Gallery(file, model) as gallery:
        for result in with_progress(gallery.enrol(named, face=face, aligned=aligned), len(named)):
            counts[result.status] += 1
            if result.reason:
                complain(result.reason)
            emit(as_json, asdict(result))
    if not as_json:
        say(
            f"{counts['added']} added, {counts['known']} already there, {counts['skipped'] + counts['failed']} left out"
        )
    if counts["failed"] or not counts["added"] + counts["known"]:
        raise typer.Exit(FAILED)
