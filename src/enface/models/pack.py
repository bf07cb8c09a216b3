"""A pack: a folder with `pack.json` and the ONNX files that it describes."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from enface.errors import PackError, explain
from enface.files import read_text, replacing
from enface.models.specs import FORMAT_VERSION, ROLES, Manifest, ModelSpec, Thresholds

BUNDLED = Path(__file__).parent.parent / "bundled"
MANIFEST = "pack.json"
RUN_PACK = "pack"


@dataclass(frozen=True)
class Pack:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, location: str | os.PathLike[str] | None = None) -> "Pack":
        """Open a pack folder, its `pack.json`, a training run's folder, or by default the bundled pack."""
        folder = BUNDLED if location is None else Path(location)
        if folder.name == MANIFEST:
            folder = folder.parent
        elif (folder / RUN_PACK / MANIFEST).is_file():
            folder = folder / RUN_PACK
        path = folder / MANIFEST
        try:
            fields = json.loads(read_text(path))
            version = fields.get("format_version") if isinstance(fields, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise ValueError(f"format version {version} needs a newer enface")
            return cls(folder, Manifest.model_validate(fields))
        except (OSError, ValueError, RecursionError) as error:
            raise PackError(f"{path}: {explain(error)}") from error

    def read(self, spec: ModelSpec) -> bytes:
        """A model's bytes, checked against its hash."""
        path = self.folder / spec.file
        try:
            graph = path.read_bytes()
        except OSError as error:
            raise PackError(f"{path}: {explain(error)}") from error
        if hashlib.sha256(graph).hexdigest() != spec.sha256:
            raise PackError(f"{path}: damaged or replaced; its SHA-256 is not the one in {MANIFEST}")
        return graph

    def part(self, role: str) -> "Part | None":
        spec = getattr(self.manifest, role)
        return spec and Part(self.read(spec), spec.model_dump(exclude={"file", "sha256"}))

    def parts(self, *roles: str) -> dict[str, "Part"]:
        """The named models that this pack has, by default all, ready to go into another."""
        return {role: part for role in roles or ROLES if (part := self.part(role))}


@dataclass(frozen=True)
class Part:
    """A model on its way into a pack: ONNX bytes, and its spec's fields other than file and hash."""

    graph: bytes
    fields: dict[str, Any]


def write_pack(folder: Path, parts: dict[str, Part], thresholds: dict[str, Thresholds] | None = None) -> Pack:
    """Write or replace a pack from its parts by role. A kill leaves the old pack or the new one, whole."""
    specs = {}
    for role, part in parts.items():
        digest = hashlib.sha256(part.graph).hexdigest()
        specs[role] = {**part.fields, "file": f"{role}-{digest[:8]}.onnx", "sha256": digest}
    try:
        manifest = Manifest.model_validate({**specs, "thresholds": thresholds or {}})
    except ValidationError as error:
        raise PackError(f"{folder}: {explain(error)}") from error
    old_files = Pack.open(folder / MANIFEST).manifest.models if (folder / MANIFEST).exists() else []
    for role, part in parts.items():
        with replacing(folder / specs[role]["file"]) as scratch:
            scratch.write_bytes(part.graph)
    with replacing(folder / MANIFEST) as scratch:
        scratch.write_text(manifest.model_dump_json(indent=2, exclude_none=True) + "\n", encoding="utf-8")
    for name in {spec.file for spec in old_files} - {spec.file for spec in manifest.models}:
        (folder / name).unlink(missing_ok=True)
    return Pack(folder, manifest)
