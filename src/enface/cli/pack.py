"""`enface pack`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from enface.cli import options
from enface.cli.printing import emit, say
from enface.extras import needs_extra
from enface.models.pack import Pack
from enface.models.specs import ROLES

app = typer.Typer(help="Make and inspect packs of models.")


@app.command("import")
def import_models(
    yunet: Annotated[Path, Argument(help="YuNet of free input size, such as yunet_n_dynamic.onnx.")],
    edgeface: Annotated[Path, Argument(help="EdgeFace-XS weights: edgeface_xs_q.pt, or a .safetensors file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="PACK", help="The folder to write.")],
) -> None:
    """Turn the published YuNet and EdgeFace files into a pack."""
    with needs_extra("train"):
        from enface.training.importing import import_pack
    say(str(import_pack(yunet, edgeface, output).folder))


@app.command()
def show(
    location: Annotated[Path | None, Argument(metavar="[PACK]", help="Default: the bundled pack.")] = None,
    as_json: options.Json = False,
) -> None:
    """Check a pack's files against their hashes, and list them with their licences."""
    pack = Pack.open(location)
    for role in ROLES:
        if spec := getattr(pack.manifest, role):
            size = sum(len(pack.read(stored)) for stored in spec.files)
            record = {
                "role": role,
                "path": str(pack.folder / spec.file),
                "bytes": size,
                "licence": spec.licence,
            }
            emit(as_json, record, f"{role}\t{spec.file}\t{size / 1e6:.1f} MB\t{spec.licence}")
