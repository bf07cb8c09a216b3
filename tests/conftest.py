import json
import struct
import subprocess
import sys
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import enface
from enface.cli import main
from enface.models.encoder import unit_rows

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
EXAMPLES = ROOT / "examples"
ASTRONAUT, CAMERA, HOPPER = (EXAMPLES / f"{name}.jpg" for name in ("astronaut", "camera", "grace_hopper"))

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys):
    """Runs the command in this process."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    return call


@pytest.fixture(scope="session")
def model():
    return enface.load()


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the data sets in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def heads():
    """Two people, each filling a 256-pixel square."""
    return {
        "eileen": Image.open(ASTRONAUT).crop((120, 10, 330, 220)).resize((256, 256)),
        "grace": Image.open(HOPPER).crop((80, 20, 440, 380)).resize((256, 256)),
    }


@pytest.fixture(scope="session")
def faces(model, tmp_path_factory):
    """Twelve people whom the bundled decoder makes up, as `<person>/<0..2>.jpg`."""
    folder, random = tmp_path_factory.mktemp("faces"), np.random.default_rng(0)
    embeddings, codes = unit_rows(random.normal(size=(12, 512))), 0.5 * random.normal(size=(12, 48))
    for person, portrait in enumerate(model.decoder(embeddings.astype(np.float32), codes.astype(np.float32))):
        for seed in range(3):
            save(varied(Image.fromarray(portrait), 3 * person + seed), folder / f"{person}/{seed}.jpg")
    return folder


@pytest.fixture
def both(heads, tmp_path):
    """A photo of two equally prominent people, Eileen on the left."""
    return save(np.hstack([heads["eileen"], heads["grace"]]), tmp_path / "both.jpg")


@pytest.fixture
def blank(tmp_path):
    return save(np.full((200, 300, 3), 128, np.uint8), tmp_path / "blank.png")


def save(picture, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path, **options)
    return path


def varied(picture, seed):
    """Another photo of the same face: turned, shifted and lit a little differently."""
    random = np.random.default_rng(seed)
    turned = picture.rotate(random.uniform(-10, 10), Image.BICUBIC, translate=tuple(random.integers(-8, 8, 2).tolist()))
    return Image.fromarray((np.asarray(turned) * random.uniform(0.7, 1.1)).clip(0, 255).astype(np.uint8))


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def png_claiming(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


@contextmanager
def serving(folder, *options):
    """Runs `enface serve` in a folder, on a free loopback port, and yields the address that it prints."""
    command = [sys.executable, "-m", "enface", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
