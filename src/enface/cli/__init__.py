"""The `enface` command: parse, call, print."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

from enface.cli import (
    bench,
    calibrate,
    cluster,
    evaluate,
    faces,
    gallery,
    identify,
    normalize,
    pack,
    serve,
    train,
    verify,
)
from enface.cli.printing import FAILED, MessageHandler, complain
from enface.errors import EnfaceError, explain

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    normalize.normalize,
    faces.detect,
    faces.embed,
    verify.verify,
    identify.identify,
    cluster.cluster,
    calibrate.calibrate,
    evaluate.evaluate,
    serve.serve,
    bench.bench,
):
    app.command()(command)
for name, group in {"gallery": gallery.app, "train": train.app, "pack": pack.app}.items():
    app.add_typer(group, name=name, no_args_is_help=True)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"enface {version('enface')}")
        raise typer.Exit


@app.callback()
def _overview(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Frontal, neutral, evenly lit portraits from any face photo, and recognition across pose and light."""


def _skip_last_collection() -> None:
    """Searching every library's objects for garbage is a fifth of a short command's time."""
    if "torch" not in sys.modules:  # Its bindings would report the uncollected objects as leaks.
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    atexit.register(_skip_last_collection)
    log = logging.getLogger("enface")
    log.handlers, log.level = [MessageHandler()], logging.INFO
    try:
        app(arguments, prog_name="enface")
    except EnfaceError as error:
        complain(error)
        sys.exit(FAILED)
    except OSError as error:
        name = error.filename2 or error.filename
        complain(f"{os.fsdecode(name)}: {explain(error)}" if name else explain(error))
        sys.exit(FAILED)
    except Exception:  # Python's own exit code, 1, would read as "different people".
        log.exception("unexpected fault")
        sys.exit(FAILED)
