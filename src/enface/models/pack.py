"""A pack: a folder with `pack.json` and the ONNX files that it describes."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxruntime import InferenceSession

from enface.errors import PackError, explain
from enface.files import read_text, replacing
from enface.models.session import Device, open_session
from enface.models.specs import FORMAT_VERSION, ROLES, Manifest, ModelSpec, StoredFile, Thresholds

BUNDLED = Path(__file__).parent.parent / "bundled"
MANIFEST = "pack.json"
RUN_PACK = "pack"


@dataclass(frozen=True)
class Pack:
    folder: Path
    manifest: Manifest
    device: Device = "cpu"
    """Where its models run."""

    @classmethod
    def open(cls, location: str | os.PathLike[str] | None = None, device: Device = "cpu") -> Pack:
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
            return cls(folder, Manifest.checked(fields), device)
        except (OSError, ValueError, RecursionError) as error:
            raise PackError(f"{path}: {explain(error)}") from error

    def session(self, spec: ModelSpec) -> InferenceSession:
        stored = spec.integers if spec.integers and self.device == "cpu" else spec
        return open_session(self.read(stored), str(self.folder / stored.file), self.device)

    def read(self, spec: StoredFile) -> bytes:
        """A model's bytes, checked against its hash."""
        path = self.folder / spec.file
        try:
            graph = path.read_bytes()
        except OSError as error:
            raise PackError(f"{path}: {explain(error)}") from error
        if hashlib.sha256(graph).hexdigest() != spec.sha256:
            raise PackError(f"{path}: damaged or replaced; its SHA-256 is not the one in {MANIFEST}")
        return graph

    def part(self, role: str) -> Part | None:
        spec = getattr(self.manifest, role)
        if spec is None:
            return None
        fields = {key: value for key, value in spec.as_dict().items() if key not in ("file", "sha256", "integers")}
        return Part(self.read(spec), fields, spec.integers and self.read(spec.integers))

    def parts(self, *roles: str) -> dict[str, Part]:
        """The named models that this pack has, by default all, ready to go into another."""
        return {role: part for role in roles or ROLES if (part := self.part(role))}


@dataclass(frozen=True)
class Part:
    """A model on its way into a pack: ONNX bytes, and its spec's fields other than file and hash."""

    graph: bytes
    fields: dict[str, Any]
    integers: bytes | None = None


def write_pack(folder: Path, parts: dict[str, Part], thresholds: dict[str, Thresholds] | None = None) -> Pack:
    """Write or replace a pack from its parts by role. A kill leaves the old pack or the new one, whole."""
    graphs: dict[str, bytes] = {}

    def stored(stem: str, graph: bytes) -> dict[str, str]:
        digest = hashlib.sha256(graph).hexdigest()
        graphs[file := f"{stem}-{digest[:8]}.onnx"] = graph
        return {"file": file, "sha256": digest}

    specs = {
        role: part.fields
        | stored(role, part.graph)
        | {"integers": part.integers and stored(f"{role}-int8", part.integers)}
        for role, part in parts.items()
    }
    try:
        manifest = Manifest.checked({**specs, "thresholds": thresholds or {}})
    except ValueError as error:
        raise PackError(f"{folder}: {explain(error)}") from error
    old_files = Pack.open(folder / MANIFEST).manifest.files if (folder / MANIFEST).exists() else set()
    for file, graph in graphs.items():
        with replacing(folder / file) as scratch:
            scratch.write_bytes(graph)
    with replacing(folder / MANIFEST) as scratch:
        scratch.write_text(json.dumps(_without_blanks(manifest.as_dict()), indent=2) + "\n", encoding="utf-8")
    for name in old_files - manifest.files:
        (folder / name).unlink(missing_ok=True)
    return Pack(folder, manifest)


def _without_blanks(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {key: _without_blanks(value) for key, value in fields.items() if value is not None}
